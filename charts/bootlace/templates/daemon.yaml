{{- $kubeletDir := include "bootlace.daemon.kubeletDir" . -}}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ include "bootlace.daemon.name" . | quote }}
  namespace: {{ include "bootlace.daemon.namespace" . | quote }}
  labels:
    {{- include "bootlace.labels" . | nindent 4 }}
    bootc.dev/component: daemon
  {{- with include "bootlace.map" (.Values.daemon).annotations | fromJson }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  selector:
    matchLabels:
      bootc.dev/component: daemon
  updateStrategy:
    type: RollingUpdate
    rollingUpdate:
      # Replacing a daemon interrupts nothing: downloads run on the host.
      maxUnavailable: 25%
  template:
    metadata:
      {{- include "bootlace.podMetadata" (list . "daemon") | nindent 6 }}
    spec:
      serviceAccountName: {{ include "bootlace.daemon.name" . | quote }}
      {{- if include "bootlace.imagePullSecrets" . }}
      imagePullSecrets:
        {{- if eq (include "bootlace.daemon.namespace" .) .Release.Namespace }}
        {{- toYaml .Values.imagePullSecrets | nindent 8 }}
        {{- else }}
        # The controller's copy of them.
        - name: bootc-image-pull
        {{- end }}
      {{- end }}
      enableServiceLinks: false
      # An image that breaks the pods' network, or the cluster's DNS, must not cut off
      # the daemon that can roll it back. It listens on no port.
      hostNetwork: true
      dnsPolicy: Default
      {{- with include "bootlace.daemon.priorityClass" . }}
      priorityClassName: {{ . | quote }}
      {{- end }}
      nodeSelector:
        bootc.dev/managed: "true"
      tolerations:
        - operator: Exists
      containers:
        - name: daemon
          {{- include "bootlace.containerImage" . | nindent 10 }}
          command: [/daemon]
          args:
            - --node-name=$(NODE_NAME)
            - --pod-uid=$(POD_UID)
            {{ include "bootlace.arg" (print "--kubelet-dir=" $kubeletDir) }}
            {{ include "bootlace.arg" (print "--kubelet-unit=" (include "bootlace.daemon.kubeletUnit" .)) }}
            {{- with (.Values.daemon).apiServer }}
            {{ include "bootlace.arg" (print "--api-server=" .) }}
            {{- end }}
            {{- range include "bootlace.extraArgs" (list . "daemon") | fromJsonArray }}
            {{ include "bootlace.arg" . }}
            {{- end }}
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef: {fieldPath: spec.nodeName}
            - name: POD_UID
              valueFrom:
                fieldRef: {fieldPath: metadata.uid}
          {{- with (.Values.daemon).resources }}
          resources:
            {{- toYaml . | nindent 12 }}
          {{- end }}
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            # SELinux lets no lesser container talk to the host's systemd.
            privileged: true
            runAsUser: 0
            runAsGroup: 0
            readOnlyRootFilesystem: true
          volumeMounts:
            - {name: dbus, mountPath: /host/run/dbus, readOnly: true}
            - {name: ostree, mountPath: /host/run/ostree}
            - {name: state, mountPath: /host/run/bootlace}
            - {name: boot-id, mountPath: /host/proc/sys/kernel/random/boot_id, readOnly: true}
            {{- if include "bootlace.globalPullSecret.isSet" . }}
            # Other pods' volumes are below it. A private mount would keep them
            # mounted here after the kubelet has unmounted them.
            - {name: kubelet, mountPath: {{ print "/host" $kubeletDir | quote }}, mountPropagation: HostToContainer}
            {{- end }}
            # With a subPath, these would never be refreshed.
            - {name: pull-secrets, mountPath: /var/run/bootc-pull-secrets, readOnly: true}
            - {name: global-pull-secret, mountPath: /var/run/bootc-global-pull-secret, readOnly: true}
            - {name: proxy, mountPath: /var/run/bootc-proxy, readOnly: true}
            - {name: trusted-ca, mountPath: /var/run/bootc-trusted-ca, readOnly: true}
      volumes:
        # The folder, since a mounted socket goes stale when D-Bus restarts.
        - name: dbus
          hostPath: {path: /run/dbus, type: Directory}
        - name: ostree
          hostPath: {path: /run/ostree, type: DirectoryOrCreate}
        - name: state
          hostPath: {path: /run/bootlace, type: DirectoryOrCreate}
        - name: boot-id
          hostPath: {path: /proc/sys/kernel/random/boot_id, type: File}
        {{- if include "bootlace.globalPullSecret.isSet" . }}
        - name: kubelet
          hostPath: {path: {{ $kubeletDir | quote }}, type: Directory}
        {{- end }}
        # The controller makes these, so they may not exist yet.
        - name: pull-secrets
          secret: {secretName: bootc-pull-secrets, optional: true, defaultMode: 256} # 0400
        - name: global-pull-secret
          secret: {secretName: bootc-global-pull-secret, optional: true, defaultMode: 256}
        - name: proxy
          secret: {secretName: bootc-proxy, optional: true, defaultMode: 256}
        - name: trusted-ca
          configMap: {name: bootc-trusted-ca, optional: true}

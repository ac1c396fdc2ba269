{{- $replicas := include "bootlace.controller.replicas" . | atoi -}}
{{- $probePort := include "bootlace.controller.probePort" . | atoi -}}
{{- $metricsPort := include "bootlace.metrics.port" . -}}
{{- $metricsSecret := include "bootlace.metrics.tlsSecret" . -}}
{{- $trustedRoot := include "bootlace.text" (list "sigstore.trustedRoot.configMap" ((.Values.sigstore).trustedRoot).configMap) -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "bootlace.controller.name" . | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "bootlace.labels" . | nindent 4 }}
    bootc.dev/component: controller
  {{- with include "bootlace.map" (.Values.controller).annotations | fromJson }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  replicas: {{ $replicas }}
  selector:
    matchLabels:
      bootc.dev/component: controller
  template:
    metadata:
      {{- include "bootlace.podMetadata" (list . "controller") | nindent 6 }}
    spec:
      serviceAccountName: {{ include "bootlace.controller.name" . | quote }}
      {{- with .Values.imagePullSecrets }}
      imagePullSecrets:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      enableServiceLinks: false
      priorityClassName: {{ include "bootlace.controller.priorityClass" . | quote }}
      nodeSelector:
        {{- set (include "bootlace.map" (.Values.controller).nodeSelector | fromJson) "kubernetes.io/os" "linux" | toYaml | nindent 8 }}
      affinity:
        {{- include "bootlace.controller.affinity" . | nindent 8 }}
      {{- if gt $replicas 1 }}
      topologySpreadConstraints:
        # Only a preference, so that an upgrade can finish on a small cluster.
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              bootc.dev/component: controller
          matchLabelKeys: [pod-template-hash]
      {{- end }}
      tolerations:
        # Only the controller lifts its cordons, so it must be able to run when
        # the one node that is left has one.
        - {key: node.kubernetes.io/unschedulable, operator: Exists, effect: NoSchedule}
        - {key: node-role.kubernetes.io/control-plane, operator: Exists, effect: NoSchedule}
        - {key: node-role.kubernetes.io/master, operator: Exists, effect: NoSchedule}
        # It leaves a node that it drains, if another can run it. If not, it goes down with that node.
        - {key: node.kubernetes.io/not-ready, operator: Exists, effect: NoExecute, tolerationSeconds: 60}
        - {key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 60}
        {{- with (.Values.controller).tolerations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      securityContext:
        # The image names its user. A runAsUser here would be outside OpenShift's range.
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: controller
          {{- include "bootlace.containerImage" . | nindent 10 }}
          command: [/controller]
          args:
            - --leader-elect
            - {{ print "--namespace=" .Release.Namespace | quote }}
            - {{ print "--service-account=" (include "bootlace.controller.name" .) | quote }}
            - {{ print "--daemon-namespace=" (include "bootlace.daemon.namespace" .) | quote }}
            - {{ print "--daemon-service-account=" (include "bootlace.daemon.name" .) | quote }}
            {{- range $value, $row := include "bootlace.allowlists" . | fromYaml }}
            {{- with include "bootlace.allowlist" (list $ $value) }}
            - {{ printf "--%s=%s" $row.flag . | quote }}
            {{- end }}
            {{- end }}
            {{- with include "bootlace.globalPullSecret.ref" (list . "secretRef") }}
            {{ include "bootlace.arg" (print "--global-pull-secret=" .) }}
            {{- end }}
            {{- with include "bootlace.globalPullSecret.ref" (list . "additionalSecretRef") }}
            {{ include "bootlace.arg" (print "--additional-pull-secret=" .) }}
            {{- end }}
            {{- with include "bootlace.trustedCA.configMap" . }}
            {{ include "bootlace.arg" (print "--trusted-ca-configmap=" .) }}
            {{ include "bootlace.arg" (print "--trusted-ca-key=" (include "bootlace.trustedCA.key" $)) }}
            {{- else }}
            {{ include "bootlace.arg" (print "--injected-ca-configmap=" (include "bootlace.trustedCA.source" .)) }}
            {{- end }}
            {{- with include "bootlace.imagePullSecrets" . }}
            {{ include "bootlace.arg" (print "--image-pull-secrets=" .) }}
            {{- end }}
            {{- with include "bootlace.proxy.secret" . }}
            {{ include "bootlace.arg" (print "--proxy-secret=" .) }}
            {{- end }}
            {{ include "bootlace.arg" (print "--tag-resolution-interval=" ((.Values.registry).pollInterval | default "5m")) }}
            {{- with include "bootlace.texts" (list "registry.insecure" (.Values.registry).insecure) | fromJsonArray }}
            {{ include "bootlace.arg" (print "--insecure-registries=" (join "," .)) }}
            {{- end }}
            {{- range (.Values.registry).mirrors }}
            {{ include "bootlace.arg" (print "--registry-mirror=" .source "=" .mirror) }}
            {{- end }}
            {{- with .Values.maxUnavailable }}
            {{ include "bootlace.arg" (print "--max-unavailable=" (ternary . (int64 .) (kindIs "string" .))) }}
            {{- end }}
            {{- with $metricsPort }}
            - --metrics-bind-address=:{{ . }}
            {{- end }}
            {{- if $metricsSecret }}
            - --metrics-cert-dir=/var/run/bootlace-metrics
            {{- end }}
            {{- if $trustedRoot }}
            - --sigstore-trusted-root=/var/run/bootlace-sigstore/trusted_root.json
            {{- end }}
            {{- with include "bootlace.secretRef" (list . "notifications" "secretRef") }}
            {{ include "bootlace.arg" (print "--notification-secret=" .) }}
            {{- end }}
            {{- with (.Values.notifications).events }}
            {{ include "bootlace.arg" (print "--notification-events=" (join "," (uniq .))) }}
            {{- end }}
            - --node-name=$(NODE_NAME)
            {{- range include "bootlace.extraArgs" (list . "controller") | fromJsonArray }}
            {{ include "bootlace.arg" . }}
            {{- end }}
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef: {fieldPath: spec.nodeName}
          {{- if or $probePort $metricsPort }}
          ports:
            {{- with $probePort }}
            - {name: probes, containerPort: {{ . }}}
            {{- end }}
            {{- with $metricsPort }}
            - {name: metrics, containerPort: {{ . }}}
            {{- end }}
          {{- end }}
          {{- if $probePort }}
          livenessProbe:
            httpGet: {path: /healthz, port: probes}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: probes}
            periodSeconds: 5
            timeoutSeconds: 5
          {{- end }}
          {{- with (.Values.controller).resources }}
          resources:
            {{- toYaml . | nindent 12 }}
          {{- end }}
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
      {{- if or $metricsSecret $trustedRoot }}
          volumeMounts:
            {{- if $metricsSecret }}
            - {name: metrics-tls, mountPath: /var/run/bootlace-metrics, readOnly: true}
            {{- end }}
            {{- if $trustedRoot }}
            - {name: sigstore, mountPath: /var/run/bootlace-sigstore, readOnly: true}
            {{- end }}
      # Optional, so that a missing one holds up no other work.
      volumes:
        {{- with $metricsSecret }}
        - name: metrics-tls
          secret: {secretName: {{ . | quote }}, optional: true}
        {{- end }}
        {{- with $trustedRoot }}
        - name: sigstore
          configMap:
            name: {{ . | quote }}
            items:
              - key: {{ include "bootlace.text" (list "sigstore.trustedRoot.key" $.Values.sigstore.trustedRoot.key) | default "trusted_root.json" | quote }}
                path: trusted_root.json
            optional: true
        {{- end }}
      {{- end }}

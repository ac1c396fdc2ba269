{{- /*
RBAC grants whole verbs, on every node and pod alike. These policies narrow the
grants that would otherwise be worth stealing. Each binds one of our
ServiceAccounts, or the kubelets, and nobody else. Their CEL must compile on Kubernetes 1.30.
*/ -}}
{{- $controller := include "bootlace.isController" . -}}
{{- $daemon := printf "request.userInfo.username == 'system:serviceaccount:%s:%s'" (include "bootlace.daemon.namespace" .) (include "bootlace.daemon.name" .) -}}


{{ include "bootlace.policy" (dict "root" . "name" "daemon-own-node" "who" $daemon) }}
  matchConstraints:
    resourceRules:
      - apiGroups: [node.bootc.dev]
        apiVersions: ["*"]
        operations: [UPDATE]
        resources: [bootcnodes/status]
  validations:
    {{- /* The API server puts the node's name into the token of every pod. */}}
    - expression: >-
        request.userInfo.?extra[?'authentication.kubernetes.io/node-name'].orValue([]) == [request.name]
      message: a daemon may write only the status of its own node, with its pod's token
      reason: Forbidden
---
{{ include "bootlace.policy" (dict "root" . "name" "controller-secrets" "who" $controller) }}
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [secrets]
  validations:
    {{- /* Kubernetes would fill such a Secret with the token of any account in its namespace. The policy names no namespace, so it covers those of the daemon and of hooks alike. */}}
    - expression: object.?type.orValue('') != 'kubernetes.io/service-account-token'
      message: the controller may not make a ServiceAccount token Secret
      reason: Forbidden
---
{{ include "bootlace.policy" (dict "root" . "name" "controller-pods" "who" $controller) }}
  matchConstraints:
    resourceRules:
      {{- /* Evictions and deletions are other operations, and pass. */}}
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [UPDATE]
        resources: [pods]
  variables:
    - name: before
      expression: oldObject.metadata.?annotations.orValue({})
    - name: after
      expression: object.metadata.?annotations.orValue({})
  validations:
    - expression: >-
        request.namespace == '{{ include "bootlace.daemon.namespace" . }}' &&
        oldObject.metadata.?labels[?'bootc.dev/component'].orValue('') == 'daemon'
      message: the controller may change no pod but a daemon's
      reason: Forbidden
    {{- /* The rest of a pod is immutable, or the API server's own, like managedFields. */}}
    - expression: >-
        object.spec == oldObject.spec &&
        object.metadata.?generateName == oldObject.metadata.?generateName &&
        object.metadata.?labels == oldObject.metadata.?labels &&
        object.metadata.?finalizers == oldObject.metadata.?finalizers &&
        object.metadata.?ownerReferences == oldObject.metadata.?ownerReferences &&
        variables.before.all(key, key == 'bootc.dev/remount' || key in variables.after) &&
        variables.after.all(key, key == 'bootc.dev/remount' || variables.before[?key] == variables.after[?key])
      message: the controller may change nothing of a daemon's pod but the annotation bootc.dev/remount
      reason: Forbidden
---
{{ include "bootlace.policy" (dict "root" . "name" "kubelet-marks" "who" "'system:nodes' in request.userInfo.?groups.orValue([])") }}
  matchConstraints:
    resourceRules:
      {{- /* A write to a Node's status can change its labels too. A static pod with our label would be a target of the metrics' Service. */}}
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [nodes, nodes/status]
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE]
        resources: [pods]
  validations:
    {{- range $kind := list "label" "annotation" }}
    {{- $before := printf "(oldObject == null ? {} : oldObject.metadata.?%ss.orValue({}))" $kind }}
    {{- $after := printf "object.metadata.?%ss.orValue({})" $kind }}
    - expression: >-
        {{- if eq $kind "annotation" }}
        request.resource.resource == 'pods' ||
        {{- end }}
        [{{ $before }}].all(before, [{{ $after }}].all(after,
        before.all(key, !key.startsWith('bootc.dev/') || key in after) &&
        after.all(key, !key.startsWith('bootc.dev/') || key in before && before[key] == after[key])))
      message: a kubelet may not add, change or remove a bootc.dev/ {{ $kind }}
      reason: Forbidden
    {{- end }}

{{- /*
An uninstall with pools in place would strand cordons and credentials, so this hook refuses it.

Helm first deletes any object of the hook's name, and only then marks the release as uninstalling,
after which it could not be upgraded. So the controller keeps a ConfigMap of that name while it has
pools or hosts to clean, and a policy refuses that deletion: nothing has changed, and Helm prints the message.
*/ -}}
{{- $others := printf "!(%s)" (include "bootlace.isController" .) -}}
{{- $advice := "Delete the pools first, so that Bootlace can uncordon its nodes and clean their hosts: kubectl delete bootcnodepools --all. Uninstall once kubectl get bootcnodes lists none, or with --no-hooks to leave all as it is" -}}
apiVersion: v1
kind: ConfigMap
metadata:
  name: bootc-uninstall-guard
  namespace: {{ .Release.Namespace | quote }}
  annotations:
    helm.sh/hook: pre-delete
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
---
{{ include "bootlace.policy" (dict "root" . "name" "uninstall-in-use" "who" $others) }}
  matchConstraints:
    {{- include "bootlace.guardRules" (list . "DELETE") | nindent 4 }}
  validations:
    {{- /* Helm may delete the one that it has made itself. */}}
    - expression: "'helm.sh/hook' in oldObject.metadata.?annotations.orValue({}) || namespaceObject.status.phase == 'Terminating'"
      message: {{ print "Bootlace still has pools, or hosts to clean. " $advice | quote }}
      reason: Forbidden
---
{{- /* This one is for pools that no controller has seen. */}}
{{ include "bootlace.policy" (dict "root" . "name" "uninstall-pools" "who" $others "eachPool" true) }}
  matchConstraints:
    {{- include "bootlace.guardRules" (list . "CREATE") | nindent 4 }}
  validations:
    - expression: "false"
      message: {{ print "Bootlace still has pools. " $advice | quote }}
      reason: Forbidden

{{- define "bootlace.guardRules" -}}
namespaceSelector:
  matchLabels:
    kubernetes.io/metadata.name: {{ (first .).Release.Namespace | quote }}
resourceRules:
  - apiGroups: [""]
    apiVersions: [v1]
    operations: [{{ last . }}]
    resources: [configmaps]
    resourceNames: [bootc-uninstall-guard]
{{- end }}

{{- /*
GKE admits a pod of a critical class only where some ResourceQuota has that class in its
scope. These set no limit, so on any cluster they count nothing and refuse nothing.
*/ -}}
{{- range $component, $namespace := dict "controller" .Release.Namespace "daemon" (include "bootlace.daemon.namespace" .) }}
{{- $class := include (printf "bootlace.%s.priorityClass" $component) $ }}
{{- if has $class (list "system-cluster-critical" "system-node-critical") }}
---
apiVersion: v1
kind: ResourceQuota
metadata:
  name: {{ include (printf "bootlace.%s.name" $component) $ | quote }}
  namespace: {{ $namespace | quote }}
  labels:
    {{- include "bootlace.labels" $ | nindent 4 }}
spec:
  scopeSelector:
    matchExpressions:
      - {scopeName: PriorityClass, operator: In, values: [{{ $class }}]}
{{- end }}
{{- end }}

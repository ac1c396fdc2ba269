{{- define "bootlace.isController" -}}
request.userInfo.username == 'system:serviceaccount:{{ .Release.Namespace }}:{{ include "bootlace.controller.name" . }}'
{{- end }}

{{- /* Takes root (the chart's context), name, and who, which is CEL. With eachPool, it is checked once for each pool. The caller goes on with the policy's spec. */ -}}
{{- define "bootlace.policy" -}}
{{- $name := print (include "bootlace.fullname" .root) "-" .name -}}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $name | quote }}
  labels:
    {{- include "bootlace.labels" .root | nindent 4 }}
spec:
  policyName: {{ $name | quote }}
  validationActions: [Deny]
  {{- if .eachPool }}
  paramRef: {selector: {}, parameterNotFoundAction: Allow}
  {{- end }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name | quote }}
  labels:
    {{- include "bootlace.labels" .root | nindent 4 }}
spec:
  {{- if .eachPool }}
  paramKind: {apiVersion: node.bootc.dev/v1alpha1, kind: BootcNodePool}
  {{- /* The API server takes up to half a minute to learn of a new CRD. */}}
  failurePolicy: Ignore
  {{- else }}
  failurePolicy: Fail
  {{- end }}
  matchConditions:
    - name: who
      expression: {{ quote .who }}
{{- end -}}

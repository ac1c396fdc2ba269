{{- with include "bootlace.metrics.port" . }}
{{- /* Its name is fixed, since certificates hold it, and not every release's name is a valid Service's. */}}
---
apiVersion: v1
kind: Service
metadata:
  name: bootlace-metrics
  namespace: {{ $.Release.Namespace | quote }}
  labels:
    {{- include "bootlace.labels" $ | nindent 4 }}
    bootc.dev/component: controller
spec:
  selector:
    bootc.dev/component: controller
  ports:
    - {name: metrics, port: {{ . }}, targetPort: metrics, appProtocol: https}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ print (include "bootlace.fullname" $) "-metrics-reader" | quote }}
  labels:
    {{- include "bootlace.labels" $ | nindent 4 }}
rules:
  - nonResourceURLs: [/metrics]
    verbs: [get]
{{- end }}

{{- if ((.Values.metrics).serviceMonitor).enabled }}
{{- $token := include "bootlace.secretName" (list "metrics.serviceMonitor.tokenSecret" .Values.metrics.serviceMonitor.tokenSecret) }}
{{- if not $token }}
{{- /* Prometheus's own token can read much of the cluster. This one can read /metrics, and nothing else. */}}
{{- $token = print (include "bootlace.fullname" .) "-metrics-reader" }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $token | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "bootlace.labels" . | nindent 4 }}
automountServiceAccountToken: false
---
apiVersion: v1
kind: Secret
metadata:
  name: {{ $token | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "bootlace.labels" . | nindent 4 }}
  annotations:
    kubernetes.io/service-account.name: {{ $token | quote }}
type: kubernetes.io/service-account-token
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ print $token "-token" | quote }}
  labels:
    {{- include "bootlace.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $token | quote }}}
subjects:
  - {kind: ServiceAccount, name: {{ $token | quote }}, namespace: {{ .Release.Namespace | quote }}}
{{- end }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ include "bootlace.controller.name" . | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "bootlace.metrics.labels" (list . "serviceMonitor" dict) | nindent 4 }}
spec:
  selector:
    matchLabels:
      bootc.dev/component: controller
  endpoints:
    - port: metrics
      scheme: https
      authorization:
        credentials: {name: {{ $token | quote }}, key: token}
      tlsConfig:
        {{- with include "bootlace.metrics.tlsSecret" . }}
        serverName: bootlace-metrics.{{ $.Release.Namespace }}.svc
        ca:
          secret: {name: {{ . | quote }}, key: ca.crt}
        {{- else }}
        insecureSkipVerify: true
        {{- end }}
{{- end }}

{{- if ((.Values.metrics).prometheusRule).enabled }}
{{- $docs := include "bootlace.text" (list "metrics.prometheusRule.docsURL" .Values.metrics.prometheusRule.docsURL) | trimSuffix "/" }}
{{- $alerts := .Files.Get "files/alerts.yaml" | fromYaml }}
{{- range (first $alerts.groups).rules }}
  {{- $entry := print "troubleshooting.md#" (lower .alert) }}
  {{- $_ := set .labels "namespace" $.Release.Namespace }}
  {{- if $docs }}
    {{- $_ := set .annotations "runbook_url" (print $docs "/" $entry) }}
  {{- else }}
    {{- $_ := set .annotations "runbook" (print "docs/" $entry) }}
  {{- end }}
{{- end }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "bootlace.fullname" . | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "bootlace.metrics.labels" (list . "prometheusRule" dict) | nindent 4 }}
spec:
  {{- toYaml $alerts | nindent 2 }}
{{- end }}

{{- if ((.Values.metrics).dashboard).enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ print (include "bootlace.fullname" .) "-dashboard" | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "bootlace.metrics.labels" (list . "dashboard" (dict "grafana_dashboard" "1")) | nindent 4 }}
data:
  bootlace.json: |
    {{- .Files.Get "files/dashboard.json" | trim | nindent 4 }}
{{- end }}

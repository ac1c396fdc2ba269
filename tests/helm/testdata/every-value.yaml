# Each of the chart's values, set to something but its default.
nameOverride: os
commonLabels: {team: platform}
crds: {install: false}
image: {repository: mirror.example/bootlace, tag: "1.10", pullPolicy: Always}
imagePullSecrets: [{name: mirror-login}]
pullSecretNamespaces: [team-a]
hookNamespaces: [storage]
globalPullSecret:
  secretRef: {namespace: ops, name: platform}
  additionalSecretRef: {namespace: ops, name: additional}
# existingSecret excludes these, and has a test of its own.
proxy: {httpProxy: "http://proxy.example:3128", httpsProxy: "http://me:hunter2@proxy.example:3128", noProxy: .corp.example}
registry:
  pollInterval: 90s
  insecure: ["registry.lab:5000", "[fd00::1]"]
  mirrors: [{source: quay.io/team, mirror: "mirror.example:8443/quay"}, {source: quay.io, mirror: mirror.example}]
trustedCA: {configMap: registry-ca, key: root.pem}
controller:
  extraArgs: [--v=1]
  resources: {limits: {cpu: 1, memory: 1Gi}}
  replicas: 2
  nodeSelector: {role: infra, unset: null}
  tolerations: [{key: infra, operator: Exists}]
  affinity:
    nodeAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        nodeSelectorTerms: [{matchExpressions: [{key: zone, operator: Exists}]}]
  priorityClassName: infra
  annotations: {owner: a}
  podLabels: {tier: "1e3"}
  podAnnotations: {note: "a: {{ b }}\n# c"}
daemon:
  namespace: nodes
  apiServer: "https://[fd00::1]:6443"
  extraArgs: [--v=2]
  resources: {limits: {memory: 128Mi}}
  priorityClassName: ""
  kubeletDir: /var/lib/k0s/kubelet/
  kubeletUnit: k0sworker.service
  openShiftSCC: privileged
  annotations: {owner: b}
  podLabels: {team: "no"}
  podAnnotations: {scrape: "false"}
maxUnavailable: 2
metrics:
  enabled: true
  port: 9443
  tlsSecret: metrics-tls
  serviceMonitor: {enabled: true, labels: {release: monitoring}, tokenSecret: scraper}
  prometheusRule: {enabled: true, labels: {role: alerts}, docsURL: "https://git.example/bootlace/docs/"}
  dashboard: {enabled: true, labels: {grafana_dashboard: "true"}}
sigstore:
  trustedRoot: {configMap: sigstore-root, key: root.json}
notifications:
  secretRef: {namespace: ops, name: notify}
  events: [halted, stalled]

# The defaults of chart 0.1.0, which `helm upgrade --reuse-values` brings.
nameOverride: ""
commonLabels: {}
crds:
  install: true
image:
  repository: ""
  tag: ""
  pullPolicy: ""
imagePullSecrets: []
pullSecretNamespaces: []
hookNamespaces: []
globalPullSecret:
  secretRef: {}
  additionalSecretRef: {}
proxy:
  httpProxy: ""
  httpsProxy: ""
  noProxy: ""
  existingSecret: ""
maxUnavailable: ""
registry:
  pollInterval: 5m
  insecure: []
  mirrors: []
trustedCA:
  configMap: ""
  key: ca-bundle.crt
controller:
  extraArgs: []
  resources:
    requests:
      cpu: 20m
      memory: 64Mi
  replicas: 1
  nodeSelector: {}
  tolerations: []
  affinity: {}
  priorityClassName: ""
  annotations: {}
  podLabels: {}
  podAnnotations: {}
daemon:
  namespace: ""
  extraArgs: []
  resources:
    requests:
      cpu: 5m
      memory: 24Mi
  priorityClassName: system-node-critical
  kubeletDir: /var/lib/kubelet
  kubeletUnit: kubelet.service
  openShiftSCC: ""
  annotations: {}
  podLabels: {}
  podAnnotations: {}
metrics:
  enabled: false
  port: 8443
  tlsSecret: ""
  serviceMonitor:
    enabled: false
    labels: {}
    tokenSecret: ""
  prometheusRule:
    enabled: false
    labels: {}
    docsURL: ""
  dashboard:
    enabled: false
    labels: {}

# `make generate` derives values.schema.json and docs/reference/values.md from this file.
# The names after +type= are defined in hack/gen/valuetypes.yaml.

# Replaces "bootlace" in the names of the chart's objects. Changing it later
# replaces the pods and their ServiceAccounts; pools are not affected.
# +type=name
nameOverride: ""

# More labels for every object that the chart renders, and for the pods. The
# chart's own labels are refused, so selectors cannot change.
# +type=labels
commonLabels: {}

crds:
  # Installs the CRDs and upgrades them with the chart; an uninstall keeps them. If
  # false, apply config/crd of the same version before each install or upgrade.
  # +type=boolean
  install: true

# Bootlace's own image. A released chart names one by digest, so these are
# needed only for a mirror or a build of your own.
image:
  # Registry and path, with no tag: `registry.example/mirror/bootlace`. Set alone, it
  # keeps the chart's digest, so copy the image with all its architectures.
  # +type=text
  repository: ""
  # A tag, a digest (sha256:...) or tag@digest. It outlives upgrades of the
  # chart, whose flags an older image may refuse.
  # +type=text
  tag: ""
  # Empty means IfNotPresent. With Always, a node that reboots while the registry
  # is down cannot start its daemon, and holds up the rollout.
  # +type=pullPolicy
  pullPolicy: ""

# Secrets in the release's namespace for pulling Bootlace's own image, such as
# `[{name: mirror-login}]`. An OS image's Secret is named by its pool instead. They
# are copied to daemon.namespace. A hook's namespace gets the logins that its Jobs'
# images need. Whoever can read Secrets there can read the copy.
# +type=secretNames
imagePullSecrets: []

# Namespaces whose Secrets a pool's pullSecretRef may name, beside the release's
# own: `[team-a, team-b]`. Each must exist, and gets a Role that lets the controller
# read EVERY Secret in it, so prefer namespaces that hold only pull secrets.
# Taking one off the list removes its credentials from the hosts. At most 2,000.
# +type=namespaces
pullSecretNamespaces: []

# Namespaces whose CronJobs a pool's hooks may name: `[storage]`. The release's own
# is not added. Each must exist, and gets a Role that lets the controller create
# Jobs, and so act as ANY ServiceAccount in it. At most 2,000.
# +type=namespaces
hookNamespaces: []

# Registry credentials for every pod on the nodes of pools that set
# `globalPullSecret.enabled`. Either Secret works alone. Both must be in the release's
# namespace or in pullSecretNamespaces. Setting the first of them, or unsetting the
# last, replaces the daemon's pods. Unsetting one withdraws nothing while a pool has opted in.
globalPullSecret:
  # The platform's Secret: `{namespace: bootlace-system, name: platform-pull}`. It
  # wins a conflict. Editing it rewrites the kubelets' file within seconds, with no
  # reboot. If it is broken or deleted, nodes keep its last good entries.
  # +type=secretRef
  secretRef: {}
  # The cluster owner's Secret, for further registries. Editing it takes effect the
  # same way. If it is broken, nodes keep its last good entries; deleting it
  # removes them. It need not exist yet.
  # +type=secretRef
  additionalSecretRef: {}

# The way to registries, for the controller, the hosts' downloads and hook Jobs; never
# for the API server. If nothing is set here, the controller's environment applies,
# or else OpenShift's cluster proxy. Setting the first of these, or unsetting the last,
# replaces the controller's pods; other edits need no restart.
proxy:
  # The proxy for plain HTTP: `http://proxy.example:3128`. The chart puts these three
  # in a Secret, but Helm also stores them: for a password, prefer existingSecret.
  # +type=text
  httpProxy: ""
  # The proxy for HTTPS, which most registries use. It does not fall back on httpProxy.
  # +type=text
  httpsProxy: ""
  # Hosts, domains and CIDRs to reach directly, with commas: `.corp.example,10.0.0.0/8`.
  # +type=text
  noProxy: ""
  # A Secret in the release's namespace, with any of the keys HTTP_PROXY, HTTPS_PROXY
  # and NO_PROXY. It cannot be set together with the three values above.
  # +type=name
  existingSecret: ""

# Nodes of all pools together that may be out of service at once: a number, or a
# percentage of all managed nodes such as "10%". Every node that cannot take work counts.
# Each pool's own maxUnavailable holds as well.
# +type=budget
maxUnavailable: ""

# How the controller resolves tags. Hosts follow their own registries.conf.
registry:
  # How often each pool's tag is checked for a new digest.
  # +type=duration
  pollInterval: 5m
  # Registries that may be reached over plain HTTP or unverified TLS:
  # `["registry.lab:5000"]`. Whoever is on the path to one chooses the OS image.
  # +type=hosts
  insecure: []
  # Where else to resolve tags: `[{source: quay.io/team, mirror: mirror.example/team}]`.
  # Each side is a host, or a host and the start of a path.
  # +type=mirrors
  mirrors: []

# CA certificates that the controller, the hosts' downloads and hook Jobs trust beside
# the system's. They do not apply to Bootlace's own image. Whoever can edit the
# ConfigMap decides which registries' certificates are believed.
trustedCA:
  # A ConfigMap in the release's namespace. Edits to it need no restart. It cannot
  # be `bootc-trusted-ca`, which is the controller's copy for the daemons. Unset,
  # the certificates that OpenShift injects are used, if any.
  # +type=name
  configMap: ""
  # Its key that holds the certificates, in PEM form.
  # +type=key
  key: ca-bundle.crt

sigstore:
  trustedRoot:
    # A ConfigMap in the release's namespace, with a trust root for `image.verify.identities`.
    # Edits to it need no restart. Unset, that of Sigstore's public instance is used.
    # +type=name
    configMap: ""
    # Its key that holds the root, as `cosign trusted-root create` writes it.
    # +type=key
    key: trusted_root.json

notifications:
  # A Secret with the URLs that messages go to, one on each line of any key:
  # `{namespace: bootlace-system, name: notify}`. Its namespace must be the release's, or one of
  # pullSecretNamespaces. Editing it needs no restart. Unset, nothing is sent.
  # +type=secretRef
  secretRef: {}
  # What is worth a message: any of started, completed, halted, rolledBack, stalled
  # and awaitingApproval. Unset, all of them are.
  # +type=events
  events: []

controller:
  # More flags, such as `[--release-timeout=5m]`. They win over values, and are passed as written:
  # `$(NAME)` is not expanded. An unknown flag stops the controller from starting.
  # Flags that allow namespaces are refused, since a flag alone grants no access.
  # +type=texts
  extraArgs: []
  # The container's requests and limits. The memory suits up to 1,000 nodes; request
  # 128Mi for 5,000. It grows with their number, so there is no limit by default.
  # +type=resources
  resources:
    requests:
      cpu: 20m
      memory: 64Mi
  # One replica acts at a time. More take over sooner when its node reboots, and
  # are spread across nodes where possible. 0 stops every rollout where it stands.
  # +type=count
  replicas: 1
  # Labels that the controller's node must have, beside `kubernetes.io/os: linux`.
  # +type=labels
  nodeSelector: {}
  # Added to the chart's own, which cover cordoned and control-plane nodes.
  # +type=tolerations
  tolerations: []
  # The pods' affinity, as in a pod's spec. The chart adds a weak preference for nodes
  # that Bootlace has not cordoned.
  # +type=affinity
  affinity: {}
  # An existing PriorityClass. Empty means `system-cluster-critical`, since no node is
  # uncordoned while the controller is pending on a full cluster.
  # +type=name
  priorityClassName: ""
  # Annotations of the Deployment.
  # +type=textMap
  annotations: {}
  # More labels for its pods. They win over commonLabels; the chart's own are refused.
  # +type=labels
  podLabels: {}
  # Annotations of its pods.
  # +type=textMap
  podAnnotations: {}

# The daemon has no placement: it runs on the nodes that pools select, whatever
# their taints.
daemon:
  # An existing namespace for the privileged DaemonSet, so that the release's can
  # enforce `restricted`. Empty means the release's. Changing it replaces the
  # daemon's pods, and reboots no node.
  # +type=optionalNamespace
  namespace: ""
  # Where daemons reach the API server, such as the address that kubelets use:
  # `https://api.corp.example:6443`. Empty means the Service `kubernetes`, which an image
  # that breaks kube-proxy cuts off. The server's certificate must name this host.
  # +type=server
  apiServer: ""
  # More flags, such as `[--bootc-poll-interval=1m]`, passed as written.
  # +type=texts
  extraArgs: []
  # Requested on every managed node. bootc runs on the host, so a download counts
  # against neither requests nor limits.
  # +type=resources
  resources:
    requests:
      cpu: 5m
      memory: 24Mi
  # The default keeps the daemon from being evicted, or left pending, on a full
  # node, which would hold up a rollout. Empty means no class.
  # +type=name
  priorityClassName: system-node-critical
  # The kubelet's root directory, where it reads config.json. With a globalPullSecret
  # it is mounted, and so must exist, on every managed node. Turn that off in all
  # pools before you change this.
  # +type=directory
  kubeletDir: /var/lib/kubelet
  # The systemd unit that a pool's `kubeletRestart` restarts.
  # +type=service
  kubeletUnit: kubelet.service
  # On OpenShift, set this to `privileged`: the SecurityContextConstraints that
  # the daemon's ServiceAccount may use. The controller needs none.
  # +type=name
  openShiftSCC: ""
  # Annotations of the DaemonSet.
  # +type=textMap
  annotations: {}
  # More labels for its pods. They win over commonLabels; the chart's own are refused.
  # +type=labels
  podLabels: {}
  # Annotations of its pods.
  # +type=textMap
  podAnnotations: {}

# The controller's metrics, and what Prometheus and Grafana need to use them.
metrics:
  # Serves them over HTTPS behind the Service `bootlace-metrics`, to tokens that may
  # get `/metrics`, and adds a ClusterRole that allows that. The controller gains the
  # right to review tokens and their access.
  # +type=boolean
  enabled: false
  # The port of both the container and the Service.
  # +type=port
  port: 8443
  # A Secret in the release's namespace with tls.crt and tls.key, for the name
  # `bootlace-metrics.NAMESPACE.svc`, and ca.crt for the ServiceMonitor. Renewing it
  # needs no restart. Unset, the certificate is self-signed and goes unverified, so
  # whoever can pose as the controller gets a token that can read the metrics.
  # +type=name
  tlsSecret: ""
  serviceMonitor:
    # Adds a ServiceMonitor. The Prometheus Operator's CRDs must exist.
    # +type=boolean
    enabled: false
    # More labels, such as those that your Prometheus selects by: `{release: monitoring}`.
    # +type=labels
    labels: {}
    # A Secret in the release's namespace whose key `token` Prometheus sends. Unset, the
    # chart makes one for a ServiceAccount that may read the metrics and nothing else.
    # +type=name
    tokenSecret: ""
  prometheusRule:
    # Adds a PrometheusRule with the alerts. The Prometheus Operator's CRDs must exist.
    # +type=boolean
    enabled: false
    # More labels, such as those that your Prometheus selects by.
    # +type=labels
    labels: {}
    # Where your people read Bootlace's docs folder: `https://git.example/bootlace/docs`.
    # Each alert's `runbook_url` points below it. Unset, the annotation `runbook` gives
    # the path in the repository instead.
    # +type=url
    docsURL: ""
  dashboard:
    # Adds a ConfigMap with a Grafana dashboard, labelled `grafana_dashboard: "1"`.
    # +type=boolean
    enabled: false
    # More labels, or another value for that one.
    # +type=labels
    labels: {}

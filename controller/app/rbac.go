package app

// All that the controller may do. `make generate` turns these markers into
// config/rbac and the chart's rules. The chart puts each Role in its real
// namespace, and replaces the names bootlace-daemon and trusted-ca-source.

// Cluster-wide. Nothing here may reach Secrets.
//
// It labels a pool's nodes, and cordons them for a reboot.
// +kubebuilder:rbac:groups="",resources=nodes,verbs=get;list;watch;patch
//
// It patches a pool for its finalizer alone, and reports in its status.
// +kubebuilder:rbac:groups=node.bootc.dev,resources=bootcnodepools,verbs=get;list;watch;patch
// +kubebuilder:rbac:groups=node.bootc.dev,resources=bootcnodepools/status,verbs=update
//
// It keeps a BootcNode for each node of a pool. Their status is the daemons' to write.
// +kubebuilder:rbac:groups=node.bootc.dev,resources=bootcnodes,verbs=get;list;watch;create;update;delete
//
// It refuses to start on CRDs that are older than itself.
// +kubebuilder:rbac:groups=apiextensions.k8s.io,resources=customresourcedefinitions,resourceNames=bootcnodepools.node.bootc.dev;bootcnodes.node.bootc.dev,verbs=get
//
// A drain lists a node's pods, evicts them, and names the budget that refuses.
// The health gate lists pods too. It deletes those that remain only for a pool with onBlocked: Force.
// +kubebuilder:rbac:groups="",resources=pods,verbs=list;delete
// +kubebuilder:rbac:groups="",resources=pods/eviction,verbs=create
// +kubebuilder:rbac:groups=policy,resources=poddisruptionbudgets,verbs=list
//
// When it may no longer read a Secret, it asks whether that has gone with its namespace.
// +kubebuilder:rbac:groups="",resources=namespaces,verbs=get
//
// On OpenShift, it follows the cluster's proxy.
// +kubebuilder:rbac:groups=config.openshift.io,resources=proxies,resourceNames=cluster,verbs=get;list;watch

// Cluster-wide, and only with the chart's metrics.enabled.
//
// It asks whose a scraper's token is, and whether that user may get /metrics.
// +kubebuilder:rbac:roleName=controller-metrics,groups=authentication.k8s.io,resources=tokenreviews,verbs=create
// +kubebuilder:rbac:roleName=controller-metrics,groups=authorization.k8s.io,resources=subjectaccessreviews,verbs=create

// In "default", where events about cluster-scoped objects are kept.
//
// +kubebuilder:rbac:roleName=controller-events,namespace=default,groups=events.k8s.io,resources=events,verbs=create

// In its own namespace.
//
// Leader election, and events: its own, and the answer to a test of the notifications. The lease is made by a POST, which
// cannot be limited by name.
// +kubebuilder:rbac:namespace=bootlace-system,groups=coordination.k8s.io,resources=leases,verbs=create
// +kubebuilder:rbac:namespace=bootlace-system,groups=coordination.k8s.io,resources=leases,resourceNames=bootlace-controller,verbs=get;update
// +kubebuilder:rbac:namespace=bootlace-system,groups="",resources=events,verbs=create;patch
//
// The ledger of slots. It is made by server-side apply, which can be limited by name.
// +kubebuilder:rbac:namespace=bootlace-system,groups="",resources=configmaps,resourceNames=bootc-ledger,verbs=get;create;patch;update
//
// The object that keeps Helm from uninstalling it while it has pools.
// +kubebuilder:rbac:namespace=bootlace-system,groups="",resources=configmaps,resourceNames=bootc-uninstall-guard,verbs=get;create;patch;delete
//
// The administrator's CA certificates: those of the chart's trustedCA, or else those that OpenShift injects.
// +kubebuilder:rbac:roleName=controller-trusted-ca,namespace=bootlace-system,groups="",resources=configmaps,resourceNames=trusted-ca-source,verbs=get;list;watch

// In the daemon's namespace.
//
// It drains only nodes whose daemon runs, and annotates a daemon's pod to refresh its mounts.
// +kubebuilder:rbac:roleName=controller-daemons,namespace=bootlace-system,groups="",resources=pods,verbs=list;watch;patch
//
// It writes what the daemons mount, and no other Secret. Giving one a new owner, after a reinstall, takes the right to delete it.
// +kubebuilder:rbac:roleName=controller-daemons,namespace=bootlace-system,groups="",resources=secrets,resourceNames=bootc-pull-secrets;bootc-global-pull-secret;bootc-proxy,verbs=get;list;watch;create;patch;update;delete
// +kubebuilder:rbac:roleName=controller-daemons,namespace=bootlace-system,groups="",resources=configmaps,resourceNames=bootc-trusted-ca,verbs=get;list;watch;create;patch;update;delete
//
// It copies the chart's imagePullSecrets there, and deletes the copy when they are unset.
// +kubebuilder:rbac:roleName=controller-daemons,namespace=bootlace-system,groups="",resources=secrets,resourceNames=bootc-image-pull,verbs=get;list;watch;create;patch;update;delete
//
// The daemon's ServiceAccount owns them, so that an uninstall collects them. That needs its UID.
// +kubebuilder:rbac:roleName=controller-daemons,namespace=bootlace-system,groups="",resources=serviceaccounts,resourceNames=bootlace-daemon,verbs=get

// In its own namespace, and in each of the chart's pullSecretNamespaces.
//
// It reads the Secrets that pools name, which are not known at install time, and those that the chart's values name.
// +kubebuilder:rbac:roleName=controller-pull-secrets,namespace=bootlace-system,groups="",resources=secrets,verbs=get;list;watch

// In each of the chart's hookNamespaces.
//
// It checks a hook's CronJob, makes a Job from it, and reads the Job's pods to say why one does not start.
// +kubebuilder:rbac:roleName=controller-hooks,namespace=bootlace-system,groups=batch,resources=cronjobs,verbs=get
// +kubebuilder:rbac:roleName=controller-hooks,namespace=bootlace-system,groups=batch,resources=jobs,verbs=get;list;create;patch;delete
// +kubebuilder:rbac:roleName=controller-hooks,namespace=bootlace-system,groups="",resources=pods,verbs=list
//
// It keeps its own copies for those Jobs, and reaches no other Secret or ConfigMap.
// +kubebuilder:rbac:roleName=controller-hooks,namespace=bootlace-system,groups="",resources=secrets,resourceNames=bootc-image-pull;bootc-proxy,verbs=get;list;watch;create;patch;update;delete
// +kubebuilder:rbac:roleName=controller-hooks,namespace=bootlace-system,groups="",resources=configmaps,resourceNames=bootc-trusted-ca,verbs=get;list;watch;create;patch;update;delete

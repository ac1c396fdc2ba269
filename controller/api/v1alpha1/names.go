package v1alpha1

// Annotations that administrators set.
const (
	// RefreshAnnotation on a pool resolves its tag at once whenever it gets a new value.
	RefreshAnnotation = "bootc.dev/refresh"
	// RetryAnnotation on a pool forgets its failed nodes whenever it gets a new value.
	RetryAnnotation = "bootc.dev/retry"
	// PausedAnnotation on a pool, with any value but "false", pauses it whatever its spec says. The value is the reason.
	PausedAnnotation = "bootc.dev/paused"
	// PinAnnotation on a pool is a Pin.
	PinAnnotation = "bootc.dev/pin"
	// RejectedAnnotation on a pool has a line for each Rejection: the digest, and the reason.
	RejectedAnnotation = "bootc.dev/rejected"
	// ExpediteAnnotation on a pool is an Expedite: the digest, the end, and the reason.
	ExpediteAnnotation = "bootc.dev/expedite"
	// SkipLoginCheckAnnotation on a pull Secret, set to "true", lets its logins reach hosts untried.
	SkipLoginCheckAnnotation = "bootc.dev/skip-login-check"
	// HoldAnnotation on a Node, with any value but "false", keeps rollouts away from it. The value is a Hold.
	HoldAnnotation = "bootc.dev/hold"
	// RebootAnnotation on a Node asks for one reboot whenever it gets a new value, which is a RebootRequest.
	RebootAnnotation = "bootc.dev/reboot"
	// TestAnnotation on the notifications' Secret sends a test whenever it gets a new value.
	TestAnnotation = "bootc.dev/test"
	// HealthGateAnnotation on a pod, set to HealthGateIgnore, keeps the health gate from waiting for it.
	HealthGateAnnotation = "bootc.dev/health-gate"
	HealthGateIgnore     = "ignore"
)

// OutdatedTaint keeps workloads from a node that registers with it, until that is current.
const OutdatedTaint = "bootc.dev/outdated"

// Marks that the controller makes, and undoes when a node or pool leaves.
const (
	// ManagedLabel, set to "true" on a Node, schedules the daemon there.
	ManagedLabel = "bootc.dev/managed"
	// SlotAnnotation on a Node records the slot under which it is out of
	// service, and whether it was cordoned before.
	SlotAnnotation = "bootc.dev/slot"
	// RebootedAnnotation on a Node has the ID of the RebootRequest that has had its reboot.
	RebootedAnnotation = "bootc.dev/rebooted"
	// CanaryAnnotation on a soaking Node lists the annotations that keep autoscalers from it.
	CanaryAnnotation = "bootc.dev/canary"
	// HookLabel on a hook's Job and its pods names the hook point.
	HookLabel = "bootc.dev/hook"
	// RemountAnnotation on a daemon's pod changes to make the kubelet refresh
	// the pod's volumes at once.
	RemountAnnotation = "bootc.dev/remount"
	// VerdictsAnnotation on a pool is a copy of its Verdicts, since a backup has no status.
	VerdictsAnnotation = "bootc.dev/verdicts"
	// PoolFinalizer keeps a deleted pool until all its nodes have left.
	PoolFinalizer = "bootc.dev/release-nodes"
)

// ComponentLabel tells Bootlace's own pods apart. It is their whole selector.
const (
	ComponentLabel      = "bootc.dev/component"
	ComponentController = "controller"
	ComponentDaemon     = "daemon"
)

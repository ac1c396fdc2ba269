package plan

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"bootlace/controller/api/v1alpha1"
)

// Snapshot is all that a plan depends on. Its objects may lag behind the API
// server, but its Ledger may not. The planner changes none of it.
type Snapshot struct {
	Now time.Time
	// Nonce is the ID of any slot that this plan grants. It must never repeat.
	Nonce string
	Pools []Pool
	// Nodes has, in order of name, every name that has a Node, a BootcNode, a slot or a debt.
	Nodes  []Node
	Ledger Ledger
	// LedgerProblem is why the ledger cannot be stored. With it, a plan is good
	// for its reports alone.
	LedgerProblem string
	// PassProblem is any other cause for which passes keep failing. The same holds.
	PassProblem string
	TrustedCA   Delivery
	Proxy       Delivery
	// CopyProblem is why the daemon's namespace lacks the pull secrets of its image.
	CopyProblem  string
	GlobalSecret GlobalSecret
	// HookNamespaces are those in which hooks may run.
	HookNamespaces []string
	// MaxUnavailable is the budget that all pools share; nil for none.
	MaxUnavailable *intstr.IntOrString
	// LeaderNode is where this controller runs, if that is known.
	LeaderNode string
	// ReleaseTimeout is how long a pool waits for a leaving node's daemon to clean its host.
	ReleaseTimeout time.Duration
	// MaxRoutine bounds the nodes without a slot that the plan changes; zero for no bound.
	MaxRoutine int
}

// Pool is a pool together with what was found out about its image and Secret.
type Pool struct {
	Object *v1alpha1.BootcNodePool
	Target Target
	// Findings are those of its Inspections, by digest.
	Findings map[string]Findings
	Secret   Delivery
	// SecretVersion is the version of the pool's Secret that Secret.Hash stands for.
	SecretVersion v1alpha1.SecretVersion
	// Hooks has a Problem if one of their CronJobs is missing.
	Hooks Delivery
	// WriteError is why the API server refused the last write to the pool.
	WriteError string
}

// GlobalSecret is the merged credentials for kubelets.
type GlobalSecret struct {
	Delivery
	// Configured is whether the chart names any source.
	Configured bool
	// Platform and Additional are the versions of the sources that Hash stands for.
	// One that is missing or broken has none.
	Platform, Additional v1alpha1.SecretVersion
}

// Target is what a pool's image.ref, as it is now, resolves to.
type Target struct {
	Repository string
	// Digest is this process's last good answer; empty if it has had none. In a report, it is the pool's target.
	Digest    string
	Platforms []v1alpha1.PlatformDigest
	// Mirror gave that answer, unless it is empty. Unconfirmed means that the source has not given it twice in a row.
	Mirror      string
	Unconfirmed bool
	// Pinned means that the reference has a digest in it.
	Pinned bool
	// ResolvedAt is when the last good attempt began; zero if this process has had none.
	ResolvedAt time.Time
	// Invalid says why the reference can never resolve.
	Invalid string
	// Problem says why the last attempt failed, and Fault whether that may pass.
	Problem string
	Fault   v1alpha1.RegistryFault
	// Untried means that no attempt has yet been made with the present credentials.
	Untried bool
	// Refresh is the value of the refresh annotation that was last answered.
	Refresh string
}

// Delivery is the state of something that daemons get through a mount.
type Delivery struct {
	// Pending means that it has not been read yet, so hosts keep what they have.
	Pending bool
	// Hash is that of the last good content; empty if there is none.
	Hash    string
	Problem string
	// Trying says why newer content is held back for now.
	Trying string
	// Warnings describe what was accepted, but may not work as meant.
	Warnings []string
}

// Node is all that is known under one node name.
type Node struct {
	Name string
	// Object is nil if there is no such Node.
	Object *corev1.Node
	// Bootc is nil if there is no such BootcNode.
	Bootc         *v1alpha1.BootcNode
	DaemonRunning bool
	// Pods is the report of the node's PodTask; nil if there is none.
	Pods *PodReport
	Hook HookReport
	// WriteError is why the API server refused the last change to either object.
	WriteError string
}

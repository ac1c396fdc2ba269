package rollout

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"

	"bootlace/controller/api/v1alpha1"
	"bootlace/controller/plan"
)

// Store is the API server. Concurrency and timeouts are its job. A write returns the
// object as stored, or the API's error if the object that it is based on is out of date.
type Store interface {
	// GetNode reads past any cache. It returns nil if there is no such Node.
	GetNode(ctx context.Context, name string) (*corev1.Node, error)
	PatchNode(ctx context.Context, change plan.NodeChange) (*corev1.Node, error)
	// WriteBootcNode creates, updates or deletes. After a deletion it returns nil.
	WriteBootcNode(ctx context.Context, change plan.BootcNodeChange) (*v1alpha1.BootcNode, error)
	PatchPool(ctx context.Context, before, after *v1alpha1.BootcNodePool) (*v1alpha1.BootcNodePool, error)
	UpdatePoolStatus(ctx context.Context, pool *v1alpha1.BootcNodePool) (*v1alpha1.BootcNodePool, error)
	// Batch calls request for each index below count, in any order or at once, and waits for all.
	Batch(count int, request func(index int))
}

// Ledger is the record of slots: see ledger.Writer.
type Ledger interface {
	Load(ctx context.Context) (plan.Ledger, error)
	Commit(ctx context.Context, next *plan.Plan) error
}

// Events is notified of each write that has succeeded, with the snapshot that it was planned from.
type Events interface {
	Committed(snapshot *plan.Snapshot, next *plan.Plan)
	NodesChanged(snapshot *plan.Snapshot, nodes []plan.NodeChange, bootcNodes []plan.BootcNodeChange)
	StatusChanged(before, after *v1alpha1.BootcNodePool)
}

// Worker runs pod tasks or hooks in the background.
type Worker[Task, Report any] interface {
	// Set makes these the only tasks.
	Set(tasks []Task)
	// Reports has the latest report of each task, by node.
	Reports() map[string]Report
}

// Sources are the settings, and what is fetched in the background: credentials and digests.
type Sources interface {
	// Gather asks for what the pools need, and returns a snapshot that lacks only its time, its
	// nodes, its ledger and its pools' targets. A pool in resolveAfter needs an answer no older than that.
	Gather(pools []*v1alpha1.BootcNodePool, resolveAfter map[string]time.Time) plan.Snapshot
	// Resolution is what this process knows of the pool's image.ref. Until the registry has
	// answered, that is only what the reference itself says.
	Resolution(pool *v1alpha1.BootcNodePool) (_ plan.Target, answered bool)
	// Inspect makes these the only inspections, and Findings has what a pool's have found, by digest.
	Inspect(inspections []plan.Inspection)
	Findings(pool string) map[string]plan.Findings
}

// Daemons are the daemons' pods.
type Daemons interface {
	// Running has the nodes whose daemon runs.
	Running() map[string]bool
	// RefreshMounts hurries the kubelets whose daemon waits for a mounted Secret. It returns
	// when to call it again at the latest; zero if there is no need.
	RefreshMounts(ctx context.Context, bootcNodes map[string]*v1alpha1.BootcNode) time.Time
}

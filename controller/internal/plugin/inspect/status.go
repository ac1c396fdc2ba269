package inspect

import (
	"cmp"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"bootlace/controller/api/v1alpha1"
	"bootlace/controller/plan"
	"bootlace/controller/plan/status"
)

// Status says what is happening, and why. Its tags are the format of `status -o json`.
type Status struct {
	// NoController is why no controller is at work.
	NoController string       `json:"noController,omitempty"`
	Pools        []PoolStatus `json:"pools"`
	Unread       []Unread     `json:"unread,omitempty"`
}

// PoolStatus is one pool, with its nodes.
type PoolStatus struct {
	Name string `json:"name"`
	// Verdict is the one that wait goes by.
	Verdict status.Kind `json:"verdict,omitempty"`
	// Stale means that the controller has not answered the current spec.
	Stale bool `json:"stale"`
	// Unreported is why the controller cannot write the pool's status.
	Unreported string `json:"unreported,omitempty"`
	// PinnedOver is the image.ref that a rollback or a promotion overrides.
	PinnedOver      string `json:"pinnedOver,omitempty"`
	Image           string `json:"image,omitempty"`
	TargetDigest    string `json:"targetDigest,omitempty"`
	TargetVersion   string `json:"targetVersion,omitempty"`
	AvailableDigest string `json:"availableDigest,omitempty"`
	// Waiting are the digests that may not be rolled out yet: the newest, one that awaits approval, and the target.
	Waiting []WaitingImage `json:"waiting,omitempty"`
	// Rejected has the reason, if any, for each digest that a person has rejected.
	Rejected     map[string]string `json:"rejected,omitempty"`
	Expedite     v1alpha1.Expedite `json:"expedite,omitzero"`
	Paused       bool              `json:"paused"`
	PauseReason  string            `json:"pauseReason,omitempty"`
	NodeCount    int               `json:"nodeCount"`
	UpdatedCount int               `json:"updatedCount"`
	// DegradedCount is the controller's, which knows of problems that Nodes lacks.
	DegradedCount  int `json:"degradedCount"`
	MaxUnavailable int `json:"maxUnavailable,omitempty"`
	// Window is nil for a pool that may always disrupt its nodes.
	Window     *Window            `json:"window,omitempty"`
	Conditions []metav1.Condition `json:"conditions,omitempty"`
	// Nodes is in order of name, and empty if Nodes or BootcNodes are unread.
	Nodes []NodeStatus `json:"nodes"`
}

// WaitingImage is a digest at a closed gate.
type WaitingImage struct {
	v1alpha1.SeenImage

	// Reason is as that of the condition UpToDate, and Detail ends a sentence about the image.
	Reason string `json:"reason"`
	Detail string `json:"detail"`
}

func waitingImages(report *plan.PoolReport) (waiting []WaitingImage) {
	approval := plan.Hold{Digest: report.Available, Reason: v1alpha1.ReasonAwaitingApproval, Detail: "waits for approval"}
	for _, hold := range slices.Compact([]plan.Hold{report.Waiting, approval, report.Withheld}) {
		if image := report.Seen.Find(hold.Digest); image != nil {
			waiting = append(waiting, WaitingImage{*image, hold.Reason, hold.Detail})
		}
	}
	return waiting
}

// Window is where a pool's schedule stands.
type Window struct {
	Open bool `json:"open"`
	// Until is when it opens or closes, in TimeZone; zero for never.
	Until    time.Time        `json:"until,omitzero"`
	TimeZone string           `json:"timeZone,omitempty"`
	Freeze   *v1alpha1.Freeze `json:"freeze,omitempty"`
}

// Status describes the snapshot's pools in order of name.
func (c *Cluster) Status() Status {
	reports, _ := plan.Preview(c.Snapshot)
	all := Status{NoController: c.Absence(c.Snapshot.Now), Pools: []PoolStatus{}, Unread: c.Unread}
	facts := newNodeFacts(&c.Snapshot)
	for i := range reports {
		report := &reports[i]
		pool := describePool(report)
		pool.Unreported = c.Snapshot.Ledger.WriteError(pool.Name)
		pool.Verdict = status.VerdictOf(report.Object, pool.Unreported).Kind
		if c.Has(SourceNodes) && c.Has(SourceBootcNodes) {
			pool.addNodes(report, facts)
		}
		all.Pools = append(all.Pools, pool)
	}
	slices.SortFunc(all.Pools, func(a, b PoolStatus) int { return cmp.Compare(a.Name, b.Name) })
	return all
}

func describePool(report *plan.PoolReport) PoolStatus {
	object, stored := report.Object, &report.Object.Status
	pool := PoolStatus{
		Name: object.Name, Stale: stored.ObservedGeneration != object.Generation, Paused: object.Spec.Rollout.Paused, PauseReason: object.PauseReason(),
		TargetDigest: report.Target.Digest, TargetVersion: report.Version, AvailableDigest: report.Available,
		NodeCount: int(stored.NodeCount), UpdatedCount: int(stored.UpdatedCount), DegradedCount: int(stored.DegradedCount),
		Conditions: stored.Conditions, Nodes: []NodeStatus{}, Waiting: waitingImages(report), Expedite: report.Expedite, Rejected: map[string]string{},
	}
	for _, rejection := range object.Rejections() {
		pool.Rejected[rejection.Digest] = rejection.Reason
	}
	if object.Spec.Image != nil {
		pool.Image = object.Spec.Image.Ref
	}
	if pin, pinned := object.Pin(); pinned {
		pool.PinnedOver = pin.Over
	}
	for _, rollout := range stored.History {
		if v1alpha1.DigestOf(rollout.Image) == pool.TargetDigest {
			pool.TargetVersion = cmp.Or(pool.TargetVersion, rollout.Version)
		}
	}
	if window := report.Window; !window.Open || !window.Until.IsZero() {
		pool.Window = &Window{Open: window.Open, Until: window.Until, Freeze: window.Freeze}
		if !window.Until.IsZero() {
			// A freeze has no zone of its own, and its times are read into this machine's.
			if window.Until.Location() == time.Local {
				pool.Window.Until = window.Until.UTC()
			}
			pool.Window.TimeZone = pool.Window.Until.Location().String()
		}
	}
	return pool
}

func (p *PoolStatus) addNodes(report *plan.PoolReport, facts nodeFacts) {
	p.NodeCount, p.UpdatedCount, p.MaxUnavailable = len(report.Nodes), 0, report.Budget
	for i := range report.Nodes {
		node := facts.describe(&report.Nodes[i])
		if report.Nodes[i].Updated {
			p.UpdatedCount++
		}
		p.Nodes = append(p.Nodes, node)
	}
	slices.SortFunc(p.Nodes, func(a, b NodeStatus) int { return cmp.Compare(a.Name, b.Name) })
}

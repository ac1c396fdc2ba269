package plan

import (
	"cmp"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"bootlace/controller/api/v1alpha1"
	"bootlace/controller/plan/marks"
)

const (
	// detachTimeout bounds the wait for volumes, since those of DaemonSets never detach.
	detachTimeout = 2 * time.Minute
	maxSkipPause  = 6 * time.Hour
	// maxSkips keeps the ledger small. Past it, a blocked drain waits.
	maxSkips = 200
)

// Drain asks for a cordoned node's pods to be evicted.
type Drain struct {
	Node   string
	SlotID string
	// KeepEmptyDirs makes pods that have one block the drain.
	KeepEmptyDirs bool
	// EvictUnmanaged keeps pods with no owner from blocking it.
	EvictUnmanaged bool
	// Force deletes the pods that would block it.
	Force bool
}

// Skip is a node whose drain was given up for the time being.
type Skip struct {
	Node   string `json:"node"`
	Digest string `json:"digest"`
	// SlotID is the last slot that it gave back, and Count how many it has.
	SlotID string      `json:"slotID"`
	Count  int         `json:"count"`
	Until  metav1.Time `json:"until"`
	Detail string      `json:"detail"`
}

func (p *planner) loadSkips() {
	for _, skip := range p.snapshot.Ledger.Skips {
		if m := p.member(skip.Node); m != nil && !m.leaving && m.goal.digest == skip.Digest && !m.runsGoal() {
			m.skip = new(skip)
			p.skips++
		}
	}
}

// drain runs the preDrain hooks, cordons the node, has its pods evicted, and then
// gives the permit.
func (p *planner) drain(m *member) {
	slot := m.slot
	if !m.marked() && !slot.Repair && m.Object.Status.NodeInfo.BootID != m.host.Boot.ID {
		m.wait(PhaseDraining, WaitDaemon, "waiting for its kubelet and its daemon to report the same boot")
		return
	}
	if !m.marked() && !slot.Repair && !slot.Rollback && !p.passHooks(m, PreDrain, PhaseDraining) {
		return
	}
	m.wait(PhaseDraining, WaitDrain, "draining")
	if !marks.Cordoned(m.Object, slot.ID) {
		p.changeNode(m, StepCordon, func(node *corev1.Node) { marks.Cordon(node, slot.mark()) })
		if (slot.PreDrainPassed > 0 || slot.Repair) && slot.CordonedAt.IsZero() {
			slot.CordonedAt = p.now
		}
		return
	}

	timeout, options := seconds(m.pool.spec.Rollout.DrainTimeoutSeconds), m.pool.spec.Disruption.Drain
	overdue := timeout > 0 && p.passed(cmp.Or(slot.CordonedAt, slot.GrantedAt).Add(timeout+time.Second))
	p.plan.Drains = append(p.plan.Drains, Drain{
		Node: m.Name, SlotID: slot.ID,
		KeepEmptyDirs:  options.DeleteEmptyDirData != nil && !*options.DeleteEmptyDirData,
		EvictUnmanaged: options.DeleteUnmanagedPods,
		Force:          overdue && options.OnBlocked == v1alpha1.BlockedForce,
	})
	switch {
	case m.Drain.SlotID != slot.ID:
	case m.Drain.Done:
		m.spec.OverdueDrain = ""
		p.afterDrain(m)
	case overdue && options.OnBlocked == v1alpha1.BlockedSkip && !slot.Repair && (m.skip != nil || p.skips < maxSkips):
		p.skipNode(m, timeout)
	default:
		m.explainDrain(overdue, timeout)
	}
}

func (m *member) explainDrain(overdue bool, timeout time.Duration) {
	m.wait(PhaseDraining, WaitDrain, "draining: "+m.Drain.Detail)
	if m.Drain.Blocked {
		m.state.Wait = WaitDrainBlocked
	}
	m.spec.OverdueDrain = ""
	if overdue {
		m.spec.OverdueDrain = m.Drain.Detail
		m.state.Problem = "not drained within " + timeout.String() + ": " + m.Drain.Detail
	}
}

// skipNode pauses twice as long each time, since every attempt evicts the pods that can be.
func (p *planner) skipNode(m *member, timeout time.Duration) {
	if m.skip == nil {
		m.skip = &Skip{Node: m.Name, Digest: m.slot.Digest}
		p.skips++
	}
	if skip := m.skip; skip.SlotID != m.slot.ID {
		skip.Count++
		pause := min(min(timeout, maxSkipPause)<<min(skip.Count, 15), maxSkipPause)
		skip.SlotID, skip.Until, skip.Detail = m.slot.ID, metav1.NewTime(p.now.Add(pause)), clip(m.Drain.Detail)
	}
	p.abandon(m)
}

func (p *planner) afterDrain(m *member) {
	attached := len(m.Object.Status.VolumesAttached) > 0
	if attached && m.slot.DrainedAt.IsZero() {
		m.slot.DrainedAt = p.now
	}
	switch detachedBy := m.slot.DrainedAt.Add(detachTimeout); {
	case attached && !p.passed(detachedBy):
		m.waitUntil(PhaseDraining, WaitDrain, "drained, waiting for its volumes to detach", detachedBy)
	case m.pool.resolving():
		m.wait(PhaseDraining, WaitPool, "")
	case !m.hasStaged(m.slot.Digest):
		m.wait(PhaseDraining, WaitDaemon, "drained, waiting for its daemon to report")
	case !m.slot.Repair && !m.readyInThisBoot():
		m.wait(PhaseDraining, WaitNotReady, "drained, but not Ready")
	default:
		p.givePermit(m)
	}
}

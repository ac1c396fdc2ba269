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
	// briefDrain is too short to be worth a write to the BootcNode, and the daemon's answer.
	briefDrain = 5 * time.Second
	// progressInterval is how often a drain's progress is stored. One that is shorter costs no write.
	progressInterval = time.Minute
	// stallTimeout makes ten minutes, with the interval by which progress may be stored late.
	stallTimeout = 10*time.Minute - progressInterval
)

// Progress is the last sign that a drain moves.
type Progress struct {
	At        metav1.Time `json:"at,omitzero"`
	Remaining int         `json:"remaining"`
}

// NewDrain returns the rules that a pool sets for its drains.
func NewDrain(pool *v1alpha1.BootcNodePoolSpec) Drain {
	options := &pool.Disruption.Drain
	waitFor, _ := parseWaitFor(options.WaitFor) // The pool reports the error.
	return Drain{
		KeepPods: options.Mode == v1alpha1.DrainNone, WaitFor: waitFor,
		KeepEmptyDirs: options.DeleteEmptyDirData != nil && !*options.DeleteEmptyDirData, EvictUnmanaged: options.DeleteUnmanagedPods,
	}
}

func (n *node) cordoned() bool { return n.Object.Spec.Unschedulable && n.mark.ID == n.slot.ID }

func (n *node) cordon() {
	n.slot.CordonedAgain = n.slot.CordonedAgain || n.permit() != nil
	mark := n.slot.mark()
	mark.CordonedAt = n.pass.now
	if preview := n.podReport(drainPreview); preview != nil {
		mark.Census = preview.Drain.Census
	}
	n.changeNode(StepCordon, func(node *corev1.Node) { marks.Cordon(node, mark) })
}

func (n *node) drainBegan() metav1.Time { return cmp.Or(n.slot.CordonedAt, n.slot.GrantedAt) }

// handleDrain cordons the node, has its pods evicted, and then gives the permit.
func handleDrain(n *node) outcome {
	slot, repair := n.slot, n.slot.Kind().In(repairs)
	if (slot.PreDrainPassed > 0 || repair) && slot.CordonedAt.IsZero() {
		slot.CordonedAt = n.pass.now
	}
	if !n.cordoned() {
		n.cordon()
		return n.watchProgress(waitFor(WaitDrain, "draining"), slot.Progress.Remaining)
	}

	timeout, onBlocked := seconds(n.pool.spec.Rollout.DrainTimeoutSeconds), n.pool.spec.Disruption.Drain.OnBlocked
	overdue := timeout > 0 && n.pass.reached(n.drainBegan().Add(timeout+time.Second))
	drain := NewDrain(n.pool.spec)
	drain.CordonedAt, drain.Census = cmp.Or(n.mark.CordonedAt, n.drainBegan()).Time, n.mark.Census
	drain.Force, drain.KubeletDown = overdue && onBlocked == v1alpha1.BlockedForce, repair && !n.ready()
	if last := n.podReport(slot.ID); last != nil {
		drain.Lingering = last.Drain.Remaining > 0
		// With nowhere else to run, it must stay and give the permit.
		drain.MoveController = last.Drain.Controller != nil && n.fitsElsewhere(last.Drain.Controller)
	}
	switch report := n.ask(PodTask{ID: slot.ID, Drain: &drain, ControlPlane: n.otherMembers()}); {
	case report == nil && n.unseen().problem == "":
		return n.watchProgress(waitFor(WaitDrain, "draining"), slot.Progress.Remaining)
	case report == nil:
		return n.watchProgress(n.awaitPods(&DrainReport{Blocked: true, Detail: n.Pods.Problem}, overdue, timeout), 0)
	case report.Drain.Remaining == 0 && !drain.MoveController:
		return n.watchProgress(n.finishDrain(report), 0)
	case overdue && onBlocked == v1alpha1.BlockedSkip && !repair && n.maySkip():
		n.skipDrain(timeout, report.Drain.Detail)
		return moveTo(stageAbort)
	default:
		return n.watchProgress(n.awaitPods(&report.Drain, overdue, timeout), report.Drain.Remaining)
	}
}

func (n *node) awaitPods(report *DrainReport, overdue bool, timeout time.Duration) outcome {
	detail := cmp.Or(report.Detail, "the controller is to move")
	waiting := waitFor(WaitDrain, "draining: "+detail)
	if report.Blocked {
		waiting.wait = WaitDrainBlocked
	}
	n.spec.OverdueDrain, n.spec.Draining = "", n.spec.Draining || n.pass.reached(n.drainBegan().Add(briefDrain))
	if overdue {
		n.spec.OverdueDrain = v1alpha1.Fit(detail, v1alpha1.MaxLine)
		waiting.problem, waiting.alarm = "not drained within "+timeout.String()+": "+detail, AlarmWarning
	}
	if !n.ready() && !n.slot.Kind().In(repairs) {
		return nodeDown("went down during its drain, and is not Ready")
	}
	return waiting
}

// watchProgress raises the alarm over a drain whose remaining pods get no fewer.
func (n *node) watchProgress(waiting outcome, remaining int) outcome {
	progress := &n.slot.Progress
	last := cmp.Or(progress.At, n.drainBegan())
	if waiting.wait == "" || !n.pass.reached(last.Add(progressInterval)) {
		return waiting
	}
	switch {
	case remaining < progress.Remaining:
		*progress = Progress{n.pass.now, remaining}
		n.pass.reached(n.pass.now.Add(progressInterval))
		return waiting
	case *progress == Progress{}:
		progress.Remaining = remaining
	}
	waiting.alarm = AlarmWarning
	if n.pass.reached(last.Add(stallTimeout)) {
		waiting.alarm, waiting.problem = AlarmStalled, cmp.Or(waiting.problem, "its drain makes no progress: "+waiting.detail)
	}
	return waiting
}

// finishDrain gives the permit to a node whose pods are gone.
func (n *node) finishDrain(report *PodReport) outcome {
	n.spec.OverdueDrain = ""
	attached := len(n.Object.Status.VolumesAttached) > 0 && n.pool.spec.Disruption.Drain.Mode != v1alpha1.DrainNone
	if attached && n.slot.DrainedAt.IsZero() {
		n.slot.DrainedAt = n.pass.now
	}
	// A gate that closes again has aborted any other drain, but a repair's node has no service to return to.
	if wait, closed := n.closedAgain(SlotGates, n.slot.Kind(), UntilPermit); closed {
		wait.detail = "drained, " + wait.detail
		return wait
	}
	switch detachedBy := n.slot.DrainedAt.Add(detachTimeout); {
	case attached && !n.pass.reached(detachedBy):
		return waitUntil(WaitDrain, "drained, waiting for its volumes to detach", detachedBy)
	case n.pool.resolving() && n.updating():
		return waitFor(WaitPool, "")
	case !n.hostIsReady():
		return waitFor(WaitDaemon, "drained, waiting for its daemon to report")
	case !n.slot.Kind().In(repairs) && !n.readyInThisBoot():
		return waitFor(WaitNotReady, "drained, but not Ready")
	default:
		n.takeBaseline(report.Pods)
		n.givePermit()
		return moveTo(stageReboot)
	}
}

package plan

import (
	"cmp"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"bootlace/controller/api/v1alpha1"
	"bootlace/controller/plan/marks"
)

// node is one node during a pass.
type node struct {
	facts
	draft
	pass    *pass
	stage   stage
	outcome outcome
	// restartProblem is what a person should know of its kubelet's restart.
	restartProblem string
}

// facts are settled before any handler runs.
type facts struct {
	*Node
	host *v1alpha1.BootcNodeStatus
	// pool is the owner; nil if there is none, or it no longer exists.
	pool    *pool
	leaving bool
	// wanted means that a pool other than its owner would take it.
	wanted  bool
	desired desiredImage
	failure *Failure
	// runsRejected means that a person has rejected its image, and that is not the target.
	runsRejected bool
	// behindSince is when the first of the nodes on its image took that.
	behindSince time.Time
	// hold counts only if held. request is zero unless the node has yet to have its reboot.
	hold    v1alpha1.Hold
	held    bool
	request v1alpha1.RebootRequest
	// outdated means that it has the taint of that name.
	outdated bool
	// domain is its value for the pool's topologyKey.
	domain string
	// leads means that this controller runs there.
	leads        bool
	controlPlane bool
	// mark is the slot that its Node is marked with; zero if none.
	mark marks.Slot
	// inLedger means that the stored ledger has a slot for it.
	inLedger bool
}

// draft is what handlers edit: the node's entries in the ledger, and its BootcNode's spec.
type draft struct {
	slot    *Slot
	canary  *Canary
	skip    *Skip
	debt    *Debt
	podTask *PodTask
	// queuedFor is the kind of slot at whose gates it waits.
	queuedFor SlotKind
	// hookAsked means that the plan has a hook for it. A node runs one at a time.
	hookAsked bool
	// reserved means that it has a place in the budgets for this pass, and no slot yet.
	reserved bool
	// spec is compared with ==, so its pointers are replaced only for a real change.
	spec v1alpha1.BootcNodeSpec
	// step is the reason for a change to spec.
	step        Step
	nodeChanged bool
	admitted    bool
}

// silent stands for the status of a host that has no BootcNode.
var silent v1alpha1.BootcNodeStatus

// replaced reports whether the Node that the BootcNode was made for is gone.
func (n *node) replaced() bool {
	return n.Bootc != nil && (n.Object == nil || n.Object.UID != n.spec.NodeUID)
}

// loadSteering reads what administrators have put on the Node.
func (n *node) loadSteering() {
	if n.Object == nil {
		return
	}
	if n.hold, n.held = marks.HoldOf(n.Object, n.pass.snapshot.Now); n.held && !n.hold.Until.IsZero() {
		n.pass.reached(n.hold.Until)
	}
	n.request, n.outdated = marks.Request(n.Object), marks.Outdated(n.Object)
}

// noteHold keeps the age of a hold, which its annotation does not have, and reports its beginning and its end.
func (n *node) noteHold() {
	if n.held == !n.spec.HeldSince.IsZero() {
		return
	}
	change := v1alpha1.Action{At: n.pass.now, Verb: v1alpha1.VerbHold, Nodes: []string{n.Name}, Reason: n.hold.Reason}
	if n.spec.HeldSince = n.pass.now; !n.held {
		if n.spec.HeldSince, change.Verb, change.Reason = (metav1.Time{}), v1alpha1.VerbUnhold, ""; !n.hold.Until.IsZero() {
			change.Reason = "its time was up"
		}
	}
	if n.pool != nil && n.Object != nil {
		n.pool.holds = append(n.pool.holds, HoldChange{change, v1alpha1.BylineOf(n.Object, change.Verb)})
	}
}

// machineConfigured reports whether another operator owns the host.
func (n *node) machineConfigured() bool { return n.Object != nil && marks.MachineConfigured(n.Object) }

const leftToOpenShift = "it belongs to OpenShift's machine-config-operator, and is left alone: narrow spec.nodeSelector"

// takesPart reports whether the node stays in its pool, and is not on hold.
func (n *node) takesPart() bool { return n.pool != nil && !n.leaving && !n.held }

func (n *node) marked() bool { return n.mark.ID != "" }

// unreported stands for a condition that a Node does not have.
var unreported corev1.NodeCondition

func (n *node) condition(kind corev1.NodeConditionType) *corev1.NodeCondition {
	if n.Object != nil {
		for i := range n.Object.Status.Conditions {
			if condition := &n.Object.Status.Conditions[i]; condition.Type == kind {
				return condition
			}
		}
	}
	return &unreported
}

func (n *node) readyCondition() *corev1.NodeCondition { return n.condition(corev1.NodeReady) }

func (n *node) ready() bool { return n.readyCondition().Status == corev1.ConditionTrue }

// readyInThisBoot reports whether the kubelet has said Ready during the boot that
// the daemon reports. Through a quick reboot a Node never stops showing Ready.
func (n *node) readyInThisBoot() bool {
	if !n.ready() || n.Object.Status.NodeInfo.BootID != n.host.Boot.ID {
		return false
	}
	// A soft reboot keeps the boot ID. Both times are whole seconds of the host's
	// clock, and a kubelet can report in the very second in which it was booted.
	return n.host.Boot.SoftReboots == 0 ||
		n.host.BootedAt != nil && n.reportedSince(n.host.BootedAt)
}

// reportedSince reports whether the kubelet has said Ready since a time on the
// host's clock. A kubelet starts within a second, so the same second counts.
func (n *node) reportedSince(start *metav1.Time) bool {
	return n.ready() && (start == nil || !n.readyCondition().LastHeartbeatTime.Time.Before(start.Time))
}

// reported is whether the daemon has ever written this BootcNode's status.
func (n *node) reported() bool { return n.host.ObservedGeneration > 0 }

// knowsBoot is false while a BootcNode that someone has deleted waits for the daemon's next report.
func (n *node) knowsBoot() bool { return n.host.Boot.ID != "" }

// answered is whether the daemon's status answers the spec as it is stored.
func (n *node) answered() bool {
	return n.reported() && n.host.ObservedGeneration == n.Bootc.Generation
}

// activity is what the daemon says it is doing.
func (n *node) activity() string { return n.host.Activity() }

// degraded returns the daemon's Degraded condition, if that is true.
func (n *node) degraded() *metav1.Condition {
	condition := meta.FindStatusCondition(n.host.Conditions, v1alpha1.ConditionDegraded)
	if condition == nil || condition.Status != metav1.ConditionTrue {
		return nil
	}
	return condition
}

// bootDoubt says why the host itself does not vouch for this boot; empty if it does,
// or checks nothing. greenboot runs beside the kubelet, and may reboot a node that is Ready.
func (n *node) bootDoubt() string {
	verdict := meta.FindStatusCondition(n.host.Conditions, v1alpha1.ConditionBootHealthy)
	if verdict == nil || verdict.Status == metav1.ConditionTrue {
		return ""
	}
	return cmp.Or(verdict.Message, verdict.Reason)
}

// askedFor reports whether the spec asks for the image with that digest.
func (n *node) askedFor(digest string) bool {
	return digest != "" && v1alpha1.DigestOf(n.spec.DesiredImage) == digest
}

// hasStaged reports whether the daemon vouches that the image is on the host.
func (n *node) hasStaged(digest string) bool {
	waiting := n.host.Staged
	if n.spec.UseRollback {
		waiting = n.host.Rollback
	}
	return n.answered() && n.activity() == v1alpha1.ReasonStaged && n.askedFor(digest) && waiting.Is(digest, n.spec.PlatformDigest)
}

// disrupted reports whether the node has a slot that takes it out of service.
func (n *node) disrupted() bool { return n.inSlotFor(drains | repairs) }

// updating reports whether the node has a slot for a change of image.
func (n *node) updating() bool { return n.inSlotFor(downloads | repairs) }

func (n *node) inSlotFor(kinds SlotKind) bool { return n.slot != nil && n.slot.Kind().In(kinds) }

// restarting reports whether the node has a slot for its kubelet's restart.
func (n *node) restarting() bool { return n.inSlotFor(KubeletRestart) }

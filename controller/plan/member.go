package plan

import (
	"cmp"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"bootlace/controller/api/v1alpha1"
	"bootlace/controller/plan/marks"
)

// member is the planner's working state for one node.
type member struct {
	*Node
	// pool is the owner; nil if there is none, or it no longer exists.
	pool    *pool
	leaving bool
	slot    *Slot
	failure *Failure
	canary  *Canary
	skip    *Skip
	goal    goal
	// domain is its value for the pool's topologyKey.
	domain string
	// leads means that this controller runs there.
	leads        bool
	controlPlane bool
	host         *v1alpha1.BootcNodeStatus

	// spec is what the BootcNode's spec should become, and step the reason. It is
	// compared with ==, so its pointers are replaced only for a real change.
	spec        v1alpha1.BootcNodeSpec
	step        Step
	nodeChanged bool
	admitted    bool
	state       NodeState
}

// silent stands for the status of a host that has no BootcNode.
var silent v1alpha1.BootcNodeStatus

func (m *member) load(node *Node) {
	m.Node, m.host, m.step, m.state.Name = node, &silent, StepSync, node.Name
	if node.Bootc != nil {
		m.spec, m.host = node.Bootc.Spec, &node.Bootc.Status
	}
	m.controlPlane = runsControlPlane(node.Object)
}

// replaced reports whether the Node that the BootcNode was made for is gone.
func (m *member) replaced() bool {
	return m.Bootc != nil && (m.Object == nil || m.Object.UID != m.spec.NodeUID)
}

func (m *member) held() bool { return m.Object != nil && marks.Held(m.Object) }

func (m *member) marked() bool {
	_, marked := m.Object.Annotations[v1alpha1.SlotAnnotation]
	return marked
}

// unreported stands for the Ready condition of a Node that has none.
var unreported corev1.NodeCondition

func (m *member) readyCondition() *corev1.NodeCondition {
	if m.Object != nil {
		for i := range m.Object.Status.Conditions {
			if condition := &m.Object.Status.Conditions[i]; condition.Type == corev1.NodeReady {
				return condition
			}
		}
	}
	return &unreported
}

func (m *member) ready() bool { return m.readyCondition().Status == corev1.ConditionTrue }

// readyInThisBoot reports whether the kubelet has said Ready during the boot that
// the daemon reports. Through a quick reboot a Node never stops showing Ready.
func (m *member) readyInThisBoot() bool {
	if !m.ready() || m.Object.Status.NodeInfo.BootID != m.host.Boot.ID {
		return false
	}
	// A soft reboot keeps the boot ID. Both times are whole seconds of the host's
	// clock, and a kubelet can report in the very second in which it was booted.
	return m.host.Boot.SoftReboots == 0 ||
		m.host.BootedAt != nil && m.reportedSince(m.host.BootedAt)
}

// reported is whether the daemon has ever written this BootcNode's status.
func (m *member) reported() bool { return m.host.ObservedGeneration > 0 }

// answered is whether the daemon's status answers the spec as it is stored.
func (m *member) answered() bool {
	return m.reported() && m.host.ObservedGeneration == m.Bootc.Generation
}

// activity is what the daemon says it is doing: the reason of its Idle condition.
func (m *member) activity() string {
	if idle := meta.FindStatusCondition(m.host.Conditions, v1alpha1.ConditionIdle); idle != nil {
		return idle.Reason
	}
	return ""
}

// degraded returns the daemon's complaint, if it has one.
func (m *member) degraded() *metav1.Condition {
	condition := meta.FindStatusCondition(m.host.Conditions, v1alpha1.ConditionDegraded)
	if condition == nil || condition.Status != metav1.ConditionTrue {
		return nil
	}
	return condition
}

// bootDoubt says why the host itself does not vouch for this boot; empty if it does,
// or checks nothing. greenboot runs beside the kubelet, and may reboot a node that is Ready.
func (m *member) bootDoubt() string {
	verdict := meta.FindStatusCondition(m.host.Conditions, v1alpha1.ConditionBootHealthy)
	if verdict == nil || verdict.Status == metav1.ConditionTrue {
		return ""
	}
	return cmp.Or(verdict.Message, verdict.Reason)
}

// aimedAt reports whether the spec asks for the image with that digest.
func (m *member) aimedAt(digest string) bool {
	return digest != "" && v1alpha1.DigestOf(m.spec.DesiredImage) == digest
}

// hasStaged reports whether the daemon vouches that the image is on the host.
func (m *member) hasStaged(digest string) bool {
	waiting := m.host.Staged
	if m.spec.UseRollback {
		waiting = m.host.Rollback
	}
	return m.answered() && m.activity() == v1alpha1.ReasonStaged && m.aimedAt(digest) && waiting.Is(digest, m.spec.PlatformDigest)
}

// permit returns the permit that was given under the node's slot, if any.
func (m *member) permit() *v1alpha1.Permit {
	if permit := m.spec.Permit; permit != nil && m.slot != nil && permit.ID == m.slot.ID {
		return permit
	}
	return nil
}

// rebootedSince reports whether the boot that the permit names has ended.
func (m *member) rebootedSince(permit *v1alpha1.Permit) bool {
	return m.host.Boot.ID != "" && m.host.Boot != permit.Boot
}

// revoked reports whether the stored spec already forbids the permit with that ID.
func (m *member) revoked(id string) bool { return m.Bootc != nil && m.Bootc.Spec.RevokedPermit == id }

// usesBudget reports whether the node counts as out of service.
func (m *member) usesBudget() bool { return m.slot != nil || !m.ready() && !m.held() }

// updating reports whether the node has a slot for a change of image.
func (m *member) updating() bool { return m.slot != nil && !m.restarting() }

package plan

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"bootlace/controller/api/v1alpha1"
	"bootlace/controller/plan/marks"
)

// CredentialsState says whether a node uses its pool's current credentials.
type CredentialsState struct {
	// Stale is why it does not; empty if it does.
	Stale string
	// Until is when it will at the latest, if that is known.
	Until time.Time
	// Failed means that waiting will not help.
	Failed bool
}

func (p *pool) usesGlobalSecret() bool { return p.spec.GlobalPullSecret.Enabled }

// syncCredentials tells the host which credentials to hold. What has not been
// read yet stays as it is.
func (p *planner) syncCredentials(m *member) {
	pool := m.pool
	if pool == nil || m.leaving {
		return
	}
	if !p.snapshot.TrustedCA.Pending {
		m.spec.TrustedCAHash = p.snapshot.TrustedCA.Hash
	}
	if !p.snapshot.Proxy.Pending {
		m.spec.ProxyHash = p.snapshot.Proxy.Hash
	}
	switch global := p.snapshot.GlobalSecret; {
	case pool.usesGlobalSecret() && global.Pending:
	case pool.usesGlobalSecret() && global.Hash != "":
		m.spec.KubeletCredentials = v1alpha1.KubeletCredentialsSpec{Hash: global.Hash, Retry: pool.retry}
	case pool.usesGlobalSecret() && global.Problem != "":
		// There is no last good copy, but the hosts may still have theirs.
	default:
		m.spec.KubeletCredentials = v1alpha1.KubeletCredentialsSpec{}
	}
	if pool.Secret.Pending {
		return
	}
	m.spec.PullSecretHash = pool.Secret.Hash
	switch ref := pool.spec.PullSecretRef; {
	case ref == nil || pool.Secret.Hash == "":
		m.spec.PullSecretRef = nil
	case m.spec.PullSecretRef == nil || *m.spec.PullSecretRef != *ref:
		m.spec.PullSecretRef = ref
	}
}

// kubeletState is where the credentials that the node is now asked for stand. It is
// empty if it is asked for none.
func (m *member) kubeletState() v1alpha1.KubeletCredentialsState {
	switch wanted := m.spec.KubeletCredentials; {
	case wanted.Hash == "":
		return ""
	case m.host.KubeletCredentials.Answers != wanted:
		return v1alpha1.KubeletWaiting
	default:
		return m.host.KubeletCredentials.State
	}
}

func (m *member) credentialsState() CredentialsState {
	kubelet, state := &m.host.KubeletCredentials, m.kubeletState()
	switch {
	case m.leaving, m.held() && !m.ready():
		return CredentialsState{}
	case state == v1alpha1.KubeletFileError, state == v1alpha1.KubeletContested, state == v1alpha1.KubeletRestartFailed:
		return CredentialsState{Stale: kubelet.Message, Failed: true}
	case state == v1alpha1.KubeletWaiting, m.host.PullSecretHash != m.spec.PullSecretHash:
		return CredentialsState{Stale: m.whySilent()}
	case state == v1alpha1.KubeletWritten && kubelet.InUseAt != nil:
		return CredentialsState{Stale: "written, but its kubelet has not read them yet", Until: kubelet.InUseAt.Time}
	case state == v1alpha1.KubeletWritten:
		return CredentialsState{Stale: "written, but its kubelet has not read them yet"}
	case state == "" && kubelet.State != "":
		return CredentialsState{Stale: "its kubelet's file has yet to be restored", Failed: kubelet.Message != ""}
	default:
		return CredentialsState{}
	}
}

func (m *member) whySilent() string {
	switch {
	case !m.ready():
		return "not Ready"
	case !m.DaemonRunning:
		return "no daemon pod is running there"
	default:
		return "they have not reached the host yet"
	}
}

// restartsKubelets reports whether the pool may restart any kubelet now. One
// that failed on the current credentials stops the rest.
func (p *pool) restartsKubelets() bool {
	if p.spec.GlobalPullSecret.KubeletRestart == v1alpha1.KubeletRestartNever || p.pending || p.deleting() {
		return false
	}
	for _, m := range p.members {
		if m.kubeletState() == v1alpha1.KubeletRestartFailed {
			return false
		}
	}
	return true
}

// owesRestart reports whether restarting the node's kubelet would help, and is safe.
func (m *member) owesRestart() bool {
	return m.kubeletState() == v1alpha1.KubeletWritten && !m.leaving && !m.held() && !m.soaking() &&
		m.DaemonRunning && m.readyInThisBoot() && m.activity() != v1alpha1.ReasonRebooting
}

// restarting reports whether the node's slot is for a kubelet restart, which goes
// on beside whatever its image does.
func (m *member) restarting() bool {
	return m.slot != nil && m.slot.Action == v1alpha1.ActionRestartKubelet
}

// advanceRestart marks the Node, gives the permit, and waits for the kubelet to
// report again. Pods stay where they are, so there is no cordon.
func (p *planner) advanceRestart(m *member) {
	id, kubelet := m.slot.ID, &m.host.KubeletCredentials
	permit := m.spec.RestartPermit
	wanted := m.pool != nil && !m.leaving && !m.held() && m.kubeletState() != ""
	if permit == nil || permit.ID != id {
		switch mark, _ := marks.SlotOf(m.Object); {
		case p.mayStillRestart(m):
		case m.revoked(id):
			p.vacate(m, false)
		case wanted && m.pool.pending:
			// A controller that has just started cannot tell yet, and keeps the slot.
		case !wanted || !m.owesRestart() || !m.pool.restartsKubelets() || p.overbooked(m):
			m.revoke()
		case mark.ID != id:
			p.changeNode(m, StepMark, func(node *corev1.Node) { marks.Mark(node, m.slot.mark()) })
		default:
			m.spec.RestartPermit, m.step = p.newPermit(m), StepPermitRestart
		}
		return
	}

	handled, overdue := kubelet.HandledPermit == id, p.passed(permit.Deadline.Time)
	if !handled && (overdue || !wanted) {
		m.revoke()
	}
	calledOff := m.revoked(id) && m.answered() && kubelet.Restarting != id
	switch {
	case handled && m.reportedSince(kubelet.RestartedAt), !handled && calledOff && m.ready():
		p.vacate(m, false)
	case (handled || m.revoked(id)) && (m.leaving && overdue || p.holdOutlasted(m)):
		p.vacate(m, false)
	case overdue:
		m.state.Problem = "its kubelet has not reported since it was to be restarted: repair it, hold it or delete its Node"
	}
}

// mayStillRestart covers a BootcNode that someone deleted, perhaps with a permit in
// it. The daemon sees a restart through all the same.
func (p *planner) mayStillRestart(m *member) bool {
	kubelet := &m.host.KubeletCredentials
	unsure := !m.revoked(m.slot.ID) && (kubelet.State == "" || kubelet.Restarting == m.slot.ID)
	return m.Bootc == nil || unsure && !p.outlasted(m, m.Bootc.CreationTimestamp)
}

// reportedSince reports whether the kubelet has said Ready since a time on the
// host's clock. A kubelet starts within a second, so the same second counts.
func (m *member) reportedSince(restart *metav1.Time) bool {
	return m.ready() && (restart == nil || !m.readyCondition().LastHeartbeatTime.Time.Before(restart.Time))
}

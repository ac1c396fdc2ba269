package plan

import (
	"cmp"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"bootlace/controller/api/v1alpha1"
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
func (n *node) syncCredentials() {
	pool, snapshot := n.pool, &n.pass.snapshot
	if pool == nil || n.leaving {
		return
	}
	if !snapshot.TrustedCA.Pending {
		n.spec.TrustedCAHash = snapshot.TrustedCA.Hash
	}
	if !snapshot.Proxy.Pending {
		n.spec.ProxyHash = snapshot.Proxy.Hash
	}
	switch global := snapshot.GlobalSecret; {
	case n.machineConfigured():
		n.spec.KubeletCredentials = v1alpha1.KubeletCredentialsSpec{}
	case pool.usesGlobalSecret() && (global.Pending || !global.Configured):
	case pool.usesGlobalSecret() && global.Hash != "":
		n.spec.KubeletCredentials = v1alpha1.KubeletCredentialsSpec{Hash: global.Hash, Retry: pool.retry}
	case pool.usesGlobalSecret() && global.Problem != "":
		// There is no last good copy, but the hosts may still have theirs.
	default:
		n.spec.KubeletCredentials = v1alpha1.KubeletCredentialsSpec{}
	}
	if pool.Secret.Pending {
		return
	}
	n.spec.PullSecretHash = pool.Secret.Hash
	switch ref := pool.spec.PullSecretRef; {
	case ref == nil || pool.Secret.Hash == "":
		n.spec.PullSecretRef = nil
	case n.spec.PullSecretRef == nil || *n.spec.PullSecretRef != *ref:
		n.spec.PullSecretRef = ref
	}
}

// kubeletState is where the credentials that the node is now asked for stand. It is
// empty if it is asked for none.
func (n *node) kubeletState() v1alpha1.KubeletCredentialsState {
	switch wanted := n.spec.KubeletCredentials; {
	case wanted.Hash == "":
		return ""
	case n.host.KubeletCredentials.Answers != wanted:
		return v1alpha1.KubeletWaiting
	default:
		return n.host.KubeletCredentials.State
	}
}

func (n *node) credentialsState() CredentialsState {
	kubelet, state := &n.host.KubeletCredentials, n.kubeletState()
	switch degraded := n.degraded(); {
	case n.leaving, n.held && !n.ready():
		return CredentialsState{}
	case n.machineConfigured() && n.pool.usesGlobalSecret():
		return CredentialsState{Stale: leftToOpenShift, Failed: true}
	case state == v1alpha1.KubeletFileError, state == v1alpha1.KubeletContested, state == v1alpha1.KubeletRestartFailed:
		return CredentialsState{Stale: kubelet.Message, Failed: true}
	case n.bootcLags() && degraded != nil && degraded.Reason == v1alpha1.ReasonCredentialsError && n.answered():
		return CredentialsState{Stale: degraded.Message, Failed: true}
	case state == v1alpha1.KubeletWaiting, n.bootcLags():
		return CredentialsState{Stale: n.whySilent()}
	case state == v1alpha1.KubeletWritten:
		return CredentialsState{Stale: "written, but its kubelet has not read them yet", Until: cmp.Or(kubelet.InUseAt, &metav1.Time{}).Time}
	case state == "" && kubelet.State != "":
		return CredentialsState{Stale: "its kubelet's file has yet to be restored", Failed: kubelet.Message != ""}
	default:
		return CredentialsState{}
	}
}

// bootcLags reports whether bootc has other credentials than the spec asks for.
func (n *node) bootcLags() bool {
	return n.host.PullSecretHash != n.spec.PullSecretHash || n.host.GlobalPullSecretHash != n.spec.GlobalPullSecretHash()
}

func (n *node) whySilent() string {
	switch {
	case !n.ready():
		return "not Ready"
	case !n.DaemonRunning:
		return "no daemon pod is running there"
	default:
		return "they have not reached the host yet"
	}
}

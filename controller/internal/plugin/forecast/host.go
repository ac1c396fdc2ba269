package forecast

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"bootlace/controller/api/v1alpha1"
	"bootlace/controller/dryrun"
	"bootlace/controller/plan"
)

// lastingFaults are those of a host that no new image or credentials fix.
var lastingFaults = []string{v1alpha1.ReasonNotBootc, v1alpha1.ReasonIncompatible, v1alpha1.ReasonHostError}

// disk is what a host keeps on its way from one pool to another.
type disk struct {
	node   types.UID
	booted *v1alpha1.Deployment
}

// answer simulates a node's daemon and host, which do at once what the spec asks.
func (w *world) answer(node *plan.Node) {
	if node.Bootc == nil || node.Object == nil || !node.DaemonRunning {
		return
	}
	node.Bootc = node.Bootc.DeepCopy()
	spec, status := &node.Bootc.Spec, &node.Bootc.Status
	if status.ObservedGeneration == 0 {
		w.firstReport(node)
	}
	spec.Baseline = nil                                             // Whatever worked before a reboot works after it.
	status.KubeletCredentials = v1alpha1.KubeletCredentialsStatus{} // A forecast leaves out kubelet restarts.
	if spec.RestartPermit != nil {
		status.KubeletCredentials.HandledPermit = spec.RestartPermit.ID
	}
	status.Conditions = slices.DeleteFunc(status.Conditions, func(condition metav1.Condition) bool {
		return condition.Type == v1alpha1.ConditionDegraded && !slices.Contains(lastingFaults, condition.Reason)
	})
	for boot := status.Boot; dryrun.Report(node.Bootc, w.snapshot.Now); boot = status.Boot {
		if status.Boot != boot {
			w.kubeletReports(node)
			w.recordReboot(node.Name, spec.Pool, cmp.Or(spec.RebootPermit, spec.Permit).ID)
		}
	}
}

// firstReport has a host that was never heard from run some other image.
func (w *world) firstReport(node *plan.Node) {
	status := &node.Bootc.Status
	status.Boot = v1alpha1.Boot{ID: node.Object.Status.NodeInfo.BootID}
	if disk := w.disks[node.Name]; disk.node == node.Object.UID && disk.booted != nil {
		status.Booted = disk.booted
		return
	}
	status.Booted, w.assumed[node.Name] = &v1alpha1.Deployment{ImageDigest: "sha256:other"}, true
}

// finishReboots brings back the nodes that are rebooting now, and not yet late.
func (w *world) finishReboots() {
	for _, slot := range w.snapshot.Ledger.Slots {
		node := w.snapshot.Node(slot.Node)
		if node.Object != nil && node.Bootc != nil && dryrun.PermitInForce(&node.Bootc.Spec, w.snapshot.Now) && node.Bootc.Spec.Permit.ID == slot.ID {
			node.DaemonRunning = true
			w.kubeletReports(node)
		}
	}
}

func (w *world) kubeletReports(node *plan.Node) {
	node.Object = node.Object.DeepCopy()
	node.Object.Status.NodeInfo.BootID = node.Bootc.Status.Boot.ID
	node.Object.Status.Conditions = []corev1.NodeCondition{{
		Type: corev1.NodeReady, Status: corev1.ConditionTrue, LastHeartbeatTime: metav1.NewTime(w.snapshot.Now.Add(time.Second)),
	}}
}

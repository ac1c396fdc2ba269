package forecast

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"bootlace/controller/api/v1alpha1"
	"bootlace/controller/plan"
)

// lastingFaults are those of a host that no new image or credentials mend.
var lastingFaults = []string{v1alpha1.ReasonNotBootc, v1alpha1.ReasonIncompatible, v1alpha1.ReasonHostError}

// disk is what a host keeps on its way from one pool to another.
type disk struct {
	node   types.UID
	booted *v1alpha1.Deployment
}

// answer plays a node's daemon and host, which do at once what the spec asks.
func (w *world) answer(node *plan.Node) {
	if node.Bootc == nil || node.Object == nil || !node.DaemonRunning {
		return
	}
	node.Bootc = node.Bootc.DeepCopy()
	spec, status := &node.Bootc.Spec, &node.Bootc.Status
	if status.ObservedGeneration == 0 {
		w.firstReport(node)
	}
	status.ObservedGeneration, status.KubeletCredentials = node.Bootc.Generation, v1alpha1.KubeletCredentialsStatus{}
	if spec.RestartPermit != nil {
		status.KubeletCredentials.HandledPermit = spec.RestartPermit.ID
	}
	degraded := meta.FindStatusCondition(status.Conditions, v1alpha1.ConditionDegraded)
	broken := degraded != nil && slices.Contains(lastingFaults, degraded.Reason)
	if !broken {
		meta.RemoveStatusCondition(&status.Conditions, v1alpha1.ConditionDegraded)
	}

	digest, activity := v1alpha1.DigestOf(spec.DesiredImage), v1alpha1.ReasonIdle
	desired := &v1alpha1.Deployment{Image: spec.DesiredImage, ImageDigest: cmp.Or(spec.PlatformDigest, digest)}
	switch {
	case spec.ReleaseRequestedAt != nil:
		activity = v1alpha1.ReasonReleased
	case broken, digest == "", status.Booted.Is(digest, spec.PlatformDigest):
	case w.valid(spec) && spec.Permit.Boot == status.Boot:
		status.Booted, status.Staged, status.Rollback = desired, nil, status.Booted
		status.Boot = v1alpha1.Boot{ID: "after-" + spec.Permit.ID}
		w.kubeletReports(node)
		w.recordReboot(node.Name, spec.Pool, spec.Permit.ID)
	default:
		status.Staged, activity = desired, v1alpha1.ReasonStaged
	}
	meta.SetStatusCondition(&status.Conditions, metav1.Condition{Type: v1alpha1.ConditionIdle, Reason: activity})
}

func (w *world) valid(spec *v1alpha1.BootcNodeSpec) bool {
	return spec.Permit != nil && spec.Permit.ID != spec.RevokedPermit && w.snapshot.Now.Before(spec.Permit.Deadline.Time)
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
		node := w.nodes[slot.Node]
		if node != nil && node.Object != nil && node.Bootc != nil && w.valid(&node.Bootc.Spec) && node.Bootc.Spec.Permit.ID == slot.ID {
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

func detachVolumes(node *plan.Node) {
	if len(node.Object.Status.VolumesAttached) > 0 {
		node.Object = node.Object.DeepCopy()
		node.Object.Status.VolumesAttached = nil
	}
}

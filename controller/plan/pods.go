package plan

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"bootlace/controller/api/v1alpha1"
	"bootlace/controller/plan/marks"
)

// PodTask asks for one node's pods to be looked at, and perhaps drained, again and again.
// The controller caches no pods, so this is all that the planner learns of them.
type PodTask struct {
	Node string
	// ID changes whenever an earlier report must not count. A report has that of its task.
	ID string
	// Queued means that the node has no slot, so there is no hurry.
	Queued bool
	// Drain is nil for a mere look.
	Drain *Drain
	// ControlPlane names other nodes, whose static pods are wanted.
	ControlPlane []string
	// Siblings asks for the siblings of static and DaemonSet pods that are not Ready.
	Siblings bool
	// Workloads are to be counted.
	Workloads []v1alpha1.Workload
}

// Drain is the rules of one drain.
type Drain struct {
	// Preview asks what the drain would meet, and for a census. It evicts nothing.
	Preview bool
	// KeepPods leaves on the node every pod that is not waited for.
	KeepPods bool
	// KeepEmptyDirs makes pods that have one block the drain.
	KeepEmptyDirs bool
	// EvictUnmanaged keeps pods with no controller from blocking it.
	EvictUnmanaged bool
	// Force deletes the pods that would block it, or be waited for.
	Force bool
	// MoveController evicts the controller's own pod, last of all.
	MoveController bool
	// KubeletDown means that nothing will confirm a pod's end.
	KubeletDown bool
	// Lingering means that pods were left at the last look.
	Lingering bool
	// WaitFor selects pods that finish by themselves.
	WaitFor    labels.Selector
	CordonedAt time.Time
	Census     marks.Census
}

// PodReport is the outcome of the latest run of a PodTask.
type PodReport struct {
	ID string
	// Problem is why pods could not be read. The rest is then empty.
	Problem string
	// Pods are those of the node that are static, of a DaemonSet, or probed; critical ones first.
	Pods  []Pod
	Drain DrainReport
	// ControlPlane has the static pods of each node that was asked for.
	ControlPlane map[string][]Pod
	// Siblings has pods of other nodes, by owner. It is nil unless it was asked for.
	Siblings map[v1alpha1.PodOwner][]Pod
	// Workloads are those of the task, with their Ready pods as they are now.
	Workloads []v1alpha1.Workload
	// Unnetworked are pods that get no network: the node's, unless another there has one, and the Workloads'.
	Unnetworked []Pod
}

// Pod is what the planner needs to know of one.
type Pod struct {
	v1alpha1.BaselinePod
	// PodName is its own name, where Name is its owner's.
	PodName, Node string
	// Trouble ends a sentence about a pod that is not Ready; empty if it is.
	Trouble string
	// Blameless means that the trouble lies outside its host, as an image that cannot be pulled does.
	Blameless bool
	// ReadyChangedAt is by its host's clock.
	ReadyChangedAt time.Time
	// Restarted means that one of its containers has ended before.
	Restarted bool
	// Probed means that it has a readiness or a startup probe.
	Probed bool
	// Ignored means that it has opted out of the health gate.
	Ignored bool
}

// String returns "pod namespace/name".
func (p *Pod) String() string { return "pod " + p.Namespace + "/" + p.PodName }

// DrainReport says what is left of a drain.
type DrainReport struct {
	// Remaining counts the pods that have yet to go.
	Remaining int
	// Busy means that the node runs workloads, whether or not the drain would move them.
	Busy bool
	// Blocked means that one of them is not on its way.
	Blocked bool
	// Detail names them, and what protects them.
	Detail string
	// Immovable names those that neither end nor may be evicted, and Awaited those that finish by themselves.
	Immovable, Awaited string
	// Protected are pods that a disruption budget frees only once a replacement runs elsewhere.
	Protected []Placement
	// Controller is the controller's own pod, if it is there.
	Controller *Placement
	Census     marks.Census
}

// Placement is where a pod may run.
type Placement struct {
	// Detail is a sentence about the pod.
	Detail       string
	Tolerations  []corev1.Toleration
	NodeSelector map[string]string
	Affinity     *corev1.Affinity
}

// ask makes this the node's task, and returns its report: nil until there is one that can be used.
func (n *node) ask(task PodTask) *PodReport {
	task.Node, task.Queued = n.Name, n.slot == nil
	n.podTask = &task
	return n.podReport(task.ID)
}

func (n *node) podReport(id string) *PodReport {
	if n.Pods == nil || n.Pods.ID != id || n.Pods.Problem != "" {
		return nil
	}
	return n.Pods
}

// unseen explains the wait for a report.
func (n *node) unseen() explanation {
	if n.Pods != nil && n.Pods.Problem != "" {
		return trouble(n.Pods.Problem)
	}
	return because("looking at its pods")
}

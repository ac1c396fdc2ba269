// Package invariants checks a cluster's history against what Bootlace promises. It
// shares no logic with the controller or the daemon, and raises no false alarm:
// API changes are replayed in etcd's order, and a time is used only as a bound.
//
// Every kind of test uses it; it is no library for others.
package invariants

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"bootlace/controller/api/v1alpha1"
	"bootlace/tests/framework/fakebootc"
)

// Kind is a way to break a promise.
type Kind string

// The kinds of violation.
const (
	TooManyCordoned    Kind = "too many nodes in slots"
	TooManyDown        Kind = "too many hosts down"
	UnpermittedReboot  Kind = "reboot without a permit"
	PermitReused       Kind = "permit reused"
	PermitBeforeDrain  Kind = "permit before the drain finished"
	PermitBeforeStage  Kind = "permit before the image was staged"
	UnapprovedImage    Kind = "unapproved image booted"
	EarlyUncordon      Kind = "uncordon before proof"
	RestartOutsideSlot Kind = "kubelet restart outside a slot"
	DisruptionBudget   Kind = "disruption budget broken"
)

// Violation is one broken promise.
type Violation struct {
	Kind   Kind
	Node   string
	Detail string
}

func (v Violation) String() string { return fmt.Sprintf("%s: %s: %s", v.Node, v.Kind, v.Detail) }

// Rules are what a test allows.
type Rules struct {
	// MaxUnavailable is how many nodes may be out at once, in all pools together. 0 means 1.
	MaxUnavailable int
	// PoolMaxUnavailable adds a limit for each pool that it names.
	PoolMaxUnavailable map[string]int
	// StrayReboots counts, by node, the reboots that the test itself causes.
	StrayReboots map[string]int
	// Excused lists, by node, the violations that the test provokes on purpose.
	Excused map[string][]Kind
	// CRDsChange says that the test upgrades the CRDs. The API server then forgets the
	// history of pools and BootcNodes, so a watcher sees only the last change of that moment.
	CRDsChange bool
}

// Change is one version of a Node, BootcNode, BootcNodePool, Pod or PodDisruptionBudget.
type Change struct {
	// Revision is the resourceVersion, which orders all changes in one etcd.
	Revision uint64
	// Seen is when the change was observed: never before it happened.
	Seen    time.Time
	Object  metav1.Object
	Deleted bool
}

// HostRecord is a host's journal, which was complete at ReadAt.
type HostRecord struct {
	Boots  []fakebootc.Boot
	ReadAt time.Time
}

// History is all that was observed. Changes may be in any order, but must be
// complete up to the newest of them, and up to the time at which Hosts were read.
type History struct {
	Changes []Change
	Hosts   map[string]HostRecord
	// Changes up to StartRevision, and boots that began before StartTime, only set the scene.
	StartRevision uint64
	StartTime     time.Time
}

// Check returns the violations in a history.
func Check(history History, rules Rules) []Violation {
	r := newReplay(rules)
	changes := slices.SortedStableFunc(slices.Values(history.Changes), func(a, b Change) int { return cmp.Compare(a.Revision, b.Revision) })
	for _, change := range changes {
		r.judging = change.Revision > history.StartRevision
		r.apply(change)
	}
	r.judging = true
	r.checkHosts(history)
	return r.violations
}

// signals are the marks that go with a cordon, for other controllers to read.
var signals = []string{corev1.LabelNodeExcludeBalancers, "cluster-autoscaler.kubernetes.io/scale-down-disabled", "karpenter.sh/do-not-disrupt"}

// Marks lists, in words, what Bootlace may have left on the Nodes. Nothing tells
// whose a bare cordon is, so it is listed unless the node is among cordonedByOthers.
func Marks(nodes []corev1.Node, cordonedByOthers ...string) []string {
	var marks []string
	for _, node := range nodes {
		for _, metadata := range []map[string]string{node.Labels, node.Annotations} {
			for _, key := range slices.Sorted(maps.Keys(metadata)) {
				if strings.HasPrefix(key, "bootc.dev/") && key != v1alpha1.HoldAnnotation || slices.Contains(signals, key) {
					marks = append(marks, node.Name+": "+key)
				}
			}
		}
		switch theirs := slices.Contains(cordonedByOthers, node.Name); {
		case node.Spec.Unschedulable && !theirs:
			marks = append(marks, node.Name+": cordoned")
		case !node.Spec.Unschedulable && theirs:
			marks = append(marks, node.Name+": someone else's cordon was lifted")
		}
	}
	return marks
}

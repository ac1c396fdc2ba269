// Package marks reads, makes and undoes Bootlace's marks on a Node. Its
// functions change only the object that they are given.
package marks

import (
	"encoding/json"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"bootlace/controller/api/v1alpha1"
)

// Slot is the content of the slot annotation: enough to rebuild a lost ledger,
// and to put the Node back as it was.
type Slot struct {
	ID        string      `json:"id"`
	Pool      string      `json:"pool"`
	Digest    string      `json:"digest"`
	GrantedAt metav1.Time `json:"grantedAt"`
	// Action is empty for an update to a staged image.
	Action v1alpha1.PermitAction `json:"action,omitempty"`
	// Rollback means that the node goes back from a rejected image.
	Rollback bool `json:"rollback,omitempty"`
	// Repair and UnhealthyBoot keep a node that has failed out of service.
	Repair        bool          `json:"repair,omitempty"`
	UnhealthyBoot v1alpha1.Boot `json:"unhealthyBoot,omitzero"`
	// Outdated means that the node has never been in service.
	Outdated bool `json:"outdated,omitempty"`
	// WasCordoned means that the cordon is someone else's, and stays.
	WasCordoned bool `json:"wasCordoned,omitempty"`
	// Added has the keys of the signals that the Node did not have before.
	Added []string `json:"added,omitempty"`
	// CordonedAt is the time of the latest cordon.
	CordonedAt metav1.Time `json:"cordonedAt,omitzero"`
	Census
}

// Sound reports whether the slot has an ID, and fits into the ledger and a permit.
func (s Slot) Sound() bool {
	return s.ID != "" && max(len(s.ID), len(s.Pool), len(s.Digest), len(s.Action), len(s.UnhealthyBoot.ID)) <= v1alpha1.MaxWord
}

// Census is what a drain must remember of the pods that it found.
type Census struct {
	// Tolerant are those that tolerate the cordon, whose replacements may return to the node.
	Tolerant []types.UID `json:"tolerant,omitempty"`
	// Workloads are their owners.
	Workloads []v1alpha1.Workload `json:"workloads,omitempty"`
}

// signals tell other controllers that a cordoned node is down on purpose: load
// balancers stop sending to it, and autoscalers do not remove it for being empty.
var signals = []struct {
	key   string
	label bool
}{
	{corev1.LabelNodeExcludeBalancers, true},
	{"cluster-autoscaler.kubernetes.io/scale-down-disabled", false},
	{"karpenter.sh/do-not-disrupt", false},
}

const signalValue = "true"

// Annotations returns those of the Node's annotations that this package reads; nil
// for none. The others can run to kilobytes.
func Annotations(node *corev1.Node) map[string]string {
	var kept metav1.ObjectMeta
	keep := func(key string) {
		if value, found := node.Annotations[key]; found {
			metav1.SetMetaDataAnnotation(&kept, key, value)
		}
	}
	keep(v1alpha1.SlotAnnotation)
	keep(v1alpha1.HoldAnnotation)
	keep(v1alpha1.CanaryAnnotation)
	keep(v1alpha1.RebootAnnotation)
	keep(v1alpha1.RebootedAnnotation)
	for _, key := range bylines {
		keep(key)
	}
	keep(machineConfigAnnotation)
	for _, signal := range signals {
		keep(signal.key)
	}
	return kept.Annotations
}

// SlotOf returns the slot under which a Node is marked.
func SlotOf(node metav1.Object) (Slot, bool) {
	text, marked := node.GetAnnotations()[v1alpha1.SlotAnnotation]
	if !marked {
		return Slot{}, false
	}
	var slot Slot
	if err := json.Unmarshal([]byte(text), &slot); err != nil || !slot.Sound() {
		// Whose cordon it is can no longer be told, so it is left standing.
		return Slot{ID: "unreadable", WasCordoned: true}, true
	}
	return slot, true
}

// Cordon marks the Node with the slot and the signals, and makes it unschedulable.
func Cordon(node *corev1.Node, slot Slot) {
	Unprotect(node)
	slot.WasCordoned = node.Spec.Unschedulable
	if earlier, marked := SlotOf(node); marked {
		slot.WasCordoned, slot.Added, slot.Census = slot.WasCordoned && earlier.WasCordoned, earlier.Added, earlier.Census
	}
	for _, signal := range signals {
		values, set := node.Annotations, metav1.SetMetaDataAnnotation
		if signal.label {
			values, set = node.Labels, metav1.SetMetaDataLabel
		}
		if _, present := values[signal.key]; !present {
			set(&node.ObjectMeta, signal.key, signalValue)
			slot.Added = append(slot.Added, signal.key)
		}
	}
	annotate(node, slot)
	node.Spec.Unschedulable = true
}

// Mark marks the Node with a slot that needs no cordon.
func Mark(node *corev1.Node, slot Slot) {
	slot.WasCordoned = true // Any cordon that it has, now or later, is not ours.
	if earlier, marked := SlotOf(node); marked {
		slot.WasCordoned, slot.Added = earlier.WasCordoned, earlier.Added
	}
	annotate(node, slot)
}

func annotate(node *corev1.Node, slot Slot) {
	text, _ := json.Marshal(slot) // Strings, numbers and times always encode.
	metav1.SetMetaDataAnnotation(&node.ObjectMeta, v1alpha1.SlotAnnotation, string(text))
}

// Uncordon undoes Cordon and Mark.
func Uncordon(node *corev1.Node) {
	slot, marked := SlotOf(node)
	if marked && !slot.WasCordoned {
		node.Spec.Unschedulable = false
	}
	for _, signal := range signals {
		values := node.Annotations
		if signal.label {
			values = node.Labels
		}
		// With another value, someone has made it their own since.
		if slices.Contains(slot.Added, signal.key) && values[signal.key] == signalValue {
			delete(values, signal.key)
		}
	}
	delete(node.Annotations, v1alpha1.SlotAnnotation)
}

// Managed reports whether the Node has the label that schedules the daemon.
func Managed(node *corev1.Node) bool { return node.Labels[v1alpha1.ManagedLabel] == "true" }

// Manage adds that label.
func Manage(node *corev1.Node) {
	metav1.SetMetaDataLabel(&node.ObjectMeta, v1alpha1.ManagedLabel, "true")
}

// Unmanage removes it, and all that is left of holds and requests that are over.
func Unmanage(node *corev1.Node) {
	delete(node.Labels, v1alpha1.ManagedLabel)
	forgetSteering(node)
}

const machineConfigAnnotation = "machineconfiguration.openshift.io/currentConfig"

// MachineConfigured reports whether OpenShift's machine-config-operator owns the Node's image and files.
func MachineConfigured(node *corev1.Node) bool {
	return node.Annotations[machineConfigAnnotation] != ""
}

package marks

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"bootlace/controller/api/v1alpha1"
)

// This file reads what administrators put on a Node, and answers it.

var bylines = []string{v1alpha1.VerbHold.BylineAnnotation(), v1alpha1.VerbUnhold.BylineAnnotation(), v1alpha1.VerbReboot.BylineAnnotation()}

// HoldOf returns the Node's hold, and whether that is in force.
func HoldOf(node *corev1.Node, now time.Time) (hold v1alpha1.Hold, held bool) {
	value, set := node.Annotations[v1alpha1.HoldAnnotation]
	if !set || value == "false" {
		return hold, false
	}
	hold = v1alpha1.ParseHold(value)
	return hold, hold.Until.IsZero() || now.Before(hold.Until)
}

// Held reports whether the administrator keeps rollouts away from the Node.
func Held(node *corev1.Node, now time.Time) bool {
	_, held := HoldOf(node, now)
	return held
}

// Request returns the request for a reboot that the Node has yet to have; zero if there is none.
func Request(node *corev1.Node) v1alpha1.RebootRequest {
	if value := node.Annotations[v1alpha1.RebootAnnotation]; value != "" {
		if request := v1alpha1.ParseRebootRequest(value); request.ID != node.Annotations[v1alpha1.RebootedAnnotation] {
			return request
		}
	}
	return v1alpha1.RebootRequest{}
}

// Answer notes that the Node's request has had its reboot. The request stays, or whatever has set it might do so again.
func Answer(node *corev1.Node) {
	metav1.SetMetaDataAnnotation(&node.ObjectMeta, v1alpha1.RebootedAnnotation, Request(node).ID)
}

// forgetSteering removes a request together with its answer, so that no later pool takes it for new.
func forgetSteering(node *corev1.Node) {
	if Request(node).ID == "" {
		delete(node.Annotations, v1alpha1.RebootAnnotation)
		delete(node.Annotations, v1alpha1.VerbReboot.BylineAnnotation())
	}
	if _, set := node.Annotations[v1alpha1.HoldAnnotation]; !set {
		delete(node.Annotations, v1alpha1.VerbHold.BylineAnnotation())
	}
	delete(node.Annotations, v1alpha1.VerbUnhold.BylineAnnotation())
	delete(node.Annotations, v1alpha1.RebootedAnnotation)
}

func isOutdated(taint corev1.Taint) bool { return taint.Key == v1alpha1.OutdatedTaint }

// Outdated reports whether the Node is kept from service until it is current.
func Outdated(node *corev1.Node) bool { return slices.ContainsFunc(node.Spec.Taints, isOutdated) }

// Admit lets such a Node into service.
func Admit(node *corev1.Node) { node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, isOutdated) }

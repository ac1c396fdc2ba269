package marks

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"bootlace/controller/api/v1alpha1"
)

// Protected reports whether Protect has marked the Node.
func Protected(node *corev1.Node) bool {
	_, marked := node.Annotations[v1alpha1.CanaryAnnotation]
	return marked
}

// Protect keeps autoscalers from a soaking canary, which its drain has left empty.
func Protect(node *corev1.Node) {
	var added []string
	for _, signal := range signals {
		if _, present := node.Annotations[signal.key]; !present && !signal.label {
			metav1.SetMetaDataAnnotation(&node.ObjectMeta, signal.key, signalValue)
			added = append(added, signal.key)
		}
	}
	metav1.SetMetaDataAnnotation(&node.ObjectMeta, v1alpha1.CanaryAnnotation, strings.Join(added, ","))
}

// Unprotect undoes Protect.
func Unprotect(node *corev1.Node) {
	added := strings.Split(node.Annotations[v1alpha1.CanaryAnnotation], ",")
	for _, signal := range signals {
		if slices.Contains(added, signal.key) && node.Annotations[signal.key] == signalValue {
			delete(node.Annotations, signal.key)
		}
	}
	delete(node.Annotations, v1alpha1.CanaryAnnotation)
}

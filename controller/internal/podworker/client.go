package podworker

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/client-go/kubernetes"
)

// fromCache lets the API server answer without asking etcd.
const fromCache = "0"

// client is the API server as a pods.Reader and a pods.Evictor.
type client struct{ api kubernetes.Interface }

func (c client) OnNode(ctx context.Context, node string, current bool) ([]corev1.Pod, error) {
	options := metav1.ListOptions{FieldSelector: fields.OneTermEqualSelector("spec.nodeName", node).String()}
	if !current {
		options.ResourceVersion = fromCache
	}
	return c.list(ctx, metav1.NamespaceAll, options)
}

// Matching asks for a current list, since the cache would ignore the limit.
func (c client) Matching(ctx context.Context, namespace, selector string, limit int) ([]corev1.Pod, error) {
	return c.list(ctx, namespace, metav1.ListOptions{LabelSelector: selector, Limit: int64(limit)})
}

func (c client) list(ctx context.Context, namespace string, options metav1.ListOptions) ([]corev1.Pod, error) {
	list, err := c.api.CoreV1().Pods(namespace).List(ctx, options)
	if err != nil {
		return nil, err
	}
	return list.Items, nil
}

func (c client) Budgets(ctx context.Context, namespace string) ([]policyv1.PodDisruptionBudget, error) {
	list, err := c.api.PolicyV1().PodDisruptionBudgets(namespace).List(ctx, metav1.ListOptions{ResourceVersion: fromCache})
	if err != nil {
		return nil, err
	}
	return list.Items, nil
}

// Evict does not use the typed client, which would sleep through a refusal's Retry-After, ten times over.
func (c client) Evict(ctx context.Context, pod *corev1.Pod) error {
	eviction := &policyv1.Eviction{ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name}, DeleteOptions: onlyThis(pod)}
	return c.api.CoreV1().RESTClient().Post().
		Namespace(pod.Namespace).Resource("pods").Name(pod.Name).SubResource("eviction").
		MaxRetries(0).Body(eviction).Do(ctx).Error()
}

func (c client) Delete(ctx context.Context, pod *corev1.Pod) error {
	return c.api.CoreV1().Pods(pod.Namespace).Delete(ctx, pod.Name, *onlyThis(pod))
}

// onlyThis spares a StatefulSet's next pod, which has the same name and may be on another node.
func onlyThis(pod *corev1.Pod) *metav1.DeleteOptions {
	return metav1.NewPreconditionDeleteOptions(string(pod.UID))
}

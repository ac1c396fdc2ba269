package drain

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/client-go/kubernetes"

	"bootlace/controller/plan"
)

// pass is one look at a node's pods. It asks each to leave, and waits for none.
type pass struct {
	client       kubernetes.Interface
	ownNamespace string
	// budgets has those of each namespace in which an eviction was refused.
	budgets map[string][]policyv1.PodDisruptionBudget
}

func (p *pass) run(ctx context.Context, drain plan.Drain) plan.DrainReport {
	onNode := fields.OneTermEqualSelector("spec.nodeName", drain.Node).String()
	pods, err := p.client.CoreV1().Pods(metav1.NamespaceAll).List(ctx, metav1.ListOptions{FieldSelector: onNode})
	if err != nil {
		return plan.DrainReport{SlotID: drain.SlotID, Blocked: true, Detail: "its pods cannot be listed: " + err.Error()}
	}
	return visit(drain, p.ownNamespace, pods.Items, func(pod *corev1.Pod) remainder {
		if outcome := p.evict(ctx, pod); !outcome.blocking || !drain.Force {
			return outcome
		}
		return p.delete(ctx, pod)
	})
}

func (p *pass) evict(ctx context.Context, pod *corev1.Pod) remainder {
	eviction := &policyv1.Eviction{
		ObjectMeta:    metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name},
		DeleteOptions: onlyThis(pod),
	}
	// The typed client would sleep through a refusal's Retry-After, ten times over.
	err := p.client.CoreV1().RESTClient().Post().
		Namespace(pod.Namespace).Resource("pods").Name(pod.Name).SubResource("eviction").
		MaxRetries(0).Body(eviction).Do(ctx).Error()
	switch {
	case accepted(err), apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause):
		return ending(pod)
	case apierrors.IsTooManyRequests(err), apierrors.IsInternalError(err):
		if why := protection(pod, p.budgetsIn(ctx, pod.Namespace)); why != "" {
			return blocking(pod, why)
		}
	}
	return blocking(pod, "cannot be evicted: "+err.Error())
}

// delete bypasses the pod's budgets, but still gives it its grace period.
func (p *pass) delete(ctx context.Context, pod *corev1.Pod) remainder {
	if err := p.client.CoreV1().Pods(pod.Namespace).Delete(ctx, pod.Name, *onlyThis(pod)); !accepted(err) {
		return blocking(pod, "cannot be deleted: "+err.Error())
	}
	return ending(pod)
}

// accepted is also true if the pod has gone, or another has its name.
func accepted(err error) bool {
	return err == nil || apierrors.IsNotFound(err) || apierrors.IsConflict(err)
}

// onlyThis spares a StatefulSet's next pod, which has the same name and may be on another node.
func onlyThis(pod *corev1.Pod) *metav1.DeleteOptions {
	return metav1.NewPreconditionDeleteOptions(string(pod.UID))
}

// budgetsIn returns nothing on an error, and the eviction's own is then reported.
func (p *pass) budgetsIn(ctx context.Context, namespace string) []policyv1.PodDisruptionBudget {
	if _, listed := p.budgets[namespace]; !listed {
		if list, err := p.client.PolicyV1().PodDisruptionBudgets(namespace).List(ctx, metav1.ListOptions{}); err == nil {
			p.budgets[namespace] = list.Items
		}
	}
	return p.budgets[namespace]
}

package inspect

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"bootlace/controller/plan"
	"bootlace/controller/pods"
)

// maxLooks and maxRounds bound the requests and the passes that one status of a large rollout takes.
const maxLooks, maxRounds = 100, 10

// LookAtPods adds to the snapshot what the controller would see of the pods that it watches: those of
// one pool, or with "" of all. What one look finds may put another node next in line, so it takes rounds.
func (c *Cluster) LookAtPods(ctx context.Context, api client.Reader, pool string) {
	if c.Controller == nil {
		return
	}
	reader := &podReader{api: api}
	runner := pods.Runner{Reader: reader, Namespace: c.Controller.Options.Namespace}
	for round, looks := 0, 0; round < maxRounds; round++ {
		_, tasks := plan.Preview(c.Snapshot)
		before := looks
		for _, task := range tasks {
			node := c.Snapshot.Node(task.Node)
			if looks == maxLooks || node.Pods != nil || node.Bootc == nil || pool != "" && node.Bootc.Spec.Pool != pool {
				continue
			}
			report := runner.Run(ctx, task, c.Snapshot.Now)
			if !c.note(SourceDrains, reader.err) {
				return
			}
			node.Pods, looks = report, looks+1
		}
		if looks == before {
			return
		}
	}
}

// podReader keeps its last error, which is the user's lack of access and not the controller's.
type podReader struct {
	api client.Reader
	err error
}

func (r *podReader) OnNode(ctx context.Context, node string, _ bool) ([]corev1.Pod, error) {
	var list corev1.PodList
	r.err = r.api.List(ctx, &list, client.MatchingFields{"spec.nodeName": node})
	return list.Items, r.err
}

func (r *podReader) Matching(ctx context.Context, namespace, selector string, limit int) ([]corev1.Pod, error) {
	var list corev1.PodList
	r.err = r.api.List(ctx, &list, &client.ListOptions{Namespace: namespace, Limit: int64(limit), Raw: &metav1.ListOptions{LabelSelector: selector}})
	return list.Items, r.err
}

func (r *podReader) Budgets(ctx context.Context, namespace string) ([]policyv1.PodDisruptionBudget, error) {
	var list policyv1.PodDisruptionBudgetList
	r.err = r.api.List(ctx, &list, client.InNamespace(namespace))
	return list.Items, r.err
}

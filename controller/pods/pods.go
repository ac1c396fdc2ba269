// Package pods carries out the planner's pod tasks: it looks at a node's pods, and drains
// them. A run is short and keeps nothing, so any process can repeat it at any time.
package pods

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"

	"bootlace/controller/plan"
)

// Reader reads pods and their disruption budgets.
type Reader interface {
	// OnNode may answer from a cache that lags, unless the list must be current.
	OnNode(ctx context.Context, node string, current bool) ([]corev1.Pod, error)
	// Matching returns at most limit pods.
	Matching(ctx context.Context, namespace, selector string, limit int) ([]corev1.Pod, error)
	Budgets(ctx context.Context, namespace string) ([]policyv1.PodDisruptionBudget, error)
}

// Evictor ends one pod, and no later one of its name. It returns the API server's error.
type Evictor interface {
	Evict(ctx context.Context, pod *corev1.Pod) error
	// Delete goes round the pod's budgets, but still gives it its grace period.
	Delete(ctx context.Context, pod *corev1.Pod) error
}

// Runner runs tasks. Without an Evictor, it says what a drain would meet.
type Runner struct {
	Reader  Reader
	Evictor Evictor
	// Namespace is the controller's.
	Namespace string
}

// run is one run of a task.
type run struct {
	Runner
	task plan.PodTask
	now  time.Time
	// budgets are those that have been read, by namespace.
	budgets map[string][]policyv1.PodDisruptionBudget
	report  plan.PodReport
}

// Run runs the task once, and waits for no pod.
func (r Runner) Run(ctx context.Context, task plan.PodTask, now time.Time) *plan.PodReport {
	if task.Drain != nil && task.Drain.Preview {
		r.Evictor = nil
	}
	this := run{Runner: r, task: task, now: now, budgets: map[string][]policyv1.PodDisruptionBudget{}, report: plan.PodReport{ID: task.ID}}
	if err := this.do(ctx); err != nil {
		return &plan.PodReport{ID: task.ID, Problem: "its pods cannot be listed: " + err.Error()}
	}
	return &this.report
}

func (r *run) do(ctx context.Context) error {
	pods, err := r.look(ctx)
	if err != nil {
		return err
	}
	r.report.Pods = describeAll(pods)
	for _, step := range []func(context.Context, []corev1.Pod) error{r.drain, r.readControlPlane, r.readSiblings, r.countWorkloads} {
		if err := step(ctx, pods); err != nil {
			return err
		}
	}
	return nil
}

// look asks for a current list only to evict a pod, or to end a drain. Elsewhere an old view merely
// delays a step, and with an old etcd a current list of one node's pods reads those of all.
func (r *run) look(ctx context.Context) ([]corev1.Pod, error) {
	drains := r.task.Drain != nil && !r.task.Drain.Preview
	if !drains || r.task.Drain.Lingering {
		if pods, err := r.Reader.OnNode(ctx, r.task.Node, false); err != nil || !drains || r.onlyWaits(pods) {
			return pods, err
		}
	}
	return r.Reader.OnNode(ctx, r.task.Node, true)
}

// onlyWaits reports whether some of the pods have yet to go, and none is to be evicted.
func (r *run) onlyWaits(pods []corev1.Pod) (waits bool) {
	for i := range pods {
		treatment, _ := r.treat(&pods[i])
		if treatment == evict {
			return false
		}
		waits = waits || treatment != leave
	}
	return waits
}

package pods

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	schedulinghelpers "k8s.io/component-helpers/scheduling/corev1"

	"bootlace/controller/plan"
)

// maxNamedPods keeps a report short enough for a condition's message.
const maxNamedPods = 3

// The priorities of system-cluster-critical and system-node-critical.
const (
	clusterCritical = 2_000_000_000
	nodeCritical    = clusterCritical + 1000
)

// remainder is a pod that is still on the node.
type remainder struct {
	pod       *corev1.Pod
	treatment treatment
	// why ends a sentence about the pod. It is empty for one whose turn has not come.
	why string
	// refused means that it may not be evicted now.
	refused bool
}

func (r remainder) blocks() bool { return r.refused || r.treatment == spare || r.treatment == stuck }

func (r *run) drain(ctx context.Context, pods []corev1.Pod) error {
	if r.task.Drain == nil {
		return nil
	}
	var remaining []remainder
	for i := range pods {
		pod := &pods[i]
		if treatment, why := r.treat(pod); treatment != leave {
			remaining = append(remaining, remainder{pod: pod, treatment: treatment, why: why})
		}
		r.report.Drain.Busy = r.report.Drain.Busy || !boundToNode(pod) && !finished(pod) && !r.isController(pod)
		if r.isController(pod) && pod.DeletionTimestamp == nil && !finished(pod) && !r.cameBack(pod) && !r.task.Drain.KeepPods {
			r.report.Drain.Controller = &plan.Placement{Tolerations: pod.Spec.Tolerations, NodeSelector: pod.Spec.NodeSelector, Affinity: pod.Spec.Affinity}
		}
	}
	slices.SortFunc(remaining, func(a, b remainder) int { return cmp.Compare(nameOf(a.pod), nameOf(b.pod)) })
	if r.Evictor != nil {
		r.evictNextWave(ctx, remaining)
	} else if err := r.predict(ctx, remaining); err != nil {
		return err
	}
	r.summarize(remaining)
	if r.task.Drain.Preview && r.report.Drain.Immovable == "" {
		return r.takeCensus(ctx, pods)
	}
	return nil
}

// wave orders a drain. A pod that finishes by itself may need any other, ordinary pods
// may need critical ones to shut down, and the controller must see the drain through.
func (r *run) wave(pod remainder) int {
	switch priority := schedulinghelpers.PodPriority(pod.pod); {
	case pod.treatment == await && !r.task.Drain.Force:
		return 0
	case r.isController(pod.pod):
		return 4
	case priority >= nodeCritical:
		return 3
	case priority >= clusterCritical:
		return 2
	default:
		return 1
	}
}

func (r *run) evictNextWave(ctx context.Context, remaining []remainder) {
	if len(remaining) == 0 {
		return
	}
	next := r.wave(slices.MinFunc(remaining, func(a, b remainder) int { return r.wave(a) - r.wave(b) }))
	for i := range remaining {
		if pod := &remaining[i]; pod.treatment == evict && r.wave(*pod) == next {
			refusal := r.evict(ctx, pod.pod)
			if refusal != "" && r.task.Drain.Force {
				refusal = r.delete(ctx, pod.pod)
			}
			pod.why, pod.refused = cmp.Or(refusal, "is shutting down"), refusal != ""
		}
	}
}

// evict returns why the pod may not go; empty if it is going.
func (r *run) evict(ctx context.Context, pod *corev1.Pod) string {
	err := r.Evictor.Evict(ctx, pod)
	switch {
	case gone(err), apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause):
		return ""
	case apierrors.IsTooManyRequests(err), apierrors.IsInternalError(err):
		// If the budgets cannot be read, the eviction's own error says enough.
		if budgets, _ := r.covering(ctx, pod); len(budgets) > 0 {
			return protection(budgets)
		}
	}
	return "cannot be evicted: " + err.Error()
}

func (r *run) delete(ctx context.Context, pod *corev1.Pod) string {
	if err := r.Evictor.Delete(ctx, pod); !gone(err) {
		return "cannot be deleted: " + err.Error()
	}
	return ""
}

func gone(err error) bool {
	return err == nil || apierrors.IsNotFound(err) || apierrors.IsConflict(err)
}

// summarize names pods that are on their way only when nothing blocks, so that the cause stands out.
func (r *run) summarize(remaining []remainder) {
	report := &r.report.Drain
	report.Remaining, report.Blocked = len(remaining), slices.ContainsFunc(remaining, remainder.blocks)
	report.Detail = name(remaining, func(pod remainder) bool { return pod.why != "" && pod.blocks() == report.Blocked })
	report.Immovable = name(remaining, func(pod remainder) bool { return pod.treatment == spare || pod.treatment == stuck })
	report.Awaited = name(remaining, func(pod remainder) bool { return pod.treatment == await })
}

// name has a clause for each of the first few pods that match.
func name(pods []remainder, matches func(remainder) bool) string {
	var clauses []string
	for _, pod := range pods {
		if matches(pod) {
			clauses = append(clauses, "pod "+nameOf(pod.pod)+" "+pod.why)
		}
	}
	if more := len(clauses) - maxNamedPods; more > 0 {
		clauses = append(clauses[:maxNamedPods], fmt.Sprintf("and %d more", more))
	}
	return strings.Join(clauses, ", ")
}

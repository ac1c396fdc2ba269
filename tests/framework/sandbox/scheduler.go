package sandbox

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"bootlace/tests/framework/fixtures"
)

// schedule simulates the scheduler: a waiting pod goes to the emptiest Node that it fits.
func (c *Cluster) schedule(ctx context.Context) error {
	load := map[string]int{}
	pods := c.view.pods()
	for _, pod := range pods {
		load[pod.Spec.NodeName]++
	}
	var errs []error
	for _, pod := range pods {
		if pod.Spec.NodeName != "" {
			continue
		}
		pod = pod.DeepCopy()
		candidates := slices.DeleteFunc(c.view.nodes(), func(node *corev1.Node) bool { return !fits(&pod.Spec, node) })
		if len(candidates) > 0 {
			node := slices.MinFunc(candidates, func(a, b *corev1.Node) int { return load[a.Name] - load[b.Name] })
			load[node.Name]++
			binding := &corev1.Binding{Target: corev1.ObjectReference{Kind: "Node", Name: node.Name}}
			binding.Name = pod.Name
			errs = append(errs, c.Client.SubResource("binding").Create(ctx, pod, binding))
		} else if len(pod.Status.Conditions) == 0 {
			pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Reason: corev1.PodReasonUnschedulable}}
			errs = append(errs, c.Client.Status().Update(ctx, pod))
		}
	}
	return errors.Join(errs...)
}

// fits reports whether a new pod may go to the node.
func fits(pod *corev1.PodSpec, node *corev1.Node) bool {
	return selects(pod, node) && !slices.ContainsFunc(taintsOf(node), func(taint corev1.Taint) bool {
		return taint.Effect != corev1.TaintEffectPreferNoSchedule && tolerationOf(pod, taint) == nil
	})
}

func selects(pod *corev1.PodSpec, node *corev1.Node) bool {
	return labels.ValidatedSetSelector(pod.NodeSelector).Matches(labels.Set(node.Labels))
}

// taintsOf adds to a Node's taints those that the node controller would write for a cordon and for Ready.
func taintsOf(node *corev1.Node) []corev1.Taint {
	taints := slices.Clone(node.Spec.Taints)
	if node.Spec.Unschedulable {
		taints = append(taints, corev1.Taint{Key: corev1.TaintNodeUnschedulable, Effect: corev1.TaintEffectNoSchedule})
	}
	if !fixtures.IsReady(node) {
		key := corev1.TaintNodeNotReady
		if conditions := node.Status.Conditions; len(conditions) > 0 && conditions[0].Status == corev1.ConditionUnknown {
			key = corev1.TaintNodeUnreachable
		}
		taints = append(taints, corev1.Taint{Key: key, Effect: corev1.TaintEffectNoSchedule}, corev1.Taint{Key: key, Effect: corev1.TaintEffectNoExecute})
	}
	return taints
}

// tolerationOf returns the first of the pod's tolerations that matches the taint, or nil.
func tolerationOf(pod *corev1.PodSpec, taint corev1.Taint) *corev1.Toleration {
	for _, toleration := range pod.Tolerations {
		if toleration.ToleratesTaint(logr.Discard(), &taint, false) {
			return &toleration
		}
	}
	return nil
}

// taintEvictor simulates the controller that deletes pods for NoExecute taints.
type taintEvictor struct {
	cluster *Cluster
	// since has, by pod and taint, when the two were first seen together.
	since map[string]time.Time
}

func (e *taintEvictor) sync(ctx context.Context) error {
	var errs []error
	since := map[string]time.Time{}
	for _, pod := range e.cluster.view.pods() {
		node := e.cluster.view.node(pod.Spec.NodeName)
		if node == nil || pod.DeletionTimestamp != nil {
			continue
		}
		for _, taint := range taintsOf(node) {
			key := string(pod.UID) + taint.ToString()
			since[key] = cmp.Or(e.since[key], time.Now())
			seconds := cmp.Or(tolerationOf(&pod.Spec, taint), &corev1.Toleration{TolerationSeconds: new(int64)}).TolerationSeconds
			if taint.Effect == corev1.TaintEffectNoExecute && seconds != nil && time.Since(since[key]).Seconds() >= float64(*seconds) {
				errs = append(errs, e.cluster.deletePod(ctx, pod))
			}
		}
	}
	e.since = since
	return errors.Join(errs...)
}

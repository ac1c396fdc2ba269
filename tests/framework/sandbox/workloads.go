package sandbox

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"bootlace/controller/api/v1alpha1"
)

// wantedPods is a number of pods that a Deployment, DaemonSet or Job should have.
type wantedPods struct {
	owner    metav1.Object
	kind     schema.GroupVersionKind
	template *corev1.PodTemplateSpec
	// node is set for a DaemonSet's pod.
	node     string
	replicas int
	// keepOnly is for a node whose taints let a pod stay, but no new one come.
	keepOnly bool
}

// podSet identifies the pods of one wantedPods.
type podSet struct {
	owner    types.UID
	revision string
	node     string
}

func (w wantedPods) set() podSet {
	return podSet{owner: w.owner.GetUID(), revision: revisionOf(w.template), node: w.node}
}

func revisionOf(template *corev1.PodTemplateSpec) string {
	encoded, _ := template.Marshal() // The generated encoder sorts maps, and cannot fail.
	sum := sha256.Sum256(encoded)
	return fmt.Sprintf("%x", sum[:5])
}

// setOf returns the set of a pod that the sandbox made.
func setOf(pod *corev1.Pod) (podSet, bool) {
	owner := metav1.GetControllerOf(pod)
	if owner == nil {
		return podSet{}, false
	}
	set := podSet{owner: owner.UID, revision: pod.Labels[appsv1.ControllerRevisionHashLabelKey]}
	if owner.Kind == "DaemonSet" {
		set.node = pod.Spec.NodeName
	}
	return set, set.revision != ""
}

// syncWorkloads simulates the Deployment and DaemonSet controllers, and collects the
// pods of Nodes and Jobs that are gone. Deployments own their pods directly, and replace
// outdated ones all at once.
func (c *Cluster) syncWorkloads(ctx context.Context) error {
	var errs []error
	existing := map[podSet][]*corev1.Pod{}
	for _, pod := range c.view.pods() {
		if pod.Spec.NodeName != "" && c.view.node(pod.Spec.NodeName) == nil && c.nodeIsGone(ctx, pod.Spec.NodeName) {
			errs = append(errs, c.deletePod(ctx, pod, client.GracePeriodSeconds(0)))
		} else if set, ours := setOf(pod); ours && pod.DeletionTimestamp == nil {
			existing[set] = append(existing[set], pod)
		}
	}
	for _, job := range c.view.jobs() {
		delete(existing, jobPods(job).set())
	}
	for _, wanted := range c.wantedPods() {
		set := wanted.set()
		kept := min(len(existing[set]), wanted.replicas)
		existing[set] = existing[set][kept:]
		for i := kept; i < wanted.replicas && !wanted.keepOnly; i++ {
			errs = append(errs, c.createPod(ctx, wanted.newPod()))
		}
	}
	for _, surplus := range existing {
		for _, pod := range surplus {
			errs = append(errs, c.deletePod(ctx, pod))
		}
	}
	return errors.Join(append(errs, c.reportDaemonSets(ctx))...)
}

// daemonSetTolerations are those of the DaemonSet controller's own whose taints the sandbox has.
var daemonSetTolerations = []corev1.Toleration{
	{Key: corev1.TaintNodeNotReady, Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoExecute},
	{Key: corev1.TaintNodeUnreachable, Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoExecute},
	{Key: corev1.TaintNodeUnschedulable, Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoSchedule},
}

func (c *Cluster) wantedPods() []wantedPods {
	var wanted []wantedPods
	for _, deployment := range c.view.deployments() {
		if !isComponent(deployment.Spec.Template.Labels, v1alpha1.ComponentController) {
			wanted = append(wanted, wantedPods{owner: deployment, kind: appsv1.SchemeGroupVersion.WithKind("Deployment"), template: &deployment.Spec.Template, replicas: int(*deployment.Spec.Replicas)})
		}
	}
	for _, daemonSet := range c.view.daemonSets() {
		template := daemonSet.Spec.Template
		template.Spec.Tolerations = slices.Concat(template.Spec.Tolerations, daemonSetTolerations)
		for _, node := range c.view.nodes() {
			if selects(&template.Spec, node) {
				wanted = append(wanted, wantedPods{
					owner: daemonSet, kind: appsv1.SchemeGroupVersion.WithKind("DaemonSet"), template: &template,
					node: node.Name, replicas: 1, keepOnly: !fits(&template.Spec, node),
				})
			}
		}
	}
	return wanted
}

func (c *Cluster) nodeIsGone(ctx context.Context, name string) bool {
	err := c.Client.Get(ctx, client.ObjectKey{Name: name}, &corev1.Node{})
	return err != nil && client.IgnoreNotFound(err) == nil
}

func (w wantedPods) newPod() *corev1.Pod {
	template := w.template.DeepCopy()
	pod := &corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}
	pod.Namespace, pod.GenerateName = w.owner.GetNamespace(), w.owner.GetName()+"-"
	pod.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(w.owner, w.kind)}
	metav1.SetMetaDataLabel(&pod.ObjectMeta, appsv1.ControllerRevisionHashLabelKey, w.set().revision)
	pod.Spec.NodeName = cmp.Or(w.node, pod.Spec.NodeName)
	return pod
}

func (c *Cluster) createPod(ctx context.Context, pod *corev1.Pod) error {
	if err := c.Client.Create(ctx, pod); err != nil {
		return fmt.Errorf("creating pod %s: %w", cmp.Or(pod.Name, pod.GenerateName), err)
	}
	return c.view.awaitPodWrite(ctx, pod)
}

func (c *Cluster) deletePod(ctx context.Context, pod *corev1.Pod, options ...client.DeleteOption) error {
	return client.IgnoreNotFound(c.Client.Delete(ctx, pod.DeepCopy(), options...))
}

func isComponent(podLabels map[string]string, component string) bool {
	return podLabels[v1alpha1.ComponentLabel] == component
}

package sandbox

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"bootlace/controller/api/v1alpha1"
	"bootlace/tests/framework/fixtures"
)

// wantedPods is a number of pods that a Deployment or DaemonSet should have.
type wantedPods struct {
	owner    metav1.Object
	kind     string
	template *corev1.PodTemplateSpec
	// node is set for a DaemonSet's pod.
	node     string
	replicas int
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

// setOf returns the set of a pod that syncWorkloads made.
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

// syncWorkloads plays the Deployment and DaemonSet controllers, and collects the
// pods of Nodes that are gone. Deployments own their pods directly, and replace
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
	for _, wanted := range c.wantedPods() {
		set := wanted.set()
		kept := min(len(existing[set]), wanted.replicas)
		existing[set] = existing[set][kept:]
		for range wanted.replicas - kept {
			errs = append(errs, c.createPod(ctx, wanted))
		}
	}
	for _, surplus := range existing {
		for _, pod := range surplus {
			errs = append(errs, c.deletePod(ctx, pod))
		}
	}
	return errors.Join(errs...)
}

func (c *Cluster) wantedPods() []wantedPods {
	var wanted []wantedPods
	for _, deployment := range c.view.deployments() {
		if !isComponent(deployment.Spec.Template.Labels, v1alpha1.ComponentController) {
			wanted = append(wanted, wantedPods{owner: deployment, kind: "Deployment", template: &deployment.Spec.Template, replicas: int(*deployment.Spec.Replicas)})
		}
	}
	for _, daemonSet := range c.view.daemonSets() {
		for _, node := range c.view.nodes() {
			if fits(&daemonSet.Spec.Template.Spec, node) {
				wanted = append(wanted, wantedPods{owner: daemonSet, kind: "DaemonSet", template: &daemonSet.Spec.Template, node: node.Name, replicas: 1})
			}
		}
	}
	return wanted
}

func (c *Cluster) nodeIsGone(ctx context.Context, name string) bool {
	err := c.Client.Get(ctx, client.ObjectKey{Name: name}, &corev1.Node{})
	return err != nil && client.IgnoreNotFound(err) == nil
}

func (c *Cluster) createPod(ctx context.Context, wanted wantedPods) error {
	template := wanted.template.DeepCopy()
	pod := &corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}
	pod.Namespace, pod.GenerateName = wanted.owner.GetNamespace(), wanted.owner.GetName()+"-"
	pod.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(wanted.owner, appsv1.SchemeGroupVersion.WithKind(wanted.kind))}
	metav1.SetMetaDataLabel(&pod.ObjectMeta, appsv1.ControllerRevisionHashLabelKey, wanted.set().revision)
	pod.Spec.NodeName = wanted.node
	if err := c.Client.Create(ctx, pod); err != nil {
		return fmt.Errorf("creating a pod of %s: %w", wanted.owner.GetName(), err)
	}
	return c.view.awaitPodWrite(ctx, pod)
}

func (c *Cluster) deletePod(ctx context.Context, pod *corev1.Pod, options ...client.DeleteOption) error {
	return client.IgnoreNotFound(c.Client.Delete(ctx, pod.DeepCopy(), options...))
}

// schedule plays the scheduler: a waiting pod goes to the emptiest Node that its
// nodeSelector allows and that is in service.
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
		candidates := slices.DeleteFunc(c.view.nodes(), func(node *corev1.Node) bool {
			return node.Spec.Unschedulable || !fixtures.IsReady(node) || !fits(&pod.Spec, node)
		})
		if len(candidates) == 0 {
			continue
		}
		node := slices.MinFunc(candidates, func(a, b *corev1.Node) int { return load[a.Name] - load[b.Name] })
		load[node.Name]++
		binding := &corev1.Binding{Target: corev1.ObjectReference{Kind: "Node", Name: node.Name}}
		binding.Name = pod.Name
		errs = append(errs, c.Client.SubResource("binding").Create(ctx, pod.DeepCopy(), binding))
	}
	return errors.Join(errs...)
}

func fits(pod *corev1.PodSpec, node *corev1.Node) bool {
	return labels.ValidatedSetSelector(pod.NodeSelector).Matches(labels.Set(node.Labels))
}

func isComponent(podLabels map[string]string, component string) bool {
	return podLabels[v1alpha1.ComponentLabel] == component
}

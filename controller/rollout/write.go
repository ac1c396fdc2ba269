package rollout

import (
	"context"
	"encoding/json"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"bootlace/controller/api/v1alpha1"
	"bootlace/controller/plan"
)

// mergePatch has all that the controller may change in a Node or a Pod. In its
// maps, nil removes a key.
type mergePatch struct {
	Metadata struct {
		ResourceVersion string             `json:"resourceVersion,omitempty"`
		Labels          map[string]*string `json:"labels,omitempty"`
		Annotations     map[string]*string `json:"annotations,omitempty"`
	} `json:"metadata"`
	Spec struct {
		Unschedulable *bool `json:"unschedulable,omitempty"`
	} `json:"spec,omitzero"`
}

func (p *mergePatch) encode() []byte {
	text, _ := json.Marshal(p) // Strings and a bool always encode.
	return text
}

// nodePatch conflicts unless the Node is still as before.
func nodePatch(before, after *corev1.Node) []byte {
	var patch mergePatch
	patch.Metadata.ResourceVersion = before.ResourceVersion
	patch.Metadata.Labels = changedKeys(before.Labels, after.Labels)
	patch.Metadata.Annotations = changedKeys(before.Annotations, after.Annotations)
	if before.Spec.Unschedulable != after.Spec.Unschedulable {
		patch.Spec.Unschedulable = &after.Spec.Unschedulable
	}
	return patch.encode()
}

func changedKeys(before, after map[string]string) map[string]*string {
	changed := map[string]*string{}
	for key := range before {
		if _, kept := after[key]; !kept {
			changed[key] = nil
		}
	}
	for key, value := range after {
		if old, had := before[key]; !had || old != value {
			changed[key] = new(value)
		}
	}
	return changed
}

func (c *Cluster) changeNode(ctx context.Context, change plan.NodeChange) error {
	node, err := c.slim.Patch(ctx, change.Before.Name, nodePatch(change.Before, change.After))
	if err == nil {
		c.nodes.Observe(node)
	}
	return err
}

func (c *Cluster) changeBootcNode(ctx context.Context, change plan.BootcNodeChange) (err error) {
	var stored *v1alpha1.BootcNode
	switch {
	case change.Before == nil:
		stored, err = c.own.Create(ctx, change.After)
	case change.After == nil:
		err = c.own.Delete(ctx, change.Before)
	default:
		stored, err = c.own.Update(ctx, change.After)
	}
	switch {
	case err != nil:
	case change.After == nil:
		c.bootcNodes.ObserveDeletion(change.Before)
	default:
		c.bootcNodes.Observe(stored)
	}
	return err
}

func (c *Cluster) annotatePod(ctx context.Context, pod *daemonPod, key, value string) error {
	var patch mergePatch
	patch.Metadata.Annotations = map[string]*string{key: &value}
	_, err := c.core.Pods(c.daemonNamespace).Patch(ctx, pod.Name, types.MergePatchType, patch.encode(), metav1.PatchOptions{})
	return err
}

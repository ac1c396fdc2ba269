//go:build linux

package labtest

import (
	"context"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// RunWorkload runs a Deployment under a PodDisruptionBudget, spread over the
// nodes, until the test ends. It returns once all its pods are ready.
func (c *Cluster) RunWorkload(name string, replicas, minAvailable int32) {
	c.t.Helper()
	metadata := metav1.ObjectMeta{Name: name, Namespace: metav1.NamespaceDefault}
	labels := map[string]string{"app": name}
	selector := &metav1.LabelSelector{MatchLabels: labels}
	deployment := &appsv1.Deployment{ObjectMeta: metadata, Spec: appsv1.DeploymentSpec{
		Replicas: &replicas,
		Selector: selector,
		Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: labels}, Spec: c.workloadPod(selector)},
	}}
	budget := &policyv1.PodDisruptionBudget{ObjectMeta: metadata, Spec: policyv1.PodDisruptionBudgetSpec{
		Selector:     selector,
		MinAvailable: new(intstr.FromInt32(minAvailable)),
	}}
	for _, object := range []client.Object{deployment, budget} {
		require.NoError(c.t, c.Client.Create(c.ctx, object))
		c.Cleanup(func(ctx context.Context) { assert.NoError(c.t, c.Client.Delete(ctx, object)) })
	}
	c.Await("the workload is ready", func(t *assert.CollectT) {
		require.NoError(t, c.Client.Get(c.ctx, client.ObjectKeyFromObject(budget), budget))
		assert.Equal(t, replicas, budget.Status.CurrentHealthy)
	})
}

func (c *Cluster) workloadPod(siblings *metav1.LabelSelector) corev1.PodSpec {
	return corev1.PodSpec{
		Containers: []corev1.Container{{
			Name:  "server",
			Image: c.WorkloadImage(),
			Args:  []string{"-listen=:8080"},
			ReadinessProbe: &corev1.Probe{
				ProbeHandler:   corev1.ProbeHandler{HTTPGet: &corev1.HTTPGetAction{Port: intstr.FromInt32(8080)}},
				PeriodSeconds:  1,
				TimeoutSeconds: 10,
			},
		}},
		TopologySpreadConstraints: []corev1.TopologySpreadConstraint{{
			MaxSkew: 1, TopologyKey: corev1.LabelHostname, LabelSelector: siblings,
			WhenUnsatisfiable: corev1.DoNotSchedule, NodeTaintsPolicy: new(corev1.NodeInclusionPolicyHonor),
		}},
	}
}

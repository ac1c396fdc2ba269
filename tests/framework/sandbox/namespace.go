package sandbox

import (
	"context"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// DeleteNamespace simulates the namespace controller for a namespace that holds only
// Secrets, hooks and the chart's grants: it is gone on return, and may be made again.
// The grants go first, which is the order that hides the Secrets' end from a reader.
func (c *Cluster) DeleteNamespace(ctx context.Context, name string) error {
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}
	if err := c.Client.Delete(ctx, namespace); err != nil {
		return err
	}
	kinds := []client.Object{&rbacv1.RoleBinding{}, &rbacv1.Role{}, &corev1.Secret{}, &corev1.ConfigMap{}, &batchv1.CronJob{}, &batchv1.Job{}, &corev1.Pod{}}
	for _, kind := range kinds {
		if err := c.Client.DeleteAllOf(ctx, kind, client.InNamespace(name), client.GracePeriodSeconds(0), client.PropagationPolicy(metav1.DeletePropagationBackground)); err != nil {
			return err
		}
	}
	if err := c.Client.Get(ctx, client.ObjectKeyFromObject(namespace), namespace); err != nil {
		return err
	}
	namespace.Spec.Finalizers = nil
	return c.Client.SubResource("finalize").Update(ctx, namespace)
}

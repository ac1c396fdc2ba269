package sandbox

import (
	"context"
	"errors"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// This file writes what `helm --wait` and `kubectl rollout status` look for, once for each generation.

// reportRolledOut is for a Deployment whose replicas all run. Helm 3 asks its ReplicaSet.
func (c *Cluster) reportRolledOut(ctx context.Context, deployment *appsv1.Deployment) error {
	deployment = deployment.DeepCopy()
	replicas, template := *deployment.Spec.Replicas, deployment.Spec.Template
	set := &appsv1.ReplicaSet{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: deployment.Namespace, Name: string(deployment.UID) + "-" + revisionOf(&template), Labels: template.Labels,
			OwnerReferences: []metav1.OwnerReference{*metav1.NewControllerRef(deployment, appsv1.SchemeGroupVersion.WithKind("Deployment"))},
		},
		Spec: appsv1.ReplicaSetSpec{Replicas: &replicas, Selector: deployment.Spec.Selector, Template: template},
	}
	if err := errors.Join(client.IgnoreAlreadyExists(c.Client.Create(ctx, set.DeepCopy())), c.Client.Update(ctx, set)); err != nil {
		return err
	}
	set.Status = appsv1.ReplicaSetStatus{ObservedGeneration: set.Generation, Replicas: replicas, ReadyReplicas: replicas, AvailableReplicas: replicas}
	deployment.Status = appsv1.DeploymentStatus{
		ObservedGeneration: deployment.Generation,
		Replicas:           replicas, UpdatedReplicas: replicas, ReadyReplicas: replicas, AvailableReplicas: replicas,
		Conditions: []appsv1.DeploymentCondition{
			{Type: appsv1.DeploymentAvailable, Status: corev1.ConditionTrue, Reason: "MinimumReplicasAvailable"},
			{Type: appsv1.DeploymentProgressing, Status: corev1.ConditionTrue, Reason: "NewReplicaSetAvailable"},
		},
	}
	return errors.Join(c.Client.Status().Update(ctx, set), c.Client.Status().Update(ctx, deployment))
}

// reportDaemonSets reports on each whose pods have all come to run.
func (c *Cluster) reportDaemonSets(ctx context.Context) (err error) {
	for _, daemonSet := range c.view.daemonSets() {
		if daemonSet.Status.ObservedGeneration == daemonSet.Generation {
			continue
		}
		var pods, running int32
		for _, pod := range c.view.pods() {
			if metav1.IsControlledBy(pod, daemonSet) {
				if pods++; pod.Status.Phase == corev1.PodRunning && pod.DeletionTimestamp == nil {
					running++
				}
			}
		}
		if running == pods {
			daemonSet = daemonSet.DeepCopy()
			daemonSet.Status = appsv1.DaemonSetStatus{
				ObservedGeneration: daemonSet.Generation, DesiredNumberScheduled: pods, CurrentNumberScheduled: pods,
				UpdatedNumberScheduled: pods, NumberReady: pods, NumberAvailable: pods,
			}
			err = errors.Join(err, c.Client.Status().Update(ctx, daemonSet))
		}
	}
	return err
}

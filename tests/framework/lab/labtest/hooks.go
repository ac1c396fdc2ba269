//go:build linux

package labtest

import (
	"context"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"bootlace/controller/api/v1alpha1"
)

// CreateHook makes a suspended CronJob, which is deleted when the test ends. It
// runs a workload image once, with such arguments as -fetch=URL, -wait=1h or
// -fail-if=BOOTLACE_NEW_DIGEST=sha256:…, in a pod that meets the restricted
// standard. The result is for a pool's preDrain or postReboot.
func (c *Cluster) CreateHook(namespace, name, image string, args ...string) []v1alpha1.HookReference {
	c.t.Helper()
	cronJob := &batchv1.CronJob{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name},
		Spec: batchv1.CronJobSpec{
			Schedule: "@yearly",
			Suspend:  new(true),
			JobTemplate: batchv1.JobTemplateSpec{Spec: batchv1.JobSpec{
				BackoffLimit: new(int32(0)),
				Template:     corev1.PodTemplateSpec{Spec: hookPod(name, image, args)},
			}},
		},
	}
	require.NoError(c.t, c.Client.Create(c.ctx, cronJob))
	c.Cleanup(func(ctx context.Context) { assert.NoError(c.t, client.IgnoreNotFound(c.Client.Delete(ctx, cronJob))) })
	return []v1alpha1.HookReference{{Namespace: namespace, CronJob: name}}
}

func hookPod(name, image string, args []string) corev1.PodSpec {
	return corev1.PodSpec{
		RestartPolicy: corev1.RestartPolicyNever,
		Containers: []corev1.Container{{
			Name:  name,
			Image: image,
			// Nodes have the same content as their pause image.
			ImagePullPolicy: corev1.PullAlways,
			Args:            append([]string{"-hook"}, args...),
			SecurityContext: &corev1.SecurityContext{
				RunAsNonRoot:             new(true),
				AllowPrivilegeEscalation: new(false),
				Capabilities:             &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
				SeccompProfile:           &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
			},
		}},
	}
}

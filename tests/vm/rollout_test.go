//go:build e2e && linux

package vm_test

import (
	"context"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"bootlace/controller/api/v1alpha1"
	"bootlace/tests/framework/fakebootc"
	"bootlace/tests/framework/invariants"
	"bootlace/tests/framework/lab"
	"bootlace/tests/framework/lab/labtest"
	"bootlace/tests/framework/vm"
)

func TestPoolMovesToAPrivateImageWithANewFileTypeAndLeaves(t *testing.T) {
	s := onBoth(t)
	image := s.push(vm.Spec{NewFileType: true})
	pool := s.createPool(image)

	followed := map[*lab.Node]string{}
	for _, node := range s.Nodes {
		s.Await(node.Name+" downloads, with progress, as install_t", func(t *assert.CollectT) {
			require.True(t, exists(s.Context(), t, node, "/run/bootlace/download.progress"))
			label, err := node.Output(s.Context(), "sh", "-c", `cat /proc/$(systemctl show -P MainPID bootlace-download)/attr/current`)
			assert.NoError(t, err)
			assert.Contains(t, label, ":install_t:")
		})
		followed[node] = s.BootcNode(t, node).Status.Booted.Image
	}
	pool.AwaitDeployed(image.Digest)

	for _, node := range s.Nodes {
		assert.Equal(t, image, s.running(node))
		assert.Equal(t, "system_u:object_r:"+vm.NewType+":s0", s.Output(node, "stat", "--format=%C", vm.NewTypeFile))
		assert.Empty(t, s.Output(node, "restorecon", "-nvR", "/usr/share/vm", "/usr/bin"), "files have the wrong labels")
		assert.Contains(t, s.Output(node, "ps", "-C", "kubelet", "-o", "label="), ":kubelet_t:")
		assert.Contains(t, s.Output(node, "ps", "-C", "daemon", "-o", "label="), ":spc_t:")
		host := s.BootcNode(t, node).Status.Host
		assert.Equal(t, v1alpha1.SELinuxEnforcing, host.SELinux)
		assert.Equal(t, "bootc "+host.BootcVersion, s.Output(node, "bootc", "--version"))
	}
	s.leave(pool, followed)
}

// leave deletes the pool, and checks what it leaves on each host.
func (s scenario) leave(pool labtest.Pool, followed map[*lab.Node]string) {
	pool.Delete()
	for node, reference := range followed {
		// A host that an earlier test has moved to a digest may have forgotten its tag.
		if v1alpha1.DigestOf(reference) != "" {
			reference = s.OSImage("")
		}
		s.Await("an event gives the command for "+node.Name, func(t *assert.CollectT) {
			var events corev1.EventList
			require.NoError(t, s.Client.List(s.Context(), &events, client.MatchingFields{"reason": "LeftPool", "involvedObject.name": node.Name}))
			require.NotEmpty(t, events.Items)
			assert.Contains(t, events.Items[len(events.Items)-1].Message, `"bootc switch `+reference)
		})
		assert.Equal(s.t, "active", s.Output(node, "systemctl", "is-active", "bootc-fetch-apply-updates.timer"))
		assert.Empty(s.t, s.Output(node, "ls", "-A", "/run/bootlace"))
		assert.Empty(s.t, s.Output(node, "systemctl", "list-units", "--all", "--no-legend", "bootlace-*"))
	}
}

func TestRebootIntoAnIndexHearsLocksAndTheKubelet(t *testing.T) {
	s, node := onOne(t)
	image := s.push(vm.Spec{InIndex: true})
	pod, booted := s.runDaemonSet(node), len(boots(t, node))
	s.shell(node, "setsid systemd-inhibit --what=shutdown --who=backup --why=unfinished sleep infinity >/dev/null 2>&1 & echo $! >/run/backup.pid")
	pool := s.createPool(image)

	assert.Contains(t, s.AwaitNodeReason(node, v1alpha1.ConditionDegraded, v1alpha1.ReasonRebootBlocked), "backup (unfinished)")
	assert.True(t, s.BootcNode(t, node).Status.Staged.Locked)
	s.shell(node, "kill $(cat /run/backup.pid)")
	pool.AwaitDeployed(image.Digest)

	assert.Equal(t, image, s.running(node))
	status := s.BootcNode(t, node).Status
	assert.Equal(t, image.PlatformDigest, status.Booted.ImageDigest)
	assert.NotEqual(t, image.Digest, image.PlatformDigest)

	history, err := s.promises.History(s.Context())
	require.NoError(t, err)
	stop := slices.IndexFunc(history.Changes, func(change invariants.Change) bool {
		seen, isPod := change.Object.(*corev1.Pod)
		return isPod && seen.UID == pod.UID && stoppedForShutdown(seen)
	})
	require.GreaterOrEqual(t, stop, 0, "the kubelet did not stop the DaemonSet's pod")
	assert.True(t, history.Changes[stop].Seen.Before(boots(t, node)[booted].Began))
}

// stoppedForShutdown relies on the workload, which succeeds only at a SIGTERM.
func stoppedForShutdown(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded && slices.ContainsFunc(pod.Status.Conditions, func(condition corev1.PodCondition) bool {
		return condition.Type == corev1.DisruptionTarget && condition.Reason == corev1.PodReasonTerminationByKubelet
	})
}

// runDaemonSet returns the pod that it has on the node, once that runs.
func (s scenario) runDaemonSet(node *lab.Node) *corev1.Pod {
	labels := map[string]string{"app": "agent"}
	set := &appsv1.DaemonSet{
		ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, Name: "agent"},
		Spec: appsv1.DaemonSetSpec{Selector: &metav1.LabelSelector{MatchLabels: labels}, Template: corev1.PodTemplateSpec{
			ObjectMeta: metav1.ObjectMeta{Labels: labels},
			Spec: corev1.PodSpec{
				NodeSelector: map[string]string{corev1.LabelHostname: node.Name},
				Containers:   []corev1.Container{{Name: "agent", Image: s.WorkloadImage()}},
			},
		}},
	}
	require.NoError(s.t, s.Client.Create(s.Context(), set))
	s.Cleanup(func(ctx context.Context) { assert.NoError(s.t, s.Client.Delete(ctx, set)) })
	var pods corev1.PodList
	s.Await("the DaemonSet has a pod", func(t *assert.CollectT) {
		require.NoError(t, s.Client.List(s.Context(), &pods, client.MatchingLabels(labels)))
		require.Len(t, pods.Items, 1)
	})
	s.AwaitRunning(&pods.Items[0])
	return &pods.Items[0]
}

func TestSoftReboot(t *testing.T) {
	s, node := onOne(t)
	// An image with another policy than the booted one needs a full reboot.
	image := s.push(vm.Spec{NewFileType: exists(s.Context(), t, node, vm.NewTypeFile)})
	before := currentBoot(t, node)
	pool := s.createPool(image, func(spec *poolSpec) { spec.Disruption.RebootPolicy = v1alpha1.AllowSoftReboot })

	pool.AwaitDeployed(image.Digest)
	assert.Equal(t, image, s.running(node))
	assert.Equal(t, before.ID, currentBoot(t, node).ID)
	pool.Delete()
	assert.False(t, exists(s.Context(), t, node, fakebootc.RebootRequiredPath))
}

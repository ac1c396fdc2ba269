//go:build e2e && linux

package vm_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"bootlace/controller/api/v1alpha1"
	"bootlace/tests/framework/lab"
	"bootlace/tests/framework/lab/labtest"
	"bootlace/tests/framework/vm"
)

// failingCheck makes a pool go back from the image, once its hook has taken that long.
func (s scenario) failingCheck(image vm.Image, wait time.Duration) func(*poolSpec) {
	hook := s.CreateHook(teamNamespace, "check-"+image.Version, s.WorkloadImage(), "-wait="+wait.String(), "-fail-if=BOOTLACE_NEW_DIGEST="+image.Digest)
	return func(spec *poolSpec) { spec.Hooks.PostReboot, spec.Rollout.OnFailure = hook, v1alpha1.RollBack }
}

func (s scenario) awaitRolledBack(pool labtest.Pool, node *lab.Node, old vm.Image) {
	s.t.Helper()
	pool.AwaitReason(v1alpha1.ConditionDegraded, v1alpha1.ReasonRolledBack)
	s.Await(node.Name+" is in service on the old image", func(t *assert.CollectT) {
		assert.Equal(t, old.Version, currentBoot(t, node).Version)
		assert.NotContains(t, s.NodeObject(t, node).Annotations, v1alpha1.SlotAnnotation)
	})
}

func TestFailedCheckIsRolledBackWithTheRegistryOff(t *testing.T) {
	// It needs one machine, and the registry to itself.
	s := begin(t, labtest.UseOnly(t, labtest.Use(t).Nodes[0]), 1)
	node := s.Taken()[0]
	old, bad, booted := s.running(node), s.push(vm.Spec{}), len(boots(t, node))
	pool := s.createPool(bad, paused, s.failingCheck(bad, 0))
	s.awaitStaged(node)
	require.NoError(t, s.StopRegistry(s.Context(), s.OSRegistry))
	s.Cleanup(func(ctx context.Context) { assert.NoError(t, s.StartRegistry(ctx, s.OSRegistry)) })

	resume(pool)
	s.awaitRolledBack(pool, node, old)
	later := boots(t, node)[booted:]
	require.Len(t, later, 2)
	assert.Equal(t, bad.Version, later[0].Version)
	assert.Contains(t, s.AwaitNodeReason(node, v1alpha1.ConditionIdle, v1alpha1.ReasonIdle), "took /etc back")

	s.strayReboot(node)
	assert.Equal(t, old, s.running(node))
}

func TestLateRollbackKeepsEtc(t *testing.T) {
	s, node := onOne(t)
	old, bad := s.running(node), s.push(vm.Spec{})
	var pool labtest.Pool
	s.awaitNextBoot(node, func() { pool = s.createPool(bad, s.failingCheck(bad, 0)) })

	// The daemon is still starting, so the hook has yet to fail.
	s.shell(node, `echo "$1" >/etc/renewed`, bad.Version)
	before := s.BootcNode(t, node)
	aged := before.DeepCopy()
	aged.Spec.Previous.ReplacedAt = metav1.NewTime(time.Now().Add(-48 * time.Hour))
	require.NoError(t, s.Client.Patch(s.Context(), aged, client.MergeFrom(before)))

	s.awaitRolledBack(pool, node, old)
	assert.Equal(t, bad.Version, s.Output(node, "cat", "/etc/renewed"))
}

func TestFallBackByTheMenuSurvivesAReboot(t *testing.T) {
	s, node := onOne(t)
	old, image := s.running(node), s.push(vm.Spec{})
	chosen := vm.Of(node).ChooseEarlierEntry(t.Context())
	s.createPool(image)

	assert.Contains(t, s.AwaitNodeReason(node, v1alpha1.ConditionDegraded, v1alpha1.ReasonFellBack), "boot menu")
	require.NoError(t, <-chosen)
	require.Equal(t, image.Digest, s.BootcNode(t, node).Status.Rollback.ImageDigest)
	s.strayReboot(node)
	assert.Equal(t, old, s.running(node))
}

func TestFailedFinalizationIsReportedWithItsCause(t *testing.T) {
	s, node := onOne(t)
	old, image := s.running(node), s.push(vm.Spec{Files: vm.Files{"usr/sbin/semodule": vm.Link("../bin/false")}})
	pool := s.createPool(image)

	const cause = "ostree could not install the image at shutdown: Finalizing deployment: Finalizing SELinux policy"
	assert.Contains(t, s.AwaitNodeReason(node, v1alpha1.ConditionDegraded, v1alpha1.ReasonFellBack), cause)
	assert.Contains(t, pool.AwaitReason(v1alpha1.ConditionDegraded, v1alpha1.ReasonRolloutHalted), cause)
	assert.Equal(t, old, s.running(node))
}

// greenboot is simulated by a unit of its name, which waits for the test's word. The real one needs Fedora's GRUB.
const greenboot = `[Service]
Type=oneshot
RemainAfterExit=yes
ExecStart=/bin/sh -c 'until test -e /run/verdict; do sleep 2; done; echo "required script /etc/greenboot/dns.sh failed!"; sleep 2; exit 1'
`

func TestGreenbootsVerdictIsWaitedFor(t *testing.T) {
	s, node := onOne(t)
	const unit = "usr/lib/systemd/system/greenboot-healthcheck.service"
	image := s.push(vm.Spec{Files: vm.Files{
		unit: {Data: []byte(greenboot), Mode: 0o644},
		"usr/lib/systemd/system/multi-user.target.wants/greenboot-healthcheck.service": vm.Link("/" + unit),
	}})
	pool := s.createPool(image)
	awaitOutOfService := func(why string) {
		s.Await("the pool waits for greenboot", func(t *assert.CollectT) {
			assert.Contains(t, labtest.RequireReason(t, pool.Get(t).Status.Conditions, v1alpha1.ConditionUpToDate, v1alpha1.ReasonRolloutInProgress), why)
		})
		require.NoError(t, node.AwaitReady(s.Context()))
		assert.True(t, s.NodeObject(t, node).Spec.Unschedulable)
	}

	awaitOutOfService("greenboot is still checking")
	s.Output(node, "touch", "/run/verdict")
	awaitOutOfService("required script /etc/greenboot/dns.sh failed")

	// A fix reaches the node in the slot that it still has.
	fixed := s.push(vm.Spec{})
	retarget(pool, fixed)
	pool.AwaitDeployed(fixed.Digest)
	assert.False(t, s.NodeObject(t, node).Spec.Unschedulable)
}

//go:build e2e && linux

package vm_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"bootlace/controller/api/v1alpha1"
	"bootlace/tests/framework/invariants"
	"bootlace/tests/framework/lab"
	"bootlace/tests/framework/vm"
)

const watchdogSeconds = 180

func withWatchdog(spec *poolSpec) { spec.Disruption.WatchdogSeconds = watchdogSeconds }

func (s scenario) awaitNoWatchdog(node *lab.Node) {
	s.t.Helper()
	s.Await(node.Name+" has nothing left of the watchdog", func(t *assert.CollectT) {
		left, err := node.Output(s.Context(), "find", "/etc/systemd/system", "/var/lib", "-maxdepth", "2", "-name", "*bootlace*")
		require.NoError(t, err)
		assert.Empty(t, left)
	})
}

func TestTheWatchdogGoesBackFromAnImageWithNoKubelet(t *testing.T) {
	s, node := onOne(t)
	old, booted := s.running(node), len(boots(t, node))
	bad := s.push(vm.Spec{Files: vm.Files{
		"usr/lib/systemd/system/kubelet.service.d/broken.conf": {Data: []byte("[Service]\nExecStart=\nExecStart=/bin/false\n"), Mode: 0o644},
	}})
	// The way back is the host's own doing.
	s.promises.AllowStrayReboot(node.Name)
	s.promises.Excuse(node.Name, invariants.UnapprovedImage)
	pool := s.createPool(bad, withWatchdog)

	assert.Contains(t, pool.AwaitReason(v1alpha1.ConditionDegraded, v1alpha1.ReasonRolloutHalted), "the watchdog went back")
	s.Await(node.Name+" is in service", func(t *assert.CollectT) { assert.False(t, s.NodeObject(t, node).Spec.Unschedulable) })
	later := boots(t, node)[booted:]
	require.Len(t, later, 2)
	assert.Equal(t, []string{bad.Version, old.Version}, []string{later[0].Version, later[1].Version})
	assert.Contains(t, s.BootcNode(t, node).Status.Reboots[0].Why, "the watchdog went back")

	pool.Delete()
	s.awaitNoWatchdog(node)
}

func TestAGoodImageDisarmsTheWatchdogAndTheMenuNeverTriggersIt(t *testing.T) {
	s, node := onOne(t)
	good, booted := s.push(vm.Spec{}), len(boots(t, node))
	pool := s.createPool(good, withWatchdog)
	pool.AwaitDeployed(good.Digest)
	// It starts before the journal does, so only its end is on record.
	assert.Contains(t, s.Output(node, "journalctl", "--boot", "--unit=bootlace-watchdog.timer", "--output=cat"), "Stopped")
	s.awaitNoWatchdog(node)

	// With no daemon to disarm it, the timer runs out on the image that the menu has fallen back to.
	next, chosen := s.push(vm.Spec{}), vm.Of(node).ChooseEarlierEntry(t.Context())
	s.shell(node, `mkdir -p /etc/systemd/system/kubelet.service.d
		printf '[Unit]\nConditionPathExists=/run/go-on\n' >/etc/systemd/system/kubelet.service.d/wait.conf`)
	s.awaitNextBoot(node, func() { retarget(pool, next) })
	require.NoError(t, <-chosen)
	s.Await("the timer has run out", func(t *assert.CollectT) {
		result, err := node.Output(s.Context(), "systemctl", "show", "--value", "--property=Result", "bootlace-watchdog.service")
		require.NoError(t, err)
		log, err := node.Output(s.Context(), "journalctl", "--boot", "--unit=bootlace-watchdog.service", "--output=cat")
		require.NoError(t, err)
		assert.Contains(t, result+log, "exec-condition")
	})
	assert.True(t, exists(s.Context(), t, node, "/var/lib/bootlace/armed"))
	s.shell(node, "rm -r /etc/systemd/system/kubelet.service.d; systemctl daemon-reload; systemctl start kubelet")

	assert.Contains(t, s.AwaitNodeReason(node, v1alpha1.ConditionDegraded, v1alpha1.ReasonFellBack), "boot menu")
	s.awaitNoWatchdog(node)
	assert.Equal(t, good, s.running(node))
	assert.Len(t, boots(t, node), booted+2)
}

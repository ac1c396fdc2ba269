//go:build e2e && linux

package vm_test

import (
	"crypto/rand"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"bootlace/controller/api/v1alpha1"
	"bootlace/tests/framework/fakebootc"
	"bootlace/tests/framework/lab"
	"bootlace/tests/framework/vm"
)

func TestStrayRebootsKeepTheOldImage(t *testing.T) {
	s, node := onOne(t)
	bound := s.pushPrivate("bound:" + rand.Text())
	old, image := s.running(node), s.push(vm.Spec{Files: bindImage(bound)})
	unstall, err := node.Stall(s.Context(), s.PrivateRegistry)
	require.NoError(t, err)
	pool := s.createPool(image, paused)

	s.Await("bootc has staged, and waits for the bound image", func(t *assert.CollectT) {
		assert.True(t, exists(s.Context(), t, node, fakebootc.StagedPath))
	})
	require.Equal(t, "running", s.Output(node, "systemctl", "show", "-P", "SubState", "bootlace-download"))
	s.strayReboot(node)
	require.Equal(t, old, s.running(node), "after a reboot in the moment after staging")

	require.NoError(t, unstall(s.Context()))
	s.awaitStaged(node)
	s.strayReboot(node)
	require.Equal(t, old, s.running(node), "after a reboot while staged")

	resume(pool)
	pool.AwaitDeployed(image.Digest)
	assert.Equal(t, image, s.running(node))
	assert.Contains(t, s.Output(node, "cat", "/usr/lib/bootc/storage/overlay-images/images.json"), bound)
}

func TestPowerCutInADownloadAndItsSpaceAfterADiscard(t *testing.T) {
	s, node := onOne(t)
	const size = 128 << 20
	ballast := make([]byte, size)
	rand.Read(ballast)
	old, image := s.running(node), s.push(vm.Spec{Files: vm.Files{"usr/share/vm/ballast": {Data: ballast, Mode: 0o644}}})
	before := s.usedSpace(node)
	pool := s.createPool(image, paused)

	s.Await("the download is under way", func(t *assert.CollectT) {
		progress := s.BootcNode(t, node).Status.Download
		require.NotNil(t, progress)
		assert.True(t, 0 < progress.Bytes && progress.Bytes < size, "%+v", progress)
	})
	s.promises.AllowStrayReboot(node.Name)
	s.awaitNextBoot(node, func() { require.NoError(t, vm.Of(node).CutPower(s.Context())) })
	require.Equal(t, old, s.running(node))
	s.awaitStaged(node)
	staged := s.usedSpace(node)
	require.Greater(t, staged, before+size/2)

	retarget(pool, old)
	pool.AwaitReason(v1alpha1.ConditionUpToDate, v1alpha1.ReasonAllUpdated)
	s.Await("the space is back", func(t *assert.CollectT) {
		assert.Less(t, s.usedSpace(node), staged-size*9/10)
		for _, path := range []string{fakebootc.StagedPath, fakebootc.StageLockPath, fakebootc.RebootRequiredPath} {
			assert.False(t, exists(s.Context(), t, node, path), path)
		}
	})
}

// usedSpace is that of ostree's repository, in bytes.
func (s scenario) usedSpace(node *lab.Node) int {
	// du complains of files that a prune takes from under it.
	used, err := strconv.Atoi(s.shell(node, "du --summarize --block-size=1 /sysroot/ostree/repo 2>/dev/null | cut -f1"))
	require.NoError(s.t, err)
	return used
}

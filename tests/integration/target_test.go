package integration

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"bootlace/controller/api/v1alpha1"
	"bootlace/tests/framework/fakebootc"
	"bootlace/tests/framework/fakenode"
	"bootlace/tests/framework/fixtures/osimage"
)

func TestOnlyThePlatformThatChangedReboots(t *testing.T) {
	f := newFixture(t)
	steady := f.addHost(fakenode.Config{Setup: fakebootc.Setup{Architecture: "amd64"}})
	changed := f.addHost(fakenode.Config{Setup: fakebootc.Setup{Architecture: "arm64"}})
	amd64 := osimage.Spec{Version: "2.0", Architecture: "amd64"}
	index := f.pushImage(amd64, osimage.Spec{Version: "2.0", Architecture: "arm64"})
	pool := f.createPool()
	pool.awaitDeployed(index)

	index = f.pushImage(amd64, osimage.Spec{Version: "2.1", Architecture: "arm64"})
	pool.refresh()
	pool.awaitDeployed(index)
	assert.Equal(t, []int{1, 2}, []int{steady.reboots(), changed.reboots()})
}

func TestATargetThatChangesDuringADownloadOrARebootBootsNothingUnapproved(t *testing.T) {
	f := newFixture(t)
	n := f.addNode()
	n.setFaults(endlessDownload)
	release := f.holdShutdowns()
	defer release()
	pool := f.createPool(imageRef(f.push("2.0").Reference))
	n.awaitDownload()

	three, four := f.push("3.0"), f.push("4.0")
	pool.set(imageRef(three.Reference))
	f.eventually("the host is asked for the next", func() bool { return n.bootcNode().Spec.DesiredImage == three.Reference })
	f.liftFaults()
	n.awaitShutdown()

	pool.set(imageRef(four.Reference))
	pool.awaitStatus("has the last target", func(status v1alpha1.BootcNodePoolStatus) bool { return status.TargetDigest == four.Digest })
	release()
	pool.awaitDeployed(four)
	assert.Equal(t, []string{oldVersion, "3.0", "4.0"}, n.versions())
}

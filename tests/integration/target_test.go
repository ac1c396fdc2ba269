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
	s := newScene(t)
	steady := s.addHost(fakenode.Config{Setup: fakebootc.Setup{Architecture: "amd64"}})
	changed := s.addHost(fakenode.Config{Setup: fakebootc.Setup{Architecture: "arm64"}})
	amd64 := osimage.Spec{Version: "2.0", Architecture: "amd64"}
	index := s.pushImage(amd64, osimage.Spec{Version: "2.0", Architecture: "arm64"})
	pool := s.createPool()
	pool.awaitDeployed(index)

	index = s.pushImage(amd64, osimage.Spec{Version: "2.1", Architecture: "arm64"})
	pool.refresh()
	pool.awaitDeployed(index)
	assert.Equal(t, []int{1, 2}, []int{steady.reboots(), changed.reboots()})
}

func TestATargetThatChangesDuringADownloadOrARebootBootsNothingUnapproved(t *testing.T) {
	s := newScene(t)
	n := s.addNode()
	n.setFaults(endlessDownload)
	release := s.holdShutdowns()
	defer release()
	pool := s.createPool(imageRef(s.push("2.0").Reference))
	n.awaitDownload()

	three, four := s.push("3.0"), s.push("4.0")
	pool.set(imageRef(three.Reference))
	s.eventually("the host is asked for the next", func() bool { return n.bootcNode().Spec.DesiredImage == three.Reference })
	s.liftFaults()
	n.awaitShutdown()

	pool.set(imageRef(four.Reference))
	pool.awaitStatus("has the last target", func(status v1alpha1.BootcNodePoolStatus) bool { return status.TargetDigest == four.Digest })
	release()
	pool.awaitDeployed(four)
	assert.Equal(t, []string{oldVersion, "3.0", "4.0"}, n.versions())
}

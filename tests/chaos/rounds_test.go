//go:build e2e && linux

package chaos

import (
	"fmt"
	"runtime"
	"sync"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"bootlace/controller/api/v1alpha1"
	"bootlace/tests/framework/fixtures/osimage"
	"bootlace/tests/framework/lab/labtest"
)

// round is a kind of change that an administrator makes.
type round struct {
	name  string
	begin func(*scene)
	// pace is the longest wait for the next disaster. It is a part of the time that the change takes in peace.
	pace time.Duration
}

var rounds = []round{
	{"rollout", func(s *scene) { s.rollOut(v1alpha1.RebootOnly) }, 8 * time.Second},
	{"rollout with soft reboots", func(s *scene) { s.rollOut(v1alpha1.AllowSoftReboot) }, 8 * time.Second},
	{"rotation of the pool's pull secret", func(s *scene) { s.rotate(s.poolLogin) }, 100 * time.Millisecond},
	{"rotation of the global pull secret", func(s *scene) { s.rotate(s.globalLogin) }, 5 * time.Second},
}

func (s *scene) rollOut(policy v1alpha1.RebootPolicy) {
	s.pool.Edit(func(pool *v1alpha1.BootcNodePool) { pool.Spec.Disruption.RebootPolicy = policy })
	s.pushImage()
	s.pool.Refresh()
}

func (s *scene) pushImage() {
	pushed, err := s.PushOS(s.Context(), tag, osimage.Spec{Version: fmt.Sprintf("%d.0", len(s.images)+2)})
	require.NoError(s.t, err)
	s.images = append(s.images, pushed.Digest)
}

// converged asserts that the pool says that all is done, and that the hosts bear it out.
func (s *scene) converged(t require.TestingT) {
	pool := s.pool.Get(t)
	status := pool.Status
	require.Equal(t, pool.Generation, status.ObservedGeneration)
	labtest.RequireReason(t, status.Conditions, v1alpha1.ConditionDegraded, v1alpha1.ReasonHealthy)
	labtest.RequireReason(t, status.Conditions, v1alpha1.ConditionUpToDate, v1alpha1.ReasonAllUpdated)
	labtest.RequireReason(t, status.Conditions, v1alpha1.ConditionCredentialsSynced, v1alpha1.ReasonAllSynced)
	assert.Equal(t, s.images[len(s.images)-1], status.DeployedDigest)
	assert.Equal(t, s.poolLogin.source.ResourceVersion, status.SyncedSecrets.Pool.ResourceVersion)
	assert.Equal(t, s.globalLogin.source.ResourceVersion, status.SyncedSecrets.Platform.ResourceVersion)
	for _, node := range s.Nodes {
		object := s.NodeObject(t, node)
		assert.False(t, object.Spec.Unschedulable, "%s is cordoned", node.Name)
		assert.NotContains(t, object.Annotations, v1alpha1.SlotAnnotation, node.Name)
		assert.True(t, isReady(object), "%s is not Ready", node.Name)
		for _, file := range []credentialFile{kubeletFile, bootcFile} {
			file.assertCurrent(t, s, node)
		}
	}
}

func (s *scene) awaitConverged() {
	s.Await("all has converged", func(t *assert.CollectT) { s.converged(t) })
}

// requireOneRebootForEachImage asks the hosts, and not Bootlace.
func (s *scene) requireOneRebootForEachImage() {
	for _, node := range s.Nodes {
		boots, err := node.Host().Journal()
		require.NoError(s.t, err)
		var booted []string
		for _, boot := range boots[1:] {
			booted = append(booted, boot.Digest)
		}
		require.Equal(s.t, s.images, booted, "the images into which %s has rebooted", node.Name)
	}
}

// holds reports whether the check passes now.
func holds(check func(require.TestingT)) bool {
	var result verdict
	var checking sync.WaitGroup
	checking.Go(func() { check(&result) })
	checking.Wait()
	return !result.failed
}

// verdict notes a failure, and tells nobody.
type verdict struct{ failed bool }

func (v *verdict) Errorf(string, ...any) { v.failed = true }

func (v *verdict) FailNow() {
	v.failed = true
	runtime.Goexit()
}

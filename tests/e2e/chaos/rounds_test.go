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
	"bootlace/tests/framework/fixtures"
	"bootlace/tests/framework/fixtures/osimage"
	"bootlace/tests/framework/lab/labtest"
)

// round is a kind of change that an administrator makes.
type round struct {
	name  string
	begin func(*fixture)
	// pace is the longest wait for the next disaster. It is a part of the time that the change takes in peace.
	pace time.Duration
}

var rounds = []round{
	{"rollout", func(f *fixture) { f.rollOut(v1alpha1.RebootOnly) }, 8 * time.Second},
	{"rollout with soft reboots", func(f *fixture) { f.rollOut(v1alpha1.AllowSoftReboot) }, 8 * time.Second},
	{"rotation of the pool's pull secret", func(f *fixture) { f.rotate(f.poolLogin) }, 100 * time.Millisecond},
	{"rotation of the global pull secret", func(f *fixture) { f.rotate(f.globalLogin) }, 5 * time.Second},
}

func (f *fixture) rollOut(policy v1alpha1.RebootPolicy) {
	f.pool.Edit(func(pool *v1alpha1.BootcNodePool) { pool.Spec.Disruption.RebootPolicy = policy })
	f.pushImage()
	f.pool.Refresh()
}

func (f *fixture) pushImage() {
	pushed, err := f.PushOS(f.Context(), tag, osimage.Spec{Version: fmt.Sprintf("%d.0", len(f.images)+2)})
	require.NoError(f.t, err)
	f.images = append(f.images, pushed.Digest)
}

// converged asserts that the pool says that all is done, and that the hosts agree.
func (f *fixture) converged(t require.TestingT) {
	pool := f.pool.Get(t)
	status := pool.Status
	require.Equal(t, pool.Generation, status.ObservedGeneration)
	labtest.RequireReason(t, status.Conditions, v1alpha1.ConditionDegraded, v1alpha1.ReasonHealthy)
	labtest.RequireReason(t, status.Conditions, v1alpha1.ConditionUpToDate, v1alpha1.ReasonAllUpdated)
	labtest.RequireReason(t, status.Conditions, v1alpha1.ConditionCredentialsSynced, v1alpha1.ReasonAllSynced)
	assert.Equal(t, f.images[len(f.images)-1], status.DeployedDigest)
	assert.Equal(t, f.poolLogin.source.ResourceVersion, status.SyncedSecrets.Pool.ResourceVersion)
	assert.Equal(t, f.globalLogin.source.ResourceVersion, status.SyncedSecrets.Platform.ResourceVersion)
	for _, node := range f.Nodes {
		object := f.NodeObject(t, node)
		assert.False(t, object.Spec.Unschedulable, "%s is cordoned", node.Name)
		assert.NotContains(t, object.Annotations, v1alpha1.SlotAnnotation, node.Name)
		assert.True(t, fixtures.IsReady(object), "%s is not Ready", node.Name)
		for _, file := range []credentialFile{kubeletFile, bootcFile} {
			file.assertCurrent(t, f, node)
		}
	}
}

func (f *fixture) awaitConverged() {
	f.Await("all has converged", func(t *assert.CollectT) { f.converged(t) })
}

// requireOneRebootForEachImage asks the hosts, and not Bootlace.
func (f *fixture) requireOneRebootForEachImage() {
	for _, node := range f.Nodes {
		boots, err := node.Host().Journal()
		require.NoError(f.t, err)
		var booted []string
		for _, boot := range boots[1:] {
			booted = append(booted, boot.Digest)
		}
		require.Equal(f.t, f.images, booted, "the images into which %s has rebooted", node.Name)
	}
}

// holds reports whether the check passes now.
func holds(check func(require.TestingT)) bool {
	var result outcome
	var checking sync.WaitGroup
	checking.Go(func() { check(&result) })
	checking.Wait()
	return !result.failed
}

// outcome notes a failure, and tells nobody.
type outcome struct{ failed bool }

func (v *outcome) Errorf(string, ...any) { v.failed = true }

func (v *outcome) FailNow() {
	v.failed = true
	runtime.Goexit()
}

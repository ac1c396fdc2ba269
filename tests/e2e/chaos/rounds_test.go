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
	{"emergency outside the window", (*fixture).expedite, 8 * time.Second},
	{"rollback", (*fixture).rollBack, 8 * time.Second},
	{"reboot on request", (*fixture).requestReboots, 8 * time.Second},
	{"rotation of the pool's pull secret", func(f *fixture) { f.rotate(f.poolLogin) }, 100 * time.Millisecond},
	{"rotation of the global pull secret", func(f *fixture) { f.rotate(f.globalLogin) }, 5 * time.Second},
}

func (f *fixture) rollOut(policy v1alpha1.RebootPolicy) {
	f.pool.Edit(func(pool *v1alpha1.BootcNodePool) { pool.Spec.Disruption.RebootPolicy = policy })
	f.release()
}

func (f *fixture) expedite() {
	f.pool.Edit(func(pool *v1alpha1.BootcNodePool) { pool.Spec.Rollout.Windows = labtest.ClosedWindow() })
	f.release()
	f.pool.AwaitReason(v1alpha1.ConditionUpToDate, v1alpha1.ReasonWaitingForWindow)
	f.steer("expedite", poolName, f.target(), "--for", "4h", "--reason", "chaos")
}

// rollBack first makes an image to leave, in peace.
func (f *fixture) rollBack() {
	previous := f.target()
	f.release()
	f.awaitConverged()
	f.steer("rollback", poolName, "--reason", "chaos")
	f.boots, f.rollbacks = append(f.boots, previous), f.rollbacks+1
}

func (f *fixture) requestReboots() {
	f.steer("reboot", "--pool", poolName, "--reason", "chaos")
	f.boots = append(f.boots, f.target())
}

// release has the pool follow its tag to a new image, even after a rollback.
func (f *fixture) release() {
	f.pushImage()
	f.steer("unpin", poolName)
	f.pool.Refresh()
}

func (f *fixture) pushImage() {
	f.images++
	pushed, err := f.PushOS(f.Context(), tag, osimage.Spec{Version: fmt.Sprintf("%d.0", f.images+1)})
	require.NoError(f.t, err)
	require.NoError(f.t, f.cosign.Sign(f.Context(), pushed.Reference))
	f.boots = append(f.boots, pushed.Digest)
}

func (f *fixture) target() string { return f.boots[len(f.boots)-1] }

// converged asserts that the pool says that all is done, and that the hosts agree.
func (f *fixture) converged(t require.TestingT) {
	pool := f.pool.Get(t)
	status := pool.Status
	require.Equal(t, pool.Generation, status.ObservedGeneration)
	labtest.RequireReason(t, status.Conditions, v1alpha1.ConditionDegraded, v1alpha1.ReasonHealthy)
	labtest.RequireReason(t, status.Conditions, v1alpha1.ConditionUpToDate, v1alpha1.ReasonAllUpdated)
	labtest.RequireReason(t, status.Conditions, v1alpha1.ConditionCredentialsSynced, v1alpha1.ReasonAllSynced)
	assert.Equal(t, f.target(), status.DeployedDigest)
	assert.Equal(t, f.poolLogin.source.ResourceVersion, status.SyncedSecrets.Pool.ResourceVersion)
	assert.Equal(t, f.globalLogin.source.ResourceVersion, status.SyncedSecrets.Platform.ResourceVersion)
	for _, node := range f.Nodes {
		object := f.NodeObject(t, node)
		assert.False(t, object.Spec.Unschedulable, "%s is cordoned", node.Name)
		assert.NotContains(t, object.Annotations, v1alpha1.SlotAnnotation, node.Name)
		assert.Equal(t, object.Annotations[v1alpha1.RebootAnnotation], object.Annotations[v1alpha1.RebootedAnnotation], node.Name)
		assert.True(t, fixtures.IsReady(object), "%s is not Ready", node.Name)
		for _, file := range []credentialFile{kubeletFile, bootcFile} {
			file.assertCurrent(t, f, node)
		}
	}
}

func (f *fixture) awaitConverged() {
	f.Await("all has converged", func(t *assert.CollectT) { f.converged(t) })
}

// requireExpectedBoots asks the hosts, and not Bootlace.
func (f *fixture) requireExpectedBoots() {
	for _, node := range f.Nodes {
		boots, err := node.Host().Journal()
		require.NoError(f.t, err)
		var booted []string
		for _, boot := range boots[1:] {
			booted = append(booted, boot.Digest)
		}
		require.Equal(f.t, f.boots, booted, "the images into which %s has rebooted", node.Name)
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

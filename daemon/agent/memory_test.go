package agent_test

import (
	"context"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"bootlace/controller/api/pullsecret"
	"bootlace/controller/api/v1alpha1"
	"bootlace/daemon/agent"
	"bootlace/daemon/options"
	"bootlace/tests/framework/fakebootc"
	"bootlace/tests/framework/fakenode"
	"bootlace/tests/framework/fakenode/memdisk"
)

// steppedRig is a daemon whose passes the test calls, on a host in memory.
type steppedRig struct {
	t      *testing.T
	host   *fakenode.Host
	pod    *memdisk.Disk
	node   *v1alpha1.BootcNode
	daemon *agent.Agent
	// The daemon is killed before the killAt-th of its changes, to the host or the API.
	changes, killAt int
}

type killed struct{}

func newSteppedRig(t *testing.T, release fakebootc.Release, killAt int) *steppedRig {
	r := &steppedRig{t: t, killAt: killAt}
	r.pod = memdisk.New(memdisk.State{pullsecret.MountPath + "/" + pullsecret.Key(source): {Data: string(login(password))}})
	r.node = &v1alpha1.BootcNode{Spec: spec{NodeUID: "uid", ManageImage: true, PullSecretRef: &source, PullSecretHash: pullsecret.Hash(login(password))}}
	var err error
	r.host, err = fakenode.New(fakenode.Config{
		Setup: fakebootc.Setup{Release: release},
		Puller: fakebootc.PullerFunc(func(_ context.Context, request fakebootc.PullRequest) (fakebootc.Image, error) {
			return fakebootc.Image{Digest: v1alpha1.DigestOf(request.Reference), Architecture: request.Architecture, Labels: version2.Labels()}, nil
		}),
		OnDown: func() { r.daemon = nil },
		BeforeCall: func(call fakenode.Call) error {
			if call.Changes {
				r.change()
			}
			return nil
		},
	})
	require.NoError(t, err)
	require.NoError(t, r.host.SetFaults(fakebootc.Faults{PullDelay: time.Second, ShutdownDelay: time.Second, BootDelay: time.Second}))
	t.Cleanup(func() { assert.NoError(t, r.host.Close()) })
	return r
}

func (r *steppedRig) change() {
	if r.changes++; r.changes == r.killAt {
		panic(killed{})
	}
}

func (r *steppedRig) Get() *v1alpha1.BootcNode { return r.node }

func (r *steppedRig) UpdateStatus(_ context.Context, node *v1alpha1.BootcNode) error {
	r.change()
	r.node = node
	return nil
}

func (r *steppedRig) pass() {
	defer func() {
		if cause := recover(); cause == (killed{}) {
			r.daemon = nil
		} else if cause != nil {
			panic(cause)
		}
	}()
	if r.daemon == nil {
		r.daemon = agent.New(agent.Config{Options: options.Options{BootcPollInterval: time.Hour}, Host: r.host, Pod: r.pod}, r)
	}
	r.daemon.KubeletPass(r.t.Context())
	r.daemon.ImagePass(r.t.Context())
}

// reach changes the spec, and runs the host and its daemon until the status answers that with these reasons.
func (r *steppedRig) reach(idle, degraded string, change func(*spec)) {
	r.t.Helper()
	r.node = r.node.DeepCopy()
	change(&r.node.Spec)
	r.node.Generation++
	for range 60 {
		time.Sleep(time.Second)
		if r.host.Step(); r.host.Up() {
			r.pass()
		}
		if status := r.node.Status; status.ObservedGeneration == r.node.Generation && r.daemon != nil &&
			condition(status, v1alpha1.ConditionIdle).Reason == idle && condition(status, v1alpha1.ConditionDegraded).Reason == degraded {
			return
		}
	}
	require.Failf(r.t, "the daemon is stuck", "it was killed at change %d, and reports %+v", r.killAt, r.node.Status.Conditions)
}

func desire(filler string) func(*spec) {
	return func(s *spec) {
		s.DesiredImage, s.DesiredImageState = "registry.example/os@sha256:"+strings.Repeat(filler, 64), v1alpha1.ImageStaged
	}
}

func (r *steppedRig) permit(soft bool) func(*spec) {
	return func(s *spec) {
		s.DesiredImageState = v1alpha1.ImageBooted
		s.Permit = &v1alpha1.Permit{
			ID: "permit-1", Action: v1alpha1.ActionBootStaged, ImageDigest: v1alpha1.DigestOf(s.DesiredImage), AllowSoftReboot: soft,
			NodeUID: s.NodeUID, Boot: r.node.Status.Boot, Deadline: metav1.NewTime(time.Now().Add(time.Hour)),
		}
	}
}

// TestKillBeforeEachChange counts the changes to files, units and the API in one life of
// a node. Then it lives that life once for each, and kills the daemon just before it.
func TestKillBeforeEachChange(t *testing.T) {
	t.Parallel()
	for release, soft := range map[fakebootc.Release]bool{fakebootc.ReleaseOstreeLock: true, fakebootc.ReleaseSwitchLock: false} {
		life := func(killAt int) (changes int) {
			synctest.Test(t, func(t *testing.T) {
				r := newSteppedRig(t, release, killAt)
				require.NoError(t, r.host.WriteFile(authFile, []byte(hostAuth)))
				r.reach(staged, healthy, desire("a"))
				state, err := r.host.State()
				require.NoError(t, err)
				require.True(t, state.Staged.Locked, "killed at change %d", killAt)

				r.reach(idle, healthy, r.permit(soft))
				r.reach(staged, healthy, desire("b"))
				r.reach(v1alpha1.ReasonReleased, healthy, func(s *spec) { s.ReleaseRequestedAt = new(metav1.Now()) })
				require.Empty(t, r.host.Leftovers(), "killed at change %d", killAt)

				boots, err := r.host.Journal()
				require.NoError(t, err)
				require.Len(t, boots, 2, "killed at change %d", killAt)
				assert.Equal(t, state.Staged.Digest, boots[1].Digest)
				assert.Equal(t, soft, boots[1].Soft())
				changes = r.changes
			})
			return changes
		}
		changes := life(0)
		for n := range changes {
			life(n + 1)
		}
		t.Logf("%s: %d changes", release, changes)
	}
}

func TestAnImageThatCannotBeUnlockedIsReportedAndRetried(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		r := newSteppedRig(t, fakebootc.ReleaseUpgradeLock, 0)
		r.reach(staged, healthy, desire("a"))
		require.NoError(t, r.host.SetFaults(fakebootc.Faults{ArmingFails: true}))
		r.reach(rebooting, v1alpha1.ReasonRebootFailed, r.permit(false))
		assert.Equal(t, fakebootc.InitialVersion, r.host.NextBoot().Version)

		require.NoError(t, r.host.SetFaults(fakebootc.Faults{}))
		r.reach(idle, healthy, func(*spec) {})
		assert.Equal(t, "2.0", r.node.Status.Booted.Version)
	})
}

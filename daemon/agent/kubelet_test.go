package agent_test

import (
	"bytes"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"bootlace/controller/api/pullsecret"
	"bootlace/controller/api/v1alpha1"
	"bootlace/tests/framework/fakenode"
)

const kubeletsOwn = "{\n\t\"auths\": {\"own.example\": {\"auth\": \"dTpvd24=\"}}\n}"

// newKubeletRig has joined, and has a config.json of its own.
func newKubeletRig(t *testing.T, config fakenode.Config) *rig {
	t.Helper()
	r := newRig(t, settings{Config: config, kubelet: true})
	require.NoError(t, r.host.WriteFile(fakenode.KubeletConfig, []byte(kubeletsOwn)))
	r.join()
	return r
}

func (r *rig) setGlobal(secret []byte) {
	r.edit(func(s *spec) { s.KubeletCredentials.Hash = pullsecret.Hash(secret) })
	r.mount(pullsecret.GlobalMountPath, pullsecret.GlobalKey, secret)
}

func (r *rig) awaitKubelet(state v1alpha1.KubeletCredentialsState) (status v1alpha1.KubeletCredentialsStatus) {
	r.t.Helper()
	require.EventuallyWithT(r.t, func(c *assert.CollectT) {
		node := r.node()
		status = node.Status.KubeletCredentials
		require.Equal(c, node.Spec.KubeletCredentials, status.Answers)
		require.Equal(c, state, status.State, status.Message)
	}, timeout, tick)
	return status
}

func (r *rig) permitRestart(changes ...func(*v1alpha1.Permit)) {
	boot, err := r.host.Boot(r.t.Context())
	require.NoError(r.t, err)
	r.edit(func(s *spec) {
		s.RestartPermit = &v1alpha1.Permit{
			ID: "restart-1", Action: v1alpha1.ActionRestartKubelet, NodeUID: s.NodeUID, Boot: boot.Boot,
			Deadline: metav1.NewTime(time.Now().Add(time.Hour)),
		}
		for _, change := range changes {
			change(s.RestartPermit)
		}
	})
}

func (r *rig) kubeletConfig() string {
	content, _ := r.host.ReadFile(fakenode.KubeletConfig)
	return string(content)
}

func TestKubeletIsRestartedOnceThroughCrashes(t *testing.T) {
	t.Parallel()
	r := newKubeletRig(t, fakenode.Config{NoBootc: true})
	r.edit(func(s *spec) { s.ManageImage = false })
	r.setGlobal(login(password))
	r.awaitKubelet(v1alpha1.KubeletWritten)
	r.await(idle, healthy)
	r.stopDaemon()
	r.permitRestart()
	// It dies once it has said "restarting", and again once it has asked systemd.
	said := false
	r.with(func() {
		r.crashAfter = func(n int) bool {
			first := !said && r.calls[n-1] == "API write"
			said = said || first
			return first || strings.HasPrefix(r.calls[n-1], "Restart")
		}
	})
	r.startDaemon(nil)

	status := r.awaitKubelet(v1alpha1.KubeletInUse)
	starts := r.host.KubeletStarts()
	require.Len(t, starts, 2)
	assert.Equal(t, "restart-1", status.HandledPermit)
	assert.WithinRange(t, status.RestartedAt.Time, starts[0].At.Add(-time.Second), starts[1].At)
	assert.Contains(t, string(starts[1].Config), images.Listener.Addr().String())
	assert.Contains(t, string(starts[1].Config), "own.example")
	r.leave()
	assert.Zero(t, r.node().Status.KubeletCredentials)
}

func TestKubeletThatFailsGetsItsOldFileBack(t *testing.T) {
	t.Parallel()
	r := newKubeletRig(t, fakenode.Config{})
	r.host.CrashKubeletIf(func(config []byte) bool { return !bytes.Equal(config, []byte(kubeletsOwn)) })
	r.setGlobal(login(password))
	r.permitRestart()
	assert.Equal(t, "restart-1", r.awaitKubelet(v1alpha1.KubeletRestartFailed).HandledPermit)
	starts := r.host.KubeletStarts()
	require.Len(t, starts, 1+3+1)
	assert.False(t, starts[4].Crashes)
	r.await(idle, healthy)
}

func TestKubeletFileIsRepairedAndWithdrawnWithoutItsMount(t *testing.T) {
	t.Parallel()
	r := newKubeletRig(t, fakenode.Config{})
	r.setGlobal(login(password))
	r.awaitKubelet(v1alpha1.KubeletWritten)
	ours := r.kubeletConfig()
	require.NoError(t, r.host.WriteFile(fakenode.KubeletConfig, []byte(kubeletsOwn)))
	r.eventually("it is repaired", func() bool { return r.kubeletConfig() == ours })
	r.strayReboot()
	r.awaitKubelet(v1alpha1.KubeletInUse)
	r.await(idle, healthy)

	r.stopDaemon()
	assert.NotContains(t, strings.Join(r.undoCommands(), " "), fakenode.KubeletDir)
	r.unmountKubeletDir()
	r.startDaemon(nil)
	r.leave()
	assert.Positive(t, r.count(`"install" "-m" "644"`))
}

func TestDownloadUsesTheGlobalSecretBelowThePools(t *testing.T) {
	t.Parallel()
	r := newKubeletRig(t, fakenode.Config{})
	wrong := login("battery-staple")
	r.edit(func(s *spec) { s.KubeletCredentials.Hash = pullsecret.Hash(wrong) })
	r.want(push(t, version2))
	r.await(staging, healthy)
	r.awaitKubelet(v1alpha1.KubeletWaiting)
	assert.Zero(t, r.downloads())
	r.setGlobal(wrong)
	r.await(staged, healthy)

	r.edit(func(s *spec) { s.PullSecretRef, s.PullSecretHash, s.DesiredImage = nil, "", "" })
	r.await(idle, healthy)
	r.want(push(t, version2))
	r.await(staging, v1alpha1.ReasonStagingFailed)
	r.setGlobal(login(password))
	r.await(staged, healthy)
	r.leave()
}

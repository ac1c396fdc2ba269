package agent_test

import (
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"bootlace/controller/api/v1alpha1"
	"bootlace/daemon/host"
	"bootlace/daemon/internal/hostexec"
	"bootlace/daemon/internal/kubeletauth"
	"bootlace/tests/framework/fakenode"
)

// mounts is a host of whose files the daemon sees only some.
type mounts struct {
	host.Host
	disk host.Disk
}

func (m mounts) Disk() host.Disk { return m.disk }

// unmountKubeletDir leaves the next daemon the host's /run alone.
func (r *rig) unmountKubeletDir() {
	disk := host.Dir(r.t.TempDir())
	require.NoError(r.t, os.Symlink(filepath.Join(r.host.Root(), "run"), disk.Path("/run")))
	r.config.Host = mounts{r.host, disk}
}

// newReleasedRig has left its pool, and has no daemon.
func newReleasedRig(t *testing.T) *rig {
	t.Helper()
	r := newKubeletRig(t, fakenode.Config{})
	r.await(idle, healthy)
	r.leave()
	r.stopDaemon()
	return r
}

// Its pod is about to be removed, and a command that is cut short would stay on the host.
func TestADaemonThatStartsOnAReleasedHostRunsNothing(t *testing.T) {
	t.Parallel()
	r := newReleasedRig(t)
	r.unmountKubeletDir()
	launched := r.count("Launch")
	require.Positive(t, launched)
	launches := func() bool { return r.count("Launch") > launched }

	r.startDaemon(nil)
	require.Never(t, launches, aWhile, tick, "under a BootcNode that says Released")
	r.api.delete()
	require.Never(t, launches, aWhile, tick, "when that BootcNode goes")
	r.stopDaemon()
	r.startDaemon(nil)
	require.Never(t, launches, aWhile, tick, "when it has gone already")

	r.join()
	r.eventually("a host that is taken back is searched for our record", func() bool { return r.count(kubeletauth.RecordName) > 0 })
}

func TestAHostWhoseReleaseIsCancelledIsSearchedForOurRecord(t *testing.T) {
	t.Parallel()
	r := newReleasedRig(t)
	r.unmountKubeletDir()
	searches := func() bool { return r.count(kubeletauth.RecordName) > 0 }
	r.startDaemon(nil)
	require.Never(t, searches, aWhile, tick)

	r.edit(func(s *spec) { s.ReleaseRequestedAt = nil })
	r.eventually("it is searched", searches)
}

func TestAWithdrawalWithoutTheMountSurvivesItsBootcNode(t *testing.T) {
	t.Parallel()
	r := newKubeletRig(t, fakenode.Config{})
	r.setGlobal(login(password))
	r.awaitKubelet(v1alpha1.KubeletWritten)
	r.stopDaemon()
	r.edit(func(s *spec) { s.KubeletCredentials.Hash = "" })
	r.unmountKubeletDir()

	begun, deleted := make(chan struct{}), make(chan struct{})
	pause := sync.OnceFunc(func() { close(begun); <-deleted })
	r.host.AfterWrite(func(call string) {
		if strings.Contains(call, `"install"`) {
			pause()
		}
	})
	r.startDaemon(nil)
	select {
	case <-begun:
	case <-time.After(timeout):
		require.Fail(t, "the withdrawal did not begin")
	}
	r.api.delete()
	time.Sleep(aWhile) // The daemon's watch brings the news.
	close(deleted)
	r.eventually("nothing is left", func() bool { return len(r.host.Leftovers()) == 0 })
}

func TestWhatADaemonWithoutTheMountLeftIsClearedByAnyNextOne(t *testing.T) {
	t.Parallel()
	for name, change := range map[string]func(*rig){
		"with the mount":      func(*rig) {},
		"without the mount":   (*rig).unmountKubeletDir,
		"without a BootcNode": func(r *rig) { r.unmountKubeletDir(); r.api.delete() },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newReleasedRig(t)
			const handover = host.RunDir + "/kubelet.handover"
			require.NoError(t, os.WriteFile(filepath.Join(r.host.Root(), handover), login(password), 0o600))
			cutShort := hostexec.Slot{Host: r.host, Name: "kubelet-file"}
			require.NoError(t, cutShort.Start(t.Context(), nil, "cat", fakenode.KubeletConfig))
			require.Subset(t, r.host.Leftovers(), []string{"file " + handover, "unit bootlace-kubelet-file.service"})

			change(r)
			r.startDaemon(nil)
			r.eventually("nothing is left", func() bool { return len(r.host.Leftovers()) == 0 })
		})
	}
}

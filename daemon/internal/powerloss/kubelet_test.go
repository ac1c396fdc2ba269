package powerloss_test

import (
	"context"
	"errors"
	"io/fs"
	"path"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"

	"bootlace/controller/api/pullsecret"
	"bootlace/controller/api/v1alpha1"
	"bootlace/daemon/decide"
	"bootlace/daemon/host"
	"bootlace/daemon/internal/hostexec"
	"bootlace/daemon/internal/hostfile"
	"bootlace/daemon/internal/kubeletauth"
	"bootlace/tests/framework/fakenode"
	"bootlace/tests/framework/fakenode/memdisk"
)

const kubeletDir = "/kubelet"

// machine has a disk and coreutils, and a systemd that cannot tell its boot, so no kubelet is restarted.
type machine struct {
	host.Host
	disk host.Disk
}

func (m machine) Disk() host.Disk { return m.disk }

func (machine) Boot(context.Context) (decide.Boot, error) { return decide.Boot{}, fakenode.ErrDown }

func (machine) Service(context.Context, string) (decide.Service, error) {
	return decide.Service{PID: 2}, nil
}

func (machine) Drain(context.Context) error { return nil }

func (m machine) Run(_ context.Context, _ []string, argv ...string) ([]byte, error) {
	err := fakenode.Coreutil(m.disk, argv)
	if err != nil {
		err = &hostexec.Error{Exit: &decide.Exit{Status: 1}, Stderr: strings.Replace(err.Error(), "no such", "No such", 1)}
	}
	return nil, err
}

func (m machine) ReadFile(_ context.Context, name string) ([]byte, bool, error) {
	data, err := hostfile.Read(m.disk, name)
	return data, data != nil || name == "/proc/2/environ", err
}

// mounts decides whether the daemon finds the kubelet's folder mounted.
type mounts struct {
	host.Disk
	stat error
}

func (m mounts) Stat(string) (fs.FileInfo, error) { return nil, m.stat }

// syncingKubelet starts the daemon's own loop. stat is nil if the folder is mounted.
func syncingKubelet(secret string, stat error) func(*memdisk.Disk) func() error {
	node := &v1alpha1.BootcNode{}
	node.Spec.KubeletCredentials.Hash = pullsecret.Hash([]byte(secret))
	pod := memdisk.New(state{path.Join(pullsecret.GlobalMountPath, pullsecret.GlobalKey): {Data: secret}})
	return func(disk *memdisk.Disk) func() error {
		m := machine{disk: mounts{disk, stat}}
		syncer := kubeletauth.NewSyncer(kubeletauth.Config{
			Host: m, Shell: m, Pod: pod, Dir: kubeletDir, Node: func() *v1alpha1.BootcNode { return node },
			Report: func(_ context.Context, _ *v1alpha1.BootcNode, status v1alpha1.BootcNodeStatus, _ bool) error {
				if message := status.KubeletCredentials.Message; message != "" {
					return errors.New(message)
				}
				return nil
			},
		})
		return func() error {
			_, err := syncer.Pass(context.Background())
			return err
		}
	}
}

var kubeletConfig = sharedFile{
	path: kubeletDir + "/" + kubeletauth.ConfigName, empty: hostWith(nil, kubeletDir, host.RunDir),
	write:   func(ours logins) func(*memdisk.Disk) func() error { return syncingKubelet(ours.file().Data, nil) },
	restore: syncingKubelet("", nil),
}

func TestKubeletConfig(t *testing.T) {
	t.Parallel()
	kubeletConfig.checkAll(t)
}

func TestKubeletConfigIsRestoredWithoutItsMount(t *testing.T) {
	t.Parallel()
	f := kubeletConfig
	f.restore = syncingKubelet("", fs.ErrNotExist)
	synctest.Test(t, func(t *testing.T) {
		written, untouched := f.histories(t)
		h := written["own file"]
		f.checkFrom(t, h, f.restoring(h.original))
		h = untouched["no file"]
		f.checkFrom(t, h, f.writing(first, h.own), f.restoring(h.original))
	})

	require.NoError(t, f.restore(memdisk.New(emptyRun))(), "a host need not have the folder")
}

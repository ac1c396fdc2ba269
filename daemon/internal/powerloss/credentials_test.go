package powerloss_test

import (
	"context"
	"fmt"
	"path"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"bootlace/controller/api/cabundle"
	"bootlace/controller/api/proxy"
	"bootlace/controller/api/pullsecret"
	"bootlace/controller/api/v1alpha1"
	"bootlace/daemon/decide"
	"bootlace/daemon/host"
	"bootlace/daemon/internal/bootcauth"
	"bootlace/tests/framework/fakenode"
	"bootlace/tests/framework/fakenode/memdisk"
)

// /run is in memory on most hosts. Here it outlasts the power, which is the harder case.
var emptyRun = hostWith(nil, host.RunDir, host.OstreeDir)

type noInstalledFiles struct{}

func (noInstalledFiles) ReadFile(context.Context, string) ([]byte, bool, error) {
	return nil, false, nil
}

func newStore(disk *memdisk.Disk, mounted state) *bootcauth.Store {
	return &bootcauth.Store{Disk: disk, Pod: memdisk.New(mounted), Commands: noInstalledFiles{}}
}

func syncing(spec v1alpha1.BootcNodeSpec, mounted state) func(*memdisk.Disk) func() error {
	return func(disk *memdisk.Disk) func() error {
		store := newStore(disk, mounted)
		return func() error {
			inForce, err := store.Sync(context.Background(), spec)
			if err == nil && inForce != decide.HashesOf(spec) {
				return fmt.Errorf("%+v is in force", inForce)
			}
			return err
		}
	}
}

var bootcAuth = sharedFile{
	path: bootcauth.AuthFile, empty: emptyRun,
	write: func(ours logins) func(*memdisk.Disk) func() error {
		ref, secret := v1alpha1.SecretReference{Namespace: "team", Name: "pull"}, []byte(ours.file().Data)
		spec := v1alpha1.BootcNodeSpec{PullSecretRef: &ref, PullSecretHash: pullsecret.Hash(secret)}
		return syncing(spec, state{path.Join(pullsecret.MountPath, pullsecret.Key(ref)): ours.file()})
	},
	restore: syncing(v1alpha1.BootcNodeSpec{}, nil),
}

func TestBootcAuthFile(t *testing.T) {
	t.Parallel()
	bootcAuth.checkAll(t)
}

func TestADaemonCanFinishTheUndoCommands(t *testing.T) {
	written, _ := bootcAuth.histories(t)
	h := written["own file"]
	disk := memdisk.New(h.before)
	commands, err := newStore(disk, nil).UndoCommands(t.Context())
	require.NoError(t, err)
	restoring := bootcAuth.restoring(h.original)
	for _, argv := range commands {
		require.NoError(t, fakenode.Coreutil(disk, argv))
		reach(t, disk.Live(), restoring)
	}
	require.NoError(t, restoring.Reached(disk.Live()))
}

func TestCABundleAndProxy(t *testing.T) {
	t.Parallel()
	const caFile, proxyFile = host.RunDir + "/ca/" + cabundle.Key, host.RunDir + "/proxy.env"
	writing := func(version string) memdisk.Goal {
		settings := proxy.Settings{HTTPSProxy: "http://u:" + version + "@proxy.example"}
		mounted := state{path.Join(cabundle.MountPath, cabundle.Key): {Data: version}}
		for key, value := range settings.Data() {
			mounted[path.Join(proxy.MountPath, key)] = entry{Data: string(value)}
		}
		spec := v1alpha1.BootcNodeSpec{TrustedCAHash: pullsecret.Hash([]byte(version)), ProxyHash: settings.Hash()}
		return memdisk.Goal{Name: "writing " + version, Start: syncing(spec, mounted), Reached: func(got state) error {
			if !strings.Contains(got[proxyFile].Data, settings.HTTPSProxy) {
				return fmt.Errorf("%s should name %s", proxyFile, settings.HTTPSProxy)
			}
			return exactly(changed(emptyRun, state{
				path.Dir(caFile): memdisk.Folder, caFile: {Data: version, Mode: 0o644}, proxyFile: {Data: got[proxyFile].Data, Mode: 0o600},
			}))(got)
		}}
	}
	removing := memdisk.Goal{Name: "removing", Start: syncing(v1alpha1.BootcNodeSpec{}, nil), Reached: exactly(emptyRun)}
	checkFrom := func(before state, goals ...memdisk.Goal) {
		check(t, memdisk.Scenario{Before: before, Change: goals[0], Instead: goals[1:], Sound: oldOrNew(t, before, goals, caFile, proxyFile)})
	}
	written := reach(t, emptyRun, writing("first"))
	checkFrom(emptyRun, writing("first"), removing)
	checkFrom(written, writing("second"), writing("first"), removing)
	checkFrom(written, removing, writing("first"))
}

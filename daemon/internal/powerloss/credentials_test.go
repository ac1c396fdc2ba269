package powerloss_test

import (
	"context"
	"fmt"
	"maps"
	"path"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"bootlace/controller/api/cabundle"
	"bootlace/controller/api/proxy"
	"bootlace/controller/api/pullsecret"
	"bootlace/controller/api/v1alpha1"
	"bootlace/daemon/host"
	"bootlace/daemon/internal/bootcauth"
	"bootlace/daemon/internal/hostfile"
	"bootlace/daemon/internal/powerloss"
)

const volume = "/volume"

// /run is in memory on most hosts. Here it outlasts the power, which is the harder case.
var emptyRun = hostWith(nil, host.RunDir, host.OstreeDir)

// withVolume adds the pod's volume, which is not on the host's disk.
type withVolume struct {
	hostfile.Disk
	files map[string][]byte
}

func (d withVolume) ReadFile(name string) ([]byte, error) {
	if path.Dir(name) == volume {
		return d.files[path.Base(name)], nil
	}
	return d.Disk.ReadFile(name)
}

type noInstalledFiles struct{}

func (noInstalledFiles) ReadFile(context.Context, string) ([]byte, bool, error) {
	return nil, false, nil
}

func newStore(disk *powerloss.Disk, mounted map[string][]byte) *bootcauth.Store {
	return &bootcauth.Store{
		Files: hostfile.Files{Disk: withVolume{disk, mounted}}, Commands: noInstalledFiles{}, Root: "/",
		PullSecretsDir: volume, TrustedCADir: volume, ProxyDir: volume,
	}
}

func syncing(spec v1alpha1.BootcNodeSpec, mounted map[string][]byte) func(*powerloss.Disk) func() error {
	return func(disk *powerloss.Disk) func() error {
		store := newStore(disk, mounted)
		return func() error {
			inForce, err := store.Sync(context.Background(), spec)
			if err == nil && inForce != bootcauth.HashesOf(spec) {
				return fmt.Errorf("%+v is in force", inForce)
			}
			return err
		}
	}
}

var bootcAuth = loan{
	path: bootcauth.AuthFile, empty: emptyRun,
	lend: func(ours logins) func(*powerloss.Disk) func() error {
		ref, secret := v1alpha1.SecretReference{Namespace: "team", Name: "pull"}, []byte(ours.file().Data)
		spec := v1alpha1.BootcNodeSpec{PullSecretRef: &ref, PullSecretHash: pullsecret.Hash(secret)}
		return syncing(spec, map[string][]byte{pullsecret.Key(ref): secret})
	},
	giveBack: syncing(v1alpha1.BootcNodeSpec{}, nil),
}

func TestBootcAuthFile(t *testing.T) {
	t.Parallel()
	bootcAuth.checkAll(t)
}

func TestADaemonCanFinishTheUndoCommands(t *testing.T) {
	lent, _ := bootcAuth.histories(t)
	h := lent["own file"]
	disk := powerloss.NewDisk(h.before)
	commands, err := newStore(disk, nil).UndoCommands(t.Context())
	require.NoError(t, err)
	restoring := bootcAuth.restoring(h.original)
	for _, argv := range commands {
		require.NoError(t, coreutil(disk, argv))
		reach(t, disk.Live(), restoring)
	}
	require.NoError(t, restoring.Reached(disk.Live()))
}

func TestCABundleAndProxy(t *testing.T) {
	t.Parallel()
	const caFile, proxyFile = host.RunDir + "/ca/" + cabundle.Key, host.RunDir + "/proxy.env"
	writing := func(version string) powerloss.Goal {
		settings := proxy.Settings{HTTPSProxy: "http://u:" + version + "@proxy.example"}
		mounted := map[string][]byte{cabundle.Key: []byte(version)}
		maps.Copy(mounted, settings.Data())
		spec := v1alpha1.BootcNodeSpec{TrustedCAHash: pullsecret.Hash([]byte(version)), ProxyHash: settings.Hash()}
		return powerloss.Goal{Name: "writing " + version, Start: syncing(spec, mounted), Reached: func(got state) error {
			if !strings.Contains(got[proxyFile].Data, settings.HTTPSProxy) {
				return fmt.Errorf("%s should name %s", proxyFile, settings.HTTPSProxy)
			}
			return exactly(changed(emptyRun, state{
				path.Dir(caFile): powerloss.Folder, caFile: {Data: version, Mode: 0o644}, proxyFile: {Data: got[proxyFile].Data, Mode: 0o600},
			}))(got)
		}}
	}
	removing := powerloss.Goal{Name: "removing", Start: syncing(v1alpha1.BootcNodeSpec{}, nil), Reached: exactly(emptyRun)}
	checkFrom := func(before state, goals ...powerloss.Goal) {
		check(t, powerloss.Scenario{Before: before, Change: goals[0], Instead: goals[1:], Sound: oldOrNew(t, before, goals, caFile, proxyFile)})
	}
	written := reach(t, emptyRun, writing("first"))
	checkFrom(emptyRun, writing("first"), removing)
	checkFrom(written, writing("second"), writing("first"), removing)
	checkFrom(written, removing, writing("first"))
}

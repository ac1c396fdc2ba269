package powerloss_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"bootlace/controller/api/pullsecret"
	"bootlace/controller/api/v1alpha1"
	"bootlace/daemon/decide"
	"bootlace/daemon/host"
	"bootlace/daemon/internal/hostfile"
	"bootlace/daemon/internal/kubeletauth"
	"bootlace/daemon/internal/kubeletrecord"
	"bootlace/daemon/internal/powerloss"
)

const kubeletDir = "/kubelet"

// now stands still, so that records which say the same are the same.
var now = time.Unix(60, 0).UTC()

// keeper takes the steps that package decide plans, as package agent does, with
// no API server and no kubelet to restart.
type keeper struct {
	folder kubeletauth.Folder
	secret []byte
}

func (k keeper) pass() error {
	ctx := context.Background()
	for range 8 {
		facts, err := k.observe(ctx)
		if err != nil {
			return err
		}
		plan := decide.NextForKubelet(facts)
		switch plan.Action {
		case decide.KubeletWait:
			if plan.Status.Message != "" {
				return errors.New(plan.Status.Message)
			}
			return nil
		case decide.KubeletWrite:
			if err := k.folder.Put(ctx, kubeletauth.ConfigName, plan.File); err != nil {
				return err
			}
			plan.Record.Since, plan.Record.InUse = now, false
		default:
		}
		if err := kubeletrecord.Save(ctx, k.folder, plan.Record); err != nil {
			return err
		}
	}
	return errors.New("it does not settle")
}

func (k keeper) observe(ctx context.Context) (facts decide.KubeletFacts, err error) {
	facts = decide.KubeletFacts{Now: now, Node: &v1alpha1.BootcNode{}, Secret: k.secret, Systemd: &decide.KubeletSystemd{}}
	facts.Node.Spec.KubeletCredentials.Hash = pullsecret.Hash(k.secret)
	facts.Record, err = kubeletrecord.Load(ctx, k.folder)
	if err == nil && (facts.Record.Exists() || k.secret != nil) {
		facts.File, facts.ModifiedAt, err = k.folder.Read(ctx, kubeletauth.ConfigName)
	}
	return facts, err
}

func keeping(secret []byte) func(*powerloss.Disk) func() error {
	return func(disk *powerloss.Disk) func() error {
		files := hostfile.Files{Disk: disk}
		k := keeper{kubeletauth.MountedOn(files, kubeletDir), secret}
		return func() error { return errors.Join(k.pass(), kubeletauth.Unmounted{Files: files}.RemoveHandover()) }
	}
}

var kubeletConfig = loan{
	path: kubeletDir + "/" + kubeletauth.ConfigName, empty: hostWith(nil, kubeletDir, host.RunDir),
	lend:     func(ours logins) func(*powerloss.Disk) func() error { return keeping([]byte(ours.file().Data)) },
	giveBack: keeping(nil),
}

func TestKubeletConfig(t *testing.T) {
	t.Parallel()
	kubeletConfig.checkAll(t)
}

func TestKubeletConfigIsRestoredWithoutItsMount(t *testing.T) {
	t.Parallel()
	l := kubeletConfig
	l.giveBack = func(disk *powerloss.Disk) func() error {
		return keeper{folder: kubeletauth.Unmounted{
			Dir: kubeletDir, Files: hostfile.Files{Disk: disk}, Shell: shell{disk},
		}}.pass
	}
	lent, untouched := l.histories(t)
	h := lent["own file"]
	l.checkFrom(t, h, l.restoring(h.original))
	h = untouched["no file"]
	l.checkFrom(t, h, l.lending(first, h.own), l.restoring(h.original))

	require.NoError(t, l.giveBack(powerloss.NewDisk(emptyRun))(), "a host need not have the folder")
}

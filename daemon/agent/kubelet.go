package agent

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"sync/atomic"
	"time"

	"bootlace/controller/api/pullsecret"
	"bootlace/controller/api/v1alpha1"
	"bootlace/controller/process"
	"bootlace/daemon/decide"
	"bootlace/daemon/internal/hostexec"
	"bootlace/daemon/internal/hostfile"
	"bootlace/daemon/internal/kubeletauth"
	"bootlace/daemon/internal/kubeletrecord"
)

// keeper keeps the kubelet's config.json, and that part of the status. It has a
// loop of its own, because bootc can hold up the agent's for minutes.
type keeper struct {
	Config
	node *nodeClient
	// folder is nil if nothing of ours can be in it.
	folder  kubeletauth.Folder
	mounted bool
	// byCommand is the folder for a daemon without the mount: this one, or an earlier one.
	byCommand kubeletauth.Unmounted
	// foundRecord is whether a record was in the folder at the last look.
	foundRecord bool
	tookOver    bool

	// restoredFor is the latest BootcNode under which nothing of ours was found
	// in the folder. restored is told when that changes.
	restoredFor atomic.Pointer[v1alpha1.BootcNode]
	restored    process.Wakeup
	setbacks    int
}

func newKeeper(config Config, node *nodeClient, restored process.Wakeup) *keeper {
	k := &keeper{Config: config, node: node, restored: restored}
	commands := hostexec.Slot{Host: k.Host, Root: k.Options.HostRoot, Name: "kubelet-file"}
	k.byCommand = kubeletauth.Unmounted{Commands: commands, Dir: k.Options.KubeletDir}
	switch _, err := os.Stat(k.localDir()); {
	case k.Options.KubeletDir == "":
	case err == nil:
		k.folder, k.mounted = kubeletauth.Mounted(k.localDir()), true
	default:
		k.folder = k.byCommand
	}
	return k
}

func (k *keeper) localDir() string { return filepath.Join(k.Options.HostRoot, k.Options.KubeletDir) }

// watchFiles leaves out the kubelet's other files, and our own record.
func (k *keeper) watchFiles() fileWatcher {
	if !k.mounted {
		return fileWatcher{}
	}
	files := watchFiles(k.Log, k.GlobalSecretDir, k.localDir())
	files.ignores = func(name string) bool {
		base := filepath.Base(name)
		return filepath.Dir(name) == k.localDir() && base != kubeletauth.ConfigName && base != kubeletauth.LegacyName
	}
	return files
}

// holdsUp reports whether a node that is leaving must wait for the kubelet's file.
func (k *keeper) holdsUp(facts decide.Facts) bool {
	node, restored := facts.Node, k.restoredFor.Load()
	switch {
	case facts.PodIsGoing():
		return false
	case node.Status.KubeletCredentials.State != "":
		return true
	default:
		return restored == nil || restored.UID != node.UID || restored.Generation < node.Generation
	}
}

func (k *keeper) run(ctx context.Context, changed process.Wakeup) {
	for ctx.Err() == nil {
		next := earliest(time.Now().Add(k.Options.BootcPollInterval), k.pass(ctx))
		select {
		case <-time.After(time.Until(next)):
		case <-changed:
		case <-ctx.Done():
		}
	}
}

// pass takes steps until there is none to take, and returns when to look again.
func (k *keeper) pass(ctx context.Context) time.Time {
	for range maxSteps {
		facts, err := k.observe(ctx)
		if err != nil {
			return k.failed(ctx, facts, err)
		}
		plan := decide.NextForKubelet(facts)
		if plan.Action == decide.KubeletAsk {
			facts.Systemd, facts.Now = k.askSystemd(ctx), time.Now()
			plan = decide.NextForKubelet(facts)
		}
		switch {
		case plan.Action == decide.KubeletWait:
			return k.settle(ctx, facts, plan)
		case plan.Action == decide.KubeletRestart && plan.Record.Restart.Tries == 1:
			if err := k.report(ctx, facts.Node, plan.Status, true); err != nil {
				return k.setBack(ctx, err)
			}
		}
		if err := k.act(ctx, plan); err != nil {
			return k.failed(ctx, facts, err)
		}
	}
	return k.setBack(ctx, fmt.Errorf("the kubelet's file did not settle in %d steps", maxSteps))
}

func (k *keeper) observe(ctx context.Context) (facts decide.KubeletFacts, err error) {
	facts = decide.KubeletFacts{
		Now: time.Now(), Node: k.node.current(),
		Path: path.Join(k.Options.KubeletDir, kubeletauth.ConfigName), Unit: k.Options.KubeletUnit,
	}
	// A command that the pod's end cuts short stays on the host. Only known credentials are worth that.
	if k.folder == nil || !k.mounted && !k.foundRecord && (decide.Facts{Node: facts.Node}).PodIsGoing() {
		return facts, nil
	}
	if facts.Record, err = kubeletrecord.Load(ctx, k.folder); err != nil {
		return facts, err
	}
	k.foundRecord = facts.Record.Exists()
	switch {
	case k.mounted && facts.Asked().Hash != "":
		facts.Secret, _ = hostfile.Read(filepath.Join(k.GlobalSecretDir, pullsecret.GlobalKey)) // Unreadable is Waiting.
	case !k.foundRecord:
		if !k.mounted {
			k.folder = nil // Nothing is written without the mount, so once is enough.
		}
		return facts, nil
	}
	if facts.File, facts.ModifiedAt, err = k.folder.Read(ctx, kubeletauth.ConfigName); err != nil {
		return facts, err
	}
	legacy, _, err := k.folder.Read(ctx, kubeletauth.LegacyName)
	facts.Legacy, facts.Now = legacy.Data, time.Now()
	return facts, err
}

func (k *keeper) askSystemd(ctx context.Context) *decide.KubeletSystemd {
	boot, bootErr := k.Host.Boot(ctx)
	kubelet, err := k.Host.Service(ctx, k.Options.KubeletUnit)
	if err := errors.Join(bootErr, err); err != nil {
		k.Log.V(1).Info("Cannot ask systemd about the kubelet", "error", err)
		return &decide.KubeletSystemd{}
	}
	return &decide.KubeletSystemd{Boot: boot, Kubelet: kubelet}
}

func (k *keeper) act(ctx context.Context, plan decide.KubeletPlan) error {
	record := plan.Record
	switch plan.Action {
	case decide.KubeletWrite:
		if err := k.folder.Put(ctx, kubeletauth.ConfigName, plan.File); err != nil {
			return err
		}
		record.Since, record.InUse = time.Now(), false
		k.Log.Info("Changed the kubelet's config.json")
	case decide.KubeletRestart:
		if err := kubeletrecord.Save(ctx, k.folder, record); err != nil {
			return err
		}
		k.Log.Info("Restarting the kubelet", "try", record.Restart.Tries)
		if err := k.Host.Restart(ctx, k.Options.KubeletUnit); err != nil {
			record.Restart.Refusal = err.Error()
		}
		record.Restart.Requested = true
	default:
	}
	return kubeletrecord.Save(ctx, k.folder, record)
}

func (k *keeper) settle(ctx context.Context, facts decide.KubeletFacts, plan decide.KubeletPlan) time.Time {
	if err := errors.Join(k.report(ctx, facts.Node, plan.Status, false), k.takeOver(ctx)); err != nil {
		return earliest(k.setBack(ctx, err), plan.Until)
	}
	k.setbacks = 0
	if facts.Node != nil && facts.Node.Spec.ReleaseRequestedAt != nil && !facts.Record.Exists() {
		if k.restoredFor.Swap(facts.Node) != facts.Node {
			k.restored.Notify()
		}
	}
	if plan.Status.State == v1alpha1.KubeletWaiting {
		return time.Now().Add(transitPoll)
	}
	return plan.Until
}

// takeOver clears what an earlier daemon left of its commands. It needs systemd,
// so it comes after the work on a mounted folder, which does not.
func (k *keeper) takeOver(ctx context.Context) error {
	if k.tookOver {
		return nil
	}
	if err := k.byCommand.Commands.Drain(ctx); err != nil {
		return err
	}
	err := k.byCommand.RemoveHandover()
	k.tookOver = err == nil
	return err
}

// failed reports an error, except on a host that has no part in all this as far as we know.
func (k *keeper) failed(ctx context.Context, facts decide.KubeletFacts, err error) time.Time {
	if node := facts.Node; node != nil && (facts.Asked().Hash != "" || facts.Record.Exists() || node.Status.KubeletCredentials.State != "") {
		err = errors.Join(err, k.report(ctx, node, facts.Failed(err.Error()), false))
	}
	return k.setBack(ctx, err)
}

func (k *keeper) setBack(ctx context.Context, err error) time.Time {
	if ctx.Err() == nil && !isStale(err) {
		k.Log.Error(err, "Trying the kubelet's credentials again later")
	}
	k.setbacks++
	return time.Now().Add(min(decide.Backoff(k.setbacks), maxSetback))
}

func (k *keeper) report(ctx context.Context, node *v1alpha1.BootcNode, part v1alpha1.KubeletCredentialsStatus, confirm bool) error {
	if node == nil {
		return nil
	}
	status := *node.Status.DeepCopy()
	status.KubeletCredentials = part
	return k.node.report(ctx, node, status, confirm)
}

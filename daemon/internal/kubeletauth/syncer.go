// Package kubeletauth keeps the global pull secret in the kubelet's config.json, and
// restarts the kubelet under a permit. No error holds any of the file's content.
package kubeletauth

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"

	"bootlace/controller/api/pullsecret"
	"bootlace/controller/api/v1alpha1"
	"bootlace/controller/process"
	"bootlace/daemon/decide"
	"bootlace/daemon/host"
	"bootlace/daemon/internal/hostfile"
)

// maxSteps is more than any pass needs. It keeps steps that undo each other from spinning.
const maxSteps = 32

// Config is all that a Syncer needs.
type Config struct {
	Host host.Host
	// Shell reaches Dir where the pod does not mount it.
	Shell Shell
	// Pod is the daemon's own files, among which is the global pull secret.
	Pod host.Disk
	// Dir is the kubelet's root folder, or "" for none, and Unit its service.
	Dir, Unit string
	// PodUID is the daemon's own, or "" if that is unknown.
	PodUID string
	// Node returns the BootcNode, or nil. Report writes its status if that is new, and
	// with confirm in any case. The write fails if node is out of date.
	Node   func() *v1alpha1.BootcNode
	Report func(ctx context.Context, node *v1alpha1.BootcNode, status v1alpha1.BootcNodeStatus, confirm bool) error
	Clock  *process.Clock
	Log    logr.Logger
}

// Syncer keeps the kubelet's config.json, and that part of the status.
type Syncer struct {
	Config
	// Mounted is whether the pod mounts Dir.
	Mounted bool
	// RestoredFor is the latest leaving BootcNode under which nothing of ours was found in Dir.
	RestoredFor atomic.Pointer[v1alpha1.BootcNode]

	// folder is nil if nothing of ours can be in it.
	folder folder
	// byCommand is the folder for a daemon without the mount: this one, or an earlier one.
	byCommand unmounted
	// foundRecord is whether a record was in the folder at the last look.
	foundRecord bool
	tookOver    bool
	search      search
}

// NewSyncer looks whether the kubelet's folder is mounted.
func NewSyncer(config Config) *Syncer {
	disk := config.Host.Disk()
	s := &Syncer{Config: config, byCommand: unmounted{disk, config.Shell, config.Dir}}
	switch _, err := disk.Stat(s.Dir); {
	case s.Dir == "":
	case err == nil:
		s.folder, s.Mounted = &mounted{disk: disk, dir: s.Dir}, true
	default:
		s.folder = s.byCommand
	}
	return s
}

// Pass takes steps until there is none to take. It returns the last plan, whose Until holds even after an error.
func (s *Syncer) Pass(ctx context.Context) (decide.KubeletPlan, error) {
	for range maxSteps {
		facts, err := s.observe(ctx)
		if err != nil {
			return decide.KubeletPlan{}, s.reportError(ctx, facts, err)
		}
		plan := decide.NextForKubelet(facts)
		if plan.Action == decide.KubeletAsk {
			facts.Systemd, facts.Now = s.askSystemd(ctx), time.Now()
			plan = decide.NextForKubelet(facts)
		}
		switch {
		case plan.Action == decide.KubeletWait:
			return plan, s.settle(ctx, facts, plan)
		case plan.Action == decide.KubeletRestart && plan.Record.Restart.Tries == 1:
			if err := s.report(ctx, facts.Node, plan.Status, true); err != nil {
				return plan, err
			}
		}
		if err := s.act(ctx, plan); err != nil {
			return plan, s.reportError(ctx, facts, err)
		}
	}
	return decide.KubeletPlan{}, fmt.Errorf("the kubelet's file did not settle in %d steps", maxSteps)
}

func (s *Syncer) observe(ctx context.Context) (facts decide.KubeletFacts, err error) {
	facts = decide.KubeletFacts{
		Now: time.Now(), Skew: decide.Skew(s.Clock.Skew()), Node: s.Node(),
		Path: path.Join(s.Dir, ConfigName), Unit: s.Unit,
	}
	// A command that the pod's end cuts short stays on the host. Only known credentials are worth that.
	if s.folder == nil || !s.Mounted && !s.foundRecord && (decide.Facts{Node: facts.Node}).PodIsGoing() {
		return facts, nil
	}
	if facts.Record, err = loadRecord(ctx, s.folder); err != nil {
		return facts, err
	}
	s.foundRecord = facts.Record.Exists()
	switch {
	case s.Mounted && facts.Asked().Hash != "":
		facts.Secret, _ = hostfile.Read(s.Pod, path.Join(pullsecret.GlobalMountPath, pullsecret.GlobalKey)) // Unreadable is Waiting.
		facts.HashKey, _ = hostfile.Read(s.Pod, path.Join(pullsecret.GlobalMountPath, pullsecret.HashKey))
		_, err := s.Host.Disk().Stat(path.Join(s.Dir, "pods", s.PodUID))
		facts.WrongDir = s.PodUID != "" && errors.Is(err, fs.ErrNotExist)
	case !s.foundRecord:
		if !s.Mounted {
			s.folder = nil // Nothing is written without the mount, so once is enough.
		}
		return facts, nil
	}
	if facts.File, facts.ModifiedAt, err = s.folder.read(ctx, ConfigName); err != nil {
		return facts, err
	}
	legacy, _, err := s.folder.read(ctx, LegacyName)
	facts.Legacy, facts.Hidden = legacy.Data, facts.Record.Hidden
	if err == nil && facts.Secret != nil && !facts.WrongDir && facts.HidesFiles() {
		facts.Hidden, err = s.hiddenLogins(ctx, facts)
	}
	facts.Now = time.Now()
	return facts, err
}

func (s *Syncer) askSystemd(ctx context.Context) *decide.KubeletSystemd {
	boot, bootErr := s.Host.Boot(ctx)
	kubelet, err := s.Host.Service(ctx, s.Unit)
	if err := errors.Join(bootErr, err); err != nil {
		s.Log.V(1).Info("Cannot ask systemd about the kubelet", "error", err)
		return &decide.KubeletSystemd{}
	}
	return &decide.KubeletSystemd{Boot: boot, Kubelet: kubelet}
}

func (s *Syncer) act(ctx context.Context, plan decide.KubeletPlan) error {
	record := plan.Record
	switch plan.Action {
	case decide.KubeletWrite:
		if err := s.folder.put(ctx, ConfigName, plan.File); err != nil {
			return err
		}
		record.Since, record.InUse = time.Now(), false
		s.Log.Info("Changed the kubelet's config.json")
	case decide.KubeletRestart:
		if err := saveRecord(ctx, s.folder, record); err != nil {
			return err
		}
		s.Log.Info("Restarting the kubelet", "try", record.Restart.Tries)
		if err := s.Host.Restart(ctx, s.Unit); err != nil {
			record.Restart.Refusal = err.Error()
		}
		record.Restart.Requested = true
	default:
	}
	return saveRecord(ctx, s.folder, record)
}

func (s *Syncer) settle(ctx context.Context, facts decide.KubeletFacts, plan decide.KubeletPlan) error {
	err := errors.Join(s.report(ctx, facts.Node, plan.Status, false), s.takeOver(ctx))
	if err == nil && facts.Node != nil && facts.Node.Spec.ReleaseRequestedAt != nil && !facts.Record.Exists() {
		s.RestoredFor.Store(facts.Node)
	}
	return err
}

// takeOver clears what an earlier daemon left of its commands. It needs systemd,
// so it comes after the work on a mounted folder, which does not.
func (s *Syncer) takeOver(ctx context.Context) error {
	if s.tookOver {
		return nil
	}
	if err := s.Shell.Drain(ctx); err != nil {
		return err
	}
	err := s.byCommand.removeHandover()
	s.tookOver = err == nil
	return err
}

// reportError puts an error in the status, except on a host that has no part in all this as far as we know.
func (s *Syncer) reportError(ctx context.Context, facts decide.KubeletFacts, err error) error {
	if node := facts.Node; node != nil && (facts.Asked().Hash != "" || facts.Record.Exists() || node.Status.KubeletCredentials.State != "") {
		err = errors.Join(err, s.report(ctx, node, facts.Failed(err.Error()), false))
	}
	return err
}

func (s *Syncer) report(ctx context.Context, node *v1alpha1.BootcNode, part v1alpha1.KubeletCredentialsStatus, confirm bool) error {
	if node == nil {
		return nil
	}
	status := *node.Status.DeepCopy()
	status.KubeletCredentials = part
	return s.Report(ctx, node, status, confirm)
}

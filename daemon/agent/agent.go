// Package agent is the daemon's two loops, for the image and for the kubelet's
// credentials. A pass of either looks at the BootcNode and the host, asks package
// decide for the next step, takes it, and reports.
package agent

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"bootlace/controller/api/v1alpha1"
	"bootlace/controller/process"
	"bootlace/daemon/decide"
	"bootlace/daemon/host"
	"bootlace/daemon/internal/bootc"
	"bootlace/daemon/internal/bootcauth"
	"bootlace/daemon/internal/hostexec"
	"bootlace/daemon/internal/kubeletauth"
	"bootlace/daemon/options"
)

const (
	// transitPoll looks again at what should be over soon: a shutdown, greenboot's
	// checks, or a volume that lags.
	transitPoll = 5 * time.Second
	// maxBackoff is the longest wait for a host or an API server that does not answer.
	maxBackoff = time.Minute
)

// Config is a daemon's settings and its machine. Any number can run in one process.
type Config struct {
	Options options.Options
	Host    host.Host
	// Pod is the daemon's own files, among which its Secrets and ConfigMap are mounted.
	Pod host.Disk
	Log logr.Logger
	// Clock is the API server's, and set by Run. If it is nil, the host's is taken to agree.
	Clock *process.Clock
}

// Node is the daemon's BootcNode, and its whole use of the API server. It is safe for concurrent use.
type Node interface {
	// Get returns the newest BootcNode that is known, or nil. It must not be changed.
	Get() *v1alpha1.BootcNode
	// UpdateStatus fails if node's resource version is out of date.
	UpdateStatus(ctx context.Context, node *v1alpha1.BootcNode) error
}

// Next is when a pass is due again, if the BootcNode and the files stay as they are.
type Next struct {
	Until time.Time
	// Downloading means that the end of the download comes first.
	Downloading bool
	// WakeImage means that the image pass is due now.
	WakeImage bool
}

// Agent is what a daemon remembers between passes. The two kinds of pass may run
// at the same time, since bootc can hold up an image pass for minutes.
type Agent struct {
	Config
	node        Node
	disk        host.Disk
	bootc       bootc.Client
	credentials *bootcauth.Store
	kubelet     *kubeletauth.Syncer

	view     view
	progress progress
	reboots  decide.Reboots
	failure  decide.Failure
	tookOver bool // whether what an earlier daemon left running has been dealt with
	// These count the passes in a row that could not read the host or report.
	imageErrors, kubeletErrors int
}

// New returns a daemon that does nothing until a pass is called.
func New(config Config, node Node) *Agent {
	a := &Agent{Config: config, node: node, disk: config.Host.Disk(), credentials: newStore(config)}
	a.bootc = bootc.Client{
		// Locking an image may ask the registry too, so both get the proxy.
		Commands: hostexec.Slot{Host: a.Host, Name: "command", EnvFile: a.credentials.ProxyFile},
		Download: hostexec.Slot{Host: a.Host, Name: "download", EnvFile: a.credentials.ProxyFile},
		Env:      a.credentials.Env,
	}
	a.kubelet = kubeletauth.NewSyncer(kubeletauth.Config{
		Host: a.Host, Shell: hostexec.Slot{Host: a.Host, Name: "kubelet-file"}, Pod: a.Pod,
		Dir: a.Options.KubeletDir, Unit: a.Options.KubeletUnit, PodUID: a.Options.PodUID,
		Node: node.Get, Report: a.report, Clock: a.Clock, Log: a.Log,
	})
	return a
}

func newStore(config Config) *bootcauth.Store {
	return &bootcauth.Store{Disk: config.Host.Disk(), Pod: config.Pod, Commands: hostexec.Slot{Host: config.Host, Name: "command"}}
}

// KubeletPass looks after the kubelet's credentials, until there is no step to take.
func (a *Agent) KubeletPass(ctx context.Context) Next {
	poll, restored := time.Now().Add(a.Options.BootcPollInterval), a.kubelet.RestoredFor.Load()
	plan, err := a.kubelet.Pass(ctx)
	if err != nil {
		return Next{Until: earliest(a.backOff(ctx, &a.kubeletErrors, err, "Trying the kubelet's credentials again later"), plan.Until)}
	}
	a.kubeletErrors = 0
	if plan.Status.State == v1alpha1.KubeletWaiting {
		plan.Until = time.Now().Add(transitPoll)
	}
	return Next{Until: earliest(poll, plan.Until), WakeImage: a.kubelet.RestoredFor.Load() != restored}
}

// report writes status if it is new. The write fails if node is out of date, and
// with confirm it is sent for that check even if there is nothing new. Its answer then
// confirms the time too, which a machine that was suspended has lost track of.
func (a *Agent) report(ctx context.Context, node *v1alpha1.BootcNode, status v1alpha1.BootcNodeStatus, confirm bool) error {
	if !confirm && equality.Semantic.DeepEqual(node.Status, status) {
		return nil
	}
	update, skew := node.DeepCopy(), a.Clock.Skew()
	update.Status = status
	if err := a.node.UpdateStatus(ctx, update); err != nil {
		return fmt.Errorf("writing the BootcNode's status: %w", err)
	}
	if confirm && a.Clock.Skew() != skew {
		return errors.New("the permit was checked against the wrong time")
	}
	return nil
}

// backOff logs and counts the error of a pass, and returns when to try again.
func (a *Agent) backOff(ctx context.Context, count *int, err error, message string) time.Time {
	switch {
	case ctx.Err() != nil:
	case apierrors.IsConflict(err) || apierrors.IsNotFound(err):
		a.Log.V(1).Info("The BootcNode has changed", "error", err) // The watch is about to say how.
	default:
		a.Log.Error(err, message)
	}
	*count++
	return time.Now().Add(min(decide.Backoff(*count), maxBackoff, a.Options.BootcPollInterval))
}

// explain makes an error from the host fit to show.
func (a *Agent) explain(err error) string { return bootc.Explain(err, a.credentials.Secrets()) }

// earliest ignores b if it is zero.
func earliest(a, b time.Time) time.Time {
	if !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

package agent

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/go-logr/logr"

	"bootlace/controller/process"
	"bootlace/daemon/decide"
	"bootlace/daemon/host"
	"bootlace/daemon/internal/bootc"
	"bootlace/daemon/internal/bootcauth"
	"bootlace/daemon/internal/hostexec"
)

// A download's end is looked for soon at first, and then less often: each look costs the host's systemd.
const (
	firstDownloadPoll = 50 * time.Millisecond
	lastDownloadPoll  = time.Second
)

type agent struct {
	Config
	node        *nodeClient
	bootc       bootc.Client
	credentials *bootcauth.Store
	kubelet     *keeper

	view     view
	progress progress
	reboots  decide.Reboots
	failure  decide.Failure
	setbacks int  // passes in a row that could not read the host or report
	tookOver bool // whether what an earlier daemon left running has been dealt with
}

// Run looks after one host until ctx ends, and then returns nil. It does nothing
// on its way out, so ending ctx is as good as killing the daemon.
func Run(ctx context.Context, config Config) error {
	for _, dir := range []string{host.RunDir, host.OstreeDir} {
		if _, err := os.Stat(filepath.Join(config.Options.HostRoot, dir)); err != nil {
			return fmt.Errorf("no host is mounted at %s: %w", config.Options.HostRoot, err)
		}
	}
	ctx = logr.NewContext(ctx, config.Log)
	changed, kubeletChanged := process.NewWakeup(), process.NewWakeup()
	node, err := newNodeClient(config.REST, config.Options.NodeName, func() {
		changed.Notify()
		kubeletChanged.Notify()
	})
	if err != nil {
		return err
	}
	a := newAgent(config, node)
	a.kubelet = newKeeper(config, node, changed)

	var watchers sync.WaitGroup
	defer watchers.Wait()
	files := watchFiles(config.Log, config.PullSecretsDir, config.GlobalSecretDir, config.TrustedCADir, config.ProxyDir, a.local(host.OstreeDir))
	kubeletFiles := a.kubelet.watchFiles()
	watchers.Go(func() { kubeletFiles.run(ctx, kubeletChanged) })
	watchers.Go(func() { files.run(ctx, changed) })
	watchers.Go(func() { node.informer.RunWithContext(ctx) })

	// Until the API server has answered, no BootcNode would look like an order to leave.
	if !node.waitForSync(ctx) {
		return nil
	}
	watchers.Go(func() { a.kubelet.run(ctx, kubeletChanged) })
	for ctx.Err() == nil {
		a.sleep(ctx, a.pass(ctx), changed)
	}
	return nil
}

func newAgent(config Config, node *nodeClient) *agent {
	root := config.Options.HostRoot
	commands := hostexec.Slot{Host: config.Host, Root: root, Name: "command"}
	store := &bootcauth.Store{
		Commands: commands, Root: root,
		PullSecretsDir: config.PullSecretsDir, GlobalSecretDir: config.GlobalSecretDir, TrustedCADir: config.TrustedCADir, ProxyDir: config.ProxyDir,
	}
	commands.EnvFile = store.ProxyFile // Locking an image may ask the registry too.
	return &agent{
		Config:      config,
		node:        node,
		credentials: store,
		bootc: bootc.Client{
			Commands: commands,
			Download: hostexec.Slot{Host: config.Host, Root: root, Name: "download", EnvFile: store.ProxyFile},
			Env:      store.Env,
		},
	}
}

// sleep returns when there may be something to do.
func (a *agent) sleep(ctx context.Context, p pause, changed process.Wakeup) {
	alarm := time.NewTimer(time.Until(p.until))
	defer alarm.Stop()
	for interval := firstDownloadPoll; ; interval = min(2*interval, lastDownloadPoll) {
		var poll <-chan time.Time
		if p.downloading {
			poll = time.After(interval)
		}
		select {
		case <-poll:
			if unit, err := a.bootc.Download.State(ctx); err == nil && unit.Active {
				continue
			}
		case <-alarm.C:
		case <-changed:
		case <-ctx.Done():
		}
		return
	}
}

// explain makes an error from the host fit to show.
func (a *agent) explain(err error) string { return bootc.Explain(err, a.credentials.Secrets()) }

// local returns where a path of the host's is mounted.
func (a *agent) local(path string) string { return filepath.Join(a.Options.HostRoot, path) }

package agent

import (
	"context"
	"fmt"
	"path/filepath"
	"sync"
	"time"

	"github.com/fsnotify/fsnotify"
	"github.com/go-logr/logr"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"

	"bootlace/controller/api/cabundle"
	"bootlace/controller/api/proxy"
	"bootlace/controller/api/pullsecret"
	"bootlace/controller/process"
	"bootlace/daemon/host"
	"bootlace/daemon/internal/hostfile"
	"bootlace/daemon/internal/kubeletauth"
)

// A download's end is looked for soon at first, and then less often: each look costs the host's systemd.
const (
	firstDownloadPoll = 50 * time.Millisecond
	lastDownloadPoll  = time.Second
)

// Run looks after one host until ctx ends, and then returns nil. It does nothing
// on its way out, so ending ctx is as good as killing the daemon.
func Run(ctx context.Context, api *rest.Config, config Config) error {
	for _, dir := range []string{host.RunDir, host.OstreeDir} {
		if _, err := config.Host.Disk().Stat(dir); err != nil {
			return fmt.Errorf("no host is mounted at %s: %w", config.Options.HostRoot, err)
		}
	}
	ctx = logr.NewContext(ctx, config.Log)
	api, config.Clock = rest.CopyConfig(api), &process.Clock{}
	api.Wrap(config.Clock.Listen)
	imageDue, kubeletDue := process.NewWakeup(), process.NewWakeup()
	node, err := newNodeClient(api, config.Options.NodeName, config.Log, func() {
		imageDue.Notify()
		kubeletDue.Notify()
	})
	if err != nil {
		return err
	}
	a := New(config, node)

	var running sync.WaitGroup
	defer running.Wait()
	global, kubeletDir := a.Pod.Path(pullsecret.GlobalMountPath), a.disk.Path(a.Options.KubeletDir)
	// Temporary files are ignored, or a write that fails would ask for its own retry at once.
	running.Go(a.watchFiles(ctx, imageDue, hostfile.IsTemp,
		a.Pod.Path(pullsecret.MountPath), global, a.Pod.Path(cabundle.MountPath), a.Pod.Path(proxy.MountPath), a.disk.Path(host.OstreeDir)))
	if a.kubelet.Mounted {
		running.Go(a.watchFiles(ctx, kubeletDue, func(path string) bool {
			name := filepath.Base(path)
			return filepath.Dir(path) == kubeletDir && name != kubeletauth.ConfigName && name != kubeletauth.LegacyName
		}, global, kubeletDir))
	}
	running.Go(func() { node.informer.RunWithContext(ctx) })

	// Until the API server has answered, no BootcNode would look like an order to leave.
	if !cache.WaitForCacheSync(ctx.Done(), node.informer.HasSynced) {
		return nil
	}
	running.Go(func() {
		for ctx.Err() == nil {
			next := a.KubeletPass(ctx)
			if next.WakeImage {
				imageDue.Notify()
			}
			a.sleep(ctx, next, kubeletDue)
		}
	})
	for ctx.Err() == nil {
		a.sleep(ctx, a.ImagePass(ctx), imageDue)
	}
	return nil
}

// sleep returns when there may be something to do.
func (a *Agent) sleep(ctx context.Context, next Next, changed process.Wakeup) {
	alarm := time.NewTimer(time.Until(next.Until))
	defer alarm.Stop()
	for interval := firstDownloadPoll; ; interval = min(2*interval, lastDownloadPoll) {
		var poll <-chan time.Time
		if next.Downloading {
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

// watchFiles begins to watch folders, and returns the loop that reports their changes.
// It watches no files, because the kubelet updates a volume by swapping its ..data link.
// It only saves time: the passes also poll, so a watch that fails is no error.
func (a *Agent) watchFiles(ctx context.Context, changed process.Wakeup, ignores func(path string) bool, dirs ...string) func() {
	watcher, err := fsnotify.NewWatcher()
	if err != nil {
		a.Log.Error(err, "Cannot watch files, so changes are noticed later")
		return func() {}
	}
	for _, dir := range dirs {
		if err := watcher.Add(dir); err != nil {
			a.Log.Error(err, "Cannot watch a folder, so changes are noticed later", "folder", dir)
		}
	}
	return func() {
		defer watcher.Close()
		for {
			select {
			case event := <-watcher.Events:
				if ignores(event.Name) {
					continue
				}
			case <-watcher.Errors: // Events were lost.
			case <-ctx.Done():
				return
			}
			changed.Notify()
		}
	}
}

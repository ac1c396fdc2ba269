package agent

import (
	"context"

	"github.com/fsnotify/fsnotify"
	"github.com/go-logr/logr"

	"bootlace/controller/process"
	"bootlace/daemon/internal/hostfile"
)

// fileWatcher wakes the loop when a folder changes. It watches folders, not files,
// because the kubelet updates a volume by swapping its ..data link. It only saves
// time: the loop also polls, so a watch that fails is no error.
type fileWatcher struct {
	watcher *fsnotify.Watcher
	// ignores picks the files that are no reason to wake.
	ignores func(path string) bool
}

func watchFiles(log logr.Logger, dirs ...string) fileWatcher {
	watcher, err := fsnotify.NewWatcher()
	if err != nil {
		log.Error(err, "Cannot watch files, so changes are noticed later")
		return fileWatcher{}
	}
	for _, dir := range dirs {
		if dir == "" {
			continue
		}
		if err := watcher.Add(dir); err != nil {
			log.Error(err, "Cannot watch a folder, so changes are noticed later", "folder", dir)
		}
	}
	// Or a write that fails would ask for its own retry at once.
	return fileWatcher{watcher: watcher, ignores: hostfile.IsDraft}
}

func (w fileWatcher) run(ctx context.Context, changed process.Wakeup) {
	if w.watcher == nil {
		return
	}
	defer w.watcher.Close()
	for {
		select {
		case event := <-w.watcher.Events:
			if w.ignores(event.Name) {
				continue
			}
		case <-w.watcher.Errors: // Events were lost.
		case <-ctx.Done():
			return
		}
		changed.Notify()
	}
}

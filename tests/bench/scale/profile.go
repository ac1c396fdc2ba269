package scale

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"

	"bootlace/controller/process"
)

// profile saves the controller's CPU profiles, five seconds to a file, until the
// function that it returns is called. That adds the heap's.
func (r *run) profile(ctx context.Context) (stop func() error) {
	if r.Profiles == "" {
		return func() error { return nil }
	}
	// Any client of client-go makes plain requests, and turns a bad status into an error.
	profiler := discovery.NewDiscoveryClientForConfigOrDie(&rest.Config{Host: "http://127.0.0.1:" + r.profilerPort}).RESTClient()
	save := func(kind, file string) error {
		profile, err := profiler.Get().RequestURI("/debug/pprof/" + kind).DoRaw(ctx)
		if err != nil {
			return fmt.Errorf("asking the profiler for %s: %w", kind, err)
		}
		return os.WriteFile(filepath.Join(r.Profiles, file), profile, 0o644)
	}
	stopped, result := process.NewWakeup(), make(chan error)
	go func() {
		err := os.MkdirAll(r.Profiles, 0o755)
		for i := 0; err == nil && len(stopped) == 0; i++ {
			err = save("profile?seconds=5", fmt.Sprintf("cpu-%03d.pprof", i))
		}
		result <- err
	}()
	return func() error {
		stopped.Notify()
		return errors.Join(<-result, save("heap", "heap.pprof"))
	}
}

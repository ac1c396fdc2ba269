package scale

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"

	"bootlace/controller/process"
)

// profile saves the processor's profiles in dir, five seconds to a file, until the
// function that it returns is called. That adds the heap's.
func (p *instance) profile(ctx context.Context, dir string) (stop func() error) {
	if dir == "" {
		return func() error { return nil }
	}
	stopped, result := process.NewWakeup(), make(chan error)
	go func() {
		err := os.MkdirAll(dir, 0o755)
		for i := 0; err == nil && len(stopped) == 0; i++ {
			err = p.saveProfile(ctx, "profile?seconds=5", filepath.Join(dir, fmt.Sprintf("cpu-%03d.pprof", i)))
		}
		result <- err
	}()
	return func() error {
		stopped.Notify()
		return errors.Join(<-result, p.saveProfile(ctx, "heap", filepath.Join(dir, "heap.pprof")))
	}
}

func (p *instance) saveProfile(ctx context.Context, kind, path string) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+p.profiler+"/debug/pprof/"+kind, nil)
	if err != nil {
		return err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	profile, err := io.ReadAll(response.Body)
	if err != nil {
		return err
	}
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("the profiler answered %s: %s", response.Status, profile)
	}
	return os.WriteFile(path, profile, 0o644)
}

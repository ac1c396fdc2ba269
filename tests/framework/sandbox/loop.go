package sandbox

import (
	"context"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"bootlace/controller/process"
)

const (
	// timeout bounds each wait of the sandbox's own. It is long, for loaded machines.
	timeout      = 2 * time.Minute
	pollInterval = 20 * time.Millisecond
	retryDelay   = 100 * time.Millisecond
	// resyncInterval is how soon a deadline that has passed is noticed.
	resyncInterval = time.Second
)

// await polls until done says so or fails.
func await(ctx context.Context, what string, done wait.ConditionWithContextFunc) error {
	if err := wait.PollUntilContextTimeout(ctx, pollInterval, timeout, true, done); err != nil {
		return fmt.Errorf("waiting for %s: %w", what, err)
	}
	return nil
}

// loop runs pass now, whenever it is woken and at intervals, until ctx ends.
func loop(ctx context.Context, woken process.Wakeup, log *Log, pass func(context.Context) error) {
	for ctx.Err() == nil {
		pause := resyncInterval
		if err := pass(ctx); err != nil && ctx.Err() == nil {
			log.printf("%v", err)
			pause = retryDelay
		}
		select {
		case <-woken:
		case <-time.After(pause):
		case <-ctx.Done():
		}
	}
}

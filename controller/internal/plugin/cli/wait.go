package cli

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"bootlace/controller/internal/plugin/inspect"
	"bootlace/controller/internal/plugin/view"
	"bootlace/controller/process"
)

const (
	waitInterval = 500 * time.Millisecond
	// stallGrace lets the controller see a Secret that was fixed just before the
	// command began. A Secret has no generation to wait for.
	stallGrace = 3 * time.Second
)

func newWaitCommand(e *env) *cobra.Command {
	var timeout time.Duration
	command := &cobra.Command{
		Use:   "wait POOL",
		Short: "Wait until a pool is up to date, or has stalled",
		Long: `Wait until a pool's nodes run its image, and use its source Secrets as they are now.

Exits 0 then, or 1 with the cause as soon as the pool stalls or the timeout passes.
It needs permission to get those Secrets, and asks only for their metadata.`,
		Example:           "  kubectl apply -f pool.yaml && kubectl bootlace wait workers --timeout=2h",
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: e.completeNames(poolGVK),
		PreRunE: func(*cobra.Command, []string) error {
			if timeout < 0 {
				return fmt.Errorf("--timeout is %s, and cannot be negative", timeout)
			}
			return nil
		},
		RunE: e.connected(func(ctx context.Context, api client.Client, args []string) error {
			if timeout > 0 {
				var cancel context.CancelFunc
				ctx, cancel = context.WithTimeoutCause(ctx, timeout, fmt.Errorf("timed out after %s", timeout))
				defer cancel()
			}
			return e.awaitPool(ctx, api, args[0])
		}),
	}
	command.Flags().DurationVar(&timeout, "timeout", 0, "How long to wait, such as 30m; 0 is for ever")
	return command
}

func (e *env) awaitPool(ctx context.Context, api client.Reader, name string) error {
	began, shown := e.now(), ""
	for {
		verdict, err := e.checkPool(ctx, api, name)
		switch {
		case verdict.Done:
			_, err := fmt.Fprintf(e.Out, "pool %s is up to date: %s\n", name, view.Text(verdict.Message))
			return err
		case verdict.Stalled && e.now().Sub(began) >= stallGrace:
			return fmt.Errorf("pool %s has stalled: %s", name, verdict.Message)
		case err != nil && ctx.Err() != nil && shown != "":
			verdict.Message = shown
		case err != nil && (shown == "" || isPermanent(err)):
			return err
		case err != nil:
			// A rollout may take the API server down with its node.
			verdict.Message = "Trying again: " + err.Error()
		}
		if verdict.Message != shown {
			shown = verdict.Message
			fmt.Fprintln(e.Out, e.style().Paint(view.Dim, e.now().Format(time.TimeOnly)), view.Text(shown))
		}
		if !process.Sleep(ctx, waitInterval) {
			return fmt.Errorf("pool %s is not up to date (%w): %s", name, context.Cause(ctx), shown)
		}
	}
}

// isPermanent reports whether asking again would bring the same error.
func isPermanent(err error) bool {
	return apierrors.IsForbidden(err) || errors.As(err, new(noPoolError)) || errors.Is(err, inspect.ErrNotInstalled)
}

func (e *env) checkPool(ctx context.Context, api client.Reader, name string) (inspect.Verdict, error) {
	pool, err := getPool(ctx, api, name)
	if err != nil {
		return inspect.Verdict{}, err
	}
	cluster, verdict := inspect.ReadController(ctx, api), inspect.VerdictOf(pool)
	if verdict.Done {
		secret, err := cluster.UnsyncedSecret(ctx, api, pool)
		if err != nil {
			return inspect.Verdict{}, err
		}
		if secret != "" {
			verdict = inspect.Verdict{Message: "Waiting for the nodes to use Secret " + secret + " as it is now"}
		}
	}
	if absence := cluster.Absence(e.now()); absence != "" {
		verdict.Message += ". No controller is running: " + absence
	}
	return verdict, nil
}

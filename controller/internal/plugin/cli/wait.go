package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"bootlace/controller/api/v1alpha1"
	"bootlace/controller/internal/plugin/inspect"
	"bootlace/controller/internal/plugin/view"
	"bootlace/controller/plan/status"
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
	var allowEmpty bool
	command := &cobra.Command{
		Use:   "wait POOL",
		Short: "Wait until a pool is up to date, or has stalled",
		Long: `Wait until a pool's nodes run its image, and use its source Secrets as they are now.

Exits 0 then, or 1 with the cause as soon as the pool stalls or the timeout passes.
A pool that selects no node, or whose tag could not be resolved, is no success.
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
			return e.awaitPool(ctx, api, args[0], allowEmpty)
		}),
	}
	command.Flags().DurationVar(&timeout, "timeout", 0, "How long to wait, such as 30m; 0 is for ever")
	addAllowEmpty(command, &allowEmpty)
	return command
}

func addAllowEmpty(command *cobra.Command, allow *bool) {
	command.Flags().BoolVar(allow, "allow-empty", false, "Take a pool that selects no node, as one that is scaled to zero does, for a success")
}

func (e *env) awaitPool(ctx context.Context, api client.Reader, name string, allowEmpty bool) error {
	began, shown := e.now(), ""
	for {
		verdict, err := e.checkPool(ctx, api, name)
		if verdict.Kind != status.UpToDate && verdict.Reason != status.ReasonUnanswered {
			verdict.Message = verdict.Reason + ": " + verdict.Message
		}
		switch lasted := e.now().Sub(began) >= stallGrace; {
		case verdict.Kind == status.UpToDate, verdict.Kind == status.Empty && allowEmpty:
			_, err := fmt.Fprintf(e.Out, "pool %s is up to date: %s\n", name, view.Text(verdict.Message))
			return err
		case verdict.Kind == status.Empty && lasted:
			return fmt.Errorf("pool %s has no nodes: %s. If that is meant, add --allow-empty", name, verdict.Message)
		case verdict.Kind == status.Stalled && lasted:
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

// checkPool believes a success only while a controller runs, and if the Secrets and the nodes bear it out.
func (e *env) checkPool(ctx context.Context, api client.Reader, name string) (status.Verdict, error) {
	pool, err := getPool(ctx, api, name)
	if err != nil {
		return status.Verdict{}, err
	}
	installed := inspect.ReadVerdicts(ctx, api)
	verdict, doubt := installed.Verdict(pool), ""
	if verdict.Kind == status.UpToDate || verdict.Kind == status.Empty {
		if doubt, err = findDoubt(ctx, api, installed, pool); err != nil {
			return status.Verdict{}, err
		}
	}
	if absence := installed.Absence(e.now()); absence != "" {
		doubt = strings.TrimSuffix("No controller is running: "+absence+". "+doubt, ". ")
	}
	switch {
	case doubt == "":
	case verdict.Kind == status.Stalled:
		verdict.Message += ". " + doubt
	default:
		verdict = status.Verdict{Kind: status.Progressing, Reason: status.ReasonUnanswered, Message: doubt}
	}
	return verdict, nil
}

// findDoubt looks for a change that the pool's status may have yet to show.
func findDoubt(ctx context.Context, api client.Reader, installed *inspect.Cluster, pool *v1alpha1.BootcNodePool) (string, error) {
	if secret, err := installed.UnsyncedSecret(ctx, api, pool); secret != "" || err != nil {
		return "Waiting for the nodes to use Secret " + secret + " as it is now", err
	}
	found, err := inspect.Read(ctx, api)
	if apierrors.IsForbidden(err) {
		return "", nil // Whoever may only get the pool goes by its status.
	} else if err != nil {
		return "", err
	}
	if node := found.Laggard(pool.Name); node != "" {
		return "Waiting for node " + node, nil
	}
	return "", nil
}

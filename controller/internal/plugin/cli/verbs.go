package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"bootlace/controller/api/v1alpha1"
	"bootlace/controller/internal/plugin/inspect"
)

// newVerbs returns the commands that make one edit to a pool or a Node.
func newVerbs(e *env) []*cobra.Command {
	return []*cobra.Command{
		newPauseCommand(e),
		e.poolsVerb(&cobra.Command{Use: "resume POOL | --all", Short: "Let a paused pool go on"}, resume),
		e.poolVerb(&cobra.Command{Use: "retry POOL", Short: "Forget a pool's failed nodes and the digests that it rejected itself, and try again"}, e.retry),
		e.poolVerb(&cobra.Command{Use: "refresh POOL", Short: "Check a pool's tag for a new digest now"}, e.refresh),
		newApproveCommand(e), newPromoteCommand(e), newExpediteCommand(e), newRejectCommand(e), newUnrejectCommand(e), newRollbackCommand(e),
		e.poolVerb(&cobra.Command{Use: "unpin POOL", Short: "Follow the reference again that a rollback or a promotion has overridden"}, unpin),
		newHoldCommand(e), newUnholdCommand(e), newRebootCommand(e),
	}
}

// setPaused changes the spec, as any release of the controller reads it, and the annotation, which no sync from Git undoes.
func setPaused(paused bool, mark any) []field {
	return []field{{[]string{"spec", "rollout", "paused"}, paused}, annotation(v1alpha1.PausedAnnotation, mark)}
}

// poolsVerb is for one pool, or with --all for each.
func (e *env) poolsVerb(command *cobra.Command, decide func(*v1alpha1.BootcNodePool) (edit, error)) *cobra.Command {
	var all bool
	command.Flags().BoolVar(&all, "all", false, "Every pool")
	command.Args = func(_ *cobra.Command, args []string) error {
		if all && len(args) > 0 || !all && len(args) != 1 {
			return errors.New("name one pool, or give --all")
		}
		return nil
	}
	choose := func(ctx context.Context, api client.Client, args []string) ([]string, error) {
		if !all {
			return args, nil
		}
		names, err := listNames(ctx, api, poolGVK)
		if inspect.NotInstalled(err) {
			return nil, inspect.ErrNotInstalled
		} else if err == nil && len(names) == 0 {
			err = errors.New("there are no pools")
		}
		return names, err
	}
	return (&verb[*v1alpha1.BootcNodePool]{env: e, kind: poolGVK, get: getPool, decide: decide, choose: choose}).attach(command)
}

func newPauseCommand(e *env) *cobra.Command {
	var reason string
	command := e.poolsVerb(&cobra.Command{
		Use: "pause POOL | --all", Short: "Undo drains and start no reboot; downloads go on, and a reboot that has begun finishes",
	}, func(pool *v1alpha1.BootcNodePool) (edit, error) { return pause(pool, reason), nil })
	addReason(command, &reason)
	return command
}

// pause keeps an earlier reason, unless it is given one.
func pause(pool *v1alpha1.BootcNodePool, reason string) edit {
	mark := v1alpha1.SetValue(cmp.Or(reason, pool.PauseReason()))
	change := edit{fields: append(setPaused(true, mark), byline(v1alpha1.VerbPause)), outcome: []string{"pool " + pool.Name + " paused"}}
	return change.unless(pool.Annotations[v1alpha1.PausedAnnotation] == mark, "pool "+pool.Name+" is paused already")
}

func resume(pool *v1alpha1.BootcNodePool) (edit, error) {
	change := edit{fields: append(setPaused(false, nil), byline(v1alpha1.VerbResume)), outcome: []string{"pool " + pool.Name + " resumed"}}
	return change.unless(!pool.Steered().Spec.Rollout.Paused, "pool "+pool.Name+" is not paused"), nil
}

func (e *env) retry(pool *v1alpha1.BootcNodePool) (edit, error) {
	return edit{fields: retryFields(e.now()), outcome: []string{"pool " + pool.Name + " will try again"}}, nil
}

func retryFields(now time.Time) []field {
	return []field{request(v1alpha1.RetryAnnotation, now), byline(v1alpha1.VerbRetry)}
}

func (e *env) refresh(pool *v1alpha1.BootcNodePool) (edit, error) {
	if pool.Spec.Image == nil {
		return edit{}, noImageError(pool)
	}
	return edit{fields: []field{request(v1alpha1.RefreshAnnotation, e.now())}, outcome: []string{"pool " + pool.Name + " will check its image now"}}, nil
}

// request gives an annotation a value that it has not had.
func request(key string, now time.Time) field {
	return annotation(key, now.UTC().Format(time.RFC3339Nano))
}

func noImageError(pool *v1alpha1.BootcNodePool) error {
	return fmt.Errorf("pool %s has no spec.image", pool.Name)
}

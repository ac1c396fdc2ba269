package inspect

import (
	"context"
	"fmt"

	batchv1 "k8s.io/api/batch/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"bootlace/controller/api/v1alpha1"
	"bootlace/controller/internal/hooks"
)

// HookProblem reads a hook's CronJob, and says why the hook cannot run; empty if it can.
func HookProblem(ctx context.Context, api client.Reader, hook v1alpha1.HookReference) (string, error) {
	var cronJob batchv1.CronJob
	switch err := api.Get(ctx, client.ObjectKey{Namespace: hook.Namespace, Name: hook.CronJob}, &cronJob); {
	case apierrors.IsNotFound(err):
		return hooks.Unusable(hook, nil), nil
	case err != nil:
		return "", fmt.Errorf("reading CronJob %s: %w", hook, err)
	default:
		return hooks.Unusable(hook, &cronJob), nil
	}
}

// HookProblems returns the first problem of each pool that has one, by the pool's name.
func (c *Cluster) HookProblems(ctx context.Context, api client.Reader, pools []*v1alpha1.BootcNodePool) map[string]string {
	problems := map[string]string{}
	for _, pool := range pools {
		for _, hook := range hooks.Of(pool) {
			if problem, err := HookProblem(ctx, api, hook); c.note(SourceHooks, err) && problem != "" {
				problems[pool.Name] = problem
				break
			}
		}
	}
	return problems
}

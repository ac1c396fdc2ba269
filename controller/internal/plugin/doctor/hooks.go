package doctor

import (
	"context"
	"fmt"
	"slices"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"bootlace/controller/api/v1alpha1"
	"bootlace/controller/internal/hooks"
	"bootlace/controller/internal/plugin/inspect"
	"bootlace/controller/internal/plugin/view"
)

// Hook is what is known of a CronJob that pools name.
type Hook struct {
	Ref     v1alpha1.HookReference
	Pools   []string
	Allowed bool
	// Problem is why it cannot run.
	Problem Fact[string]
}

// readHooks reads only those that the controller would.
func readHooks(ctx context.Context, api client.Reader, pools []v1alpha1.BootcNodePool, allowed []string) (found []Hook) {
	for _, pool := range pools {
		for _, ref := range hooks.Of(&pool) {
			i := slices.IndexFunc(found, func(known Hook) bool { return known.Ref == ref })
			if i < 0 {
				hook := Hook{Ref: ref, Allowed: slices.Contains(allowed, ref.Namespace)}
				if hook.Allowed {
					hook.Problem.Value, hook.Problem.Err = inspect.HookProblem(ctx, api, ref)
				}
				i, found = len(found), append(found, hook)
			}
			found[i].Pools = slices.Compact(append(found[i].Pools, "pool "+pool.Name))
		}
	}
	return found
}

func checkHooks(f *Facts) Check {
	c := Check{Name: "Hooks"}
	c.lacks(f.Options.Err, f.Pools.Err)
	for _, hook := range f.Hooks {
		switch {
		case !hook.Allowed:
			c.find(Finding{
				Problem: fmt.Sprintf("CronJob %s, for %s, is in a namespace that is not allowed", hook.Ref, names(hook.Pools)),
				Remedy:  "Add " + hook.Ref.Namespace + " to the chart value hookNamespaces",
			})
		case c.lacks(hook.Problem.Err):
		case hook.Problem.Value != "":
			c.find(Finding{
				Problem: hook.Problem.Value + ", which stops " + names(hook.Pools),
				Remedy:  "Create or correct the CronJob, or take the hook out of spec.hooks",
			})
		}
	}
	if len(f.Hooks) == 0 {
		return c.conclude("none is in use")
	}
	return c.conclude(view.Plural(len(f.Hooks), "CronJob") + " allowed and usable")
}

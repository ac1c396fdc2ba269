package hooks

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	batchclient "k8s.io/client-go/kubernetes/typed/batch/v1"

	"bootlace/controller/api/v1alpha1"
	"bootlace/controller/internal/distribute"
	"bootlace/controller/plan"
	"bootlace/controller/process"
)

// CronJobs are polled, since the controller may only get them. A problem holds up a pool, so its end is looked for sooner.
const (
	soundPoll   = time.Minute
	problemPoll = 5 * time.Second
)

// Of lists the hooks of a pool.
func Of(pool *v1alpha1.BootcNodePool) []v1alpha1.HookReference {
	return pool.Spec.Hooks.All()
}

// Unusable says why no hook can run from a CronJob, which is nil if it does not exist. It is empty if one can.
func Unusable(hook v1alpha1.HookReference, cronJob *batchv1.CronJob) string {
	if cronJob == nil {
		return fmt.Sprintf("CronJob %s does not exist", hook)
	}
	switch parallelism := cronJob.Spec.JobTemplate.Spec.Parallelism; {
	case cronJob.DeletionTimestamp != nil:
		return fmt.Sprintf("CronJob %s is being deleted", hook)
	case parallelism != nil && *parallelism == 0:
		return fmt.Sprintf("CronJob %s has parallelism 0, so its Job would start no pod", hook)
	default:
		return ""
	}
}

// Checker finds the hooks that cannot run, before a node is drained or rebooted for them.
type Checker struct {
	client     batchclient.CronJobsGetter
	namespaces []string
	changed    func()
	woken      process.Wakeup

	mu sync.Mutex
	// found has an entry for each hook in an allowed namespace. The planner refuses the others.
	found map[v1alpha1.HookReference]plan.Delivery
}

// NewChecker returns a Checker that reads only in those namespaces, and calls changed whenever an answer has.
func NewChecker(client batchclient.CronJobsGetter, namespaces []string, changed func()) *Checker {
	return &Checker{client: client, namespaces: namespaces, changed: changed, woken: process.NewWakeup()}
}

// SetPools makes their hooks the only ones to check.
func (c *Checker) SetPools(pools []*v1alpha1.BootcNodePool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	next := map[v1alpha1.HookReference]plan.Delivery{}
	for _, pool := range pools {
		for _, hook := range Of(pool) {
			if last, known := c.found[hook]; known {
				next[hook] = last
			} else if slices.Contains(c.namespaces, hook.Namespace) {
				next[hook] = plan.Delivery{Pending: true}
				c.woken.Notify()
			}
		}
	}
	c.found = next
}

// State returns that of the pool's first hook that is not known to be usable.
func (c *Checker) State(pool *v1alpha1.BootcNodePool) plan.Delivery {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, hook := range Of(pool) {
		if found := c.found[hook]; found.Pending || found.Problem != "" {
			return found
		}
	}
	return plan.Delivery{}
}

// Start works until ctx ends.
func (c *Checker) Start(ctx context.Context) error {
	var allDue time.Time
	for ctx.Err() == nil {
		all := !time.Now().Before(allDue)
		if all {
			allDue = time.Now().Add(soundPoll)
		}
		for _, hook := range c.hooks(all) {
			c.check(ctx, hook)
		}
		pause := time.Until(allDue)
		if len(c.hooks(false)) > 0 {
			pause = min(pause, problemPoll)
		}
		select {
		case <-ctx.Done():
		case <-c.woken:
		case <-time.After(pause):
		}
	}
	return nil
}

// hooks returns all, or those that are not known to be usable.
func (c *Checker) hooks(all bool) (hooks []v1alpha1.HookReference) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for hook, found := range c.found {
		if all || found.Pending || found.Problem != "" {
			hooks = append(hooks, hook)
		}
	}
	return hooks
}

// check lets an earlier answer stand through an outage.
func (c *Checker) check(ctx context.Context, hook v1alpha1.HookReference) {
	request, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	var problem string
	cronJob, err := c.client.CronJobs(hook.Namespace).Get(request, hook.CronJob, metav1.GetOptions{})
	switch {
	case err == nil:
		problem = Unusable(hook, cronJob)
	case apierrors.IsNotFound(err):
		problem = Unusable(hook, nil)
	default:
		problem = fmt.Sprintf("CronJob %s cannot be read: %s", hook, explain(err, hook.Namespace))
	}

	c.mu.Lock()
	last, wanted := c.found[hook]
	changed := wanted && ctx.Err() == nil && (last.Pending || last.Problem != problem && (err == nil || refused(err)))
	if changed {
		c.found[hook] = plan.Delivery{Problem: problem}
	}
	c.mu.Unlock()
	if changed {
		c.changed()
	}
}

// explain puts a failed call in words. Our Role goes with its namespace, so from
// here a namespace that is gone looks the same as one that is closed to us.
func explain(err error, namespace string) string {
	if apierrors.IsForbidden(err) {
		return fmt.Sprintf("namespace %s is being deleted, is gone, or has lost Bootlace's Role", namespace)
	}
	return distribute.DescribeError(err)
}

package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"bootlace/controller/api/v1alpha1"
)

// HookPoint is where in a node's update a hook runs.
type HookPoint string

// The hook points, named as in a pool's spec.
const (
	PreDrain   HookPoint = "preDrain"
	PostReboot HookPoint = "postReboot"
	Finally    HookPoint = "finally"
)

// HookRun asks for one Job. Equal runs are the same Job, whichever process asks.
type HookRun struct {
	Node, Pool, SlotID string
	Point              HookPoint
	// Index is the hook's place in its list, and Attempt counts retries within the slot.
	Index, Attempt       int
	Hook                 v1alpha1.HookReference
	OldDigest, NewDigest string
}

// HookState is how far a Job has got.
type HookState string

// The states of a hook's Job.
const (
	HookRunning HookState = "Running"
	// HookStuck means that the Job cannot be made, scheduled or pulled, and is still tried.
	HookStuck     HookState = "Stuck"
	HookSucceeded HookState = "Succeeded"
	HookFailed    HookState = "Failed"
)

// HookReport is the latest news of a node's hook.
type HookReport struct {
	Run   HookRun
	State HookState
	// NeverRan means that the Job failed without a verdict: no container started, or it was taken away.
	NeverRan bool
	// Detail names the Job, and says why it is stuck or has failed.
	Detail string
}

// hookProblem refuses hooks in namespaces that are not allowed.
func hookProblem(hooks *v1alpha1.HooksSpec, allowed []string) string {
	for _, hook := range hooks.All() {
		if !slices.Contains(allowed, hook.Namespace) {
			return fmt.Sprintf("hook %s is in namespace %s, which is not allowed. The chart's hookNamespaces allows: %s",
				hook, hook.Namespace, cmp.Or(strings.Join(allowed, ", "), "none"))
		}
	}
	return ""
}

// nextHook returns the first hook at that point that has not passed under the node's slot.
func (n *node) nextHook(point HookPoint) (HookRun, bool) {
	if n.pool == nil || point == Finally {
		return HookRun{}, false
	}
	slot, hooks, passed := n.slot, n.pool.spec.Hooks.PreDrain, n.slot.PreDrainPassed
	if point == PostReboot {
		hooks, passed = n.pool.spec.Hooks.PostReboot, slot.PostRebootPassed
	}
	if passed >= len(hooks) {
		return HookRun{}, false
	}
	return HookRun{
		Node: n.Name, Pool: slot.Pool, SlotID: slot.ID, Point: point, Index: passed, Attempt: slot.HookAttempt,
		Hook: hooks[passed], OldDigest: slot.OldDigest, NewDigest: slot.Digest,
	}, true
}

// failedHook returns the point at which the hook that the node waits for has failed.
func (n *node) failedHook() (HookPoint, bool) {
	if n.slot == nil || n.Hook.State != HookFailed {
		return "", false
	}
	run, waiting := n.nextHook(n.Hook.Run.Point)
	return run.Point, waiting && run == n.Hook.Run
}

// runHooks runs the hooks at one point in turn, and reports whether one has yet to pass.
// A pass is counted in the ledger, and only then is its Job no longer asked for.
func (n *node) runHooks(point HookPoint) (explanation, bool) {
	run, waiting := n.nextHook(point)
	if waiting && n.Hook.Run == run && n.Hook.State == HookSucceeded {
		if point == PreDrain {
			n.slot.PreDrainPassed++
		} else {
			n.slot.PostRebootPassed++
		}
		run, waiting = n.nextHook(point)
	}
	if !waiting {
		return explanation{}, false
	}
	return n.askHook(run), true
}

func (n *node) askHook(run HookRun) explanation {
	n.pass.plan.Hooks, n.hookAsked = append(n.pass.plan.Hooks, run), true
	why := because(fmt.Sprintf("running the %s hook %s", run.Point, run.Hook))
	if n.Hook.Run == run && n.Hook.State == HookStuck {
		why.problem = fmt.Sprintf("its %s hook is stuck: %s", run.Point, n.Hook.Detail)
	}
	return why
}

// noteFailedCheck keeps a node that failed a postReboot hook or the health gate out
// of service, whatever becomes of its pool's target.
func (n *node) noteFailedCheck() {
	if point, failed := n.failedHook(); failed && point == PostReboot && n.updating() {
		n.slot.UnhealthyBoot = n.host.Boot
		n.slot.HookAttempt++
	} else if n.failedHealthGate().detail != "" {
		n.slot.UnhealthyBoot, n.slot.Health, n.slot.Ready = n.host.Boot, Health{}, Readiness{}
	}
}

// keepPostRebootJob holds on to the Job of a node that stops being Ready during a
// postReboot hook. Letting it go would run it a second time.
func (n *node) keepPostRebootJob() {
	if n.slot == nil || !n.slot.Checking || n.unhealthy() || n.readyInThisBoot() || n.debt != nil && n.debt.Due {
		return
	}
	if run, waiting := n.nextHook(PostReboot); waiting {
		n.askHook(run)
	}
}

// unhealthy reports whether the boot that the node is in has failed its checks.
func (n *node) unhealthy() bool {
	return n.slot != nil && n.slot.UnhealthyBoot.ID != "" && n.slot.UnhealthyBoot == n.host.Boot
}

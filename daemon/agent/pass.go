package agent

import (
	"context"
	"errors"
	"fmt"
	"time"

	"bootlace/daemon/decide"
)

// maxSteps is more than any pass needs. It keeps steps that undo each other from spinning.
const maxSteps = 32

// step is an action, and the generation of the spec that called for it.
type step struct {
	action     decide.Action
	generation int64
}

// ImagePass looks after the host's image and bootc's credentials, until there is no step to take.
func (a *Agent) ImagePass(ctx context.Context) Next {
	a.view.fresh = false
	if !time.Now().Before(a.view.expires) {
		a.invalidate()
		a.view.selinux = ""
	}
	var taken step // The last one, if the host accepted it.
	for range maxSteps {
		facts := a.observe(ctx)
		if ctx.Err() != nil {
			return Next{} // Reads that were cancelled say nothing about the host.
		}
		plan := decide.Next(facts)
		next := step{plan.Action, a.view.generation}
		switch {
		case taken.action == decide.Wait:
		case taken == next && showsAtOnce(facts, next.action):
			a.failed(taken.action, "the host accepted it, but nothing changed")
			taken = step{}
			continue
		case taken.action == a.failure.Action:
			a.failure, taken = decide.Failure{}, step{}
			continue
		}
		if plan.Action == decide.Wait {
			return a.settle(ctx, facts, plan)
		}
		if facts.Bootc != nil && !a.view.fresh {
			a.invalidate() // Reread bootc's status before changing the host.
			continue
		}
		if err := a.announce(ctx, facts, plan); err != nil {
			return a.retryLater(ctx, err, plan)
		}
		a.Log.Info("Taking a step", "step", string(plan.Action))
		taken = next
		if err := a.act(ctx, facts, plan); err != nil && ctx.Err() == nil {
			a.failed(plan.Action, a.explain(err))
			taken = step{}
		}
	}
	return a.retryLater(ctx, fmt.Errorf("the host did not settle in %d steps", maxSteps), decide.Plan{})
}

// showsAtOnce reports whether an action that has worked is never the next one too.
func showsAtOnce(facts decide.Facts, action decide.Action) bool {
	return action != decide.Remember && (action != decide.Lock || facts.Features.ShowsLock)
}

// announce reports the steps that the controller must know of beforehand, or that take long.
func (a *Agent) announce(ctx context.Context, facts decide.Facts, plan decide.Plan) error {
	if !plan.Action.Announced() || facts.Node == nil {
		return nil
	}
	return a.report(ctx, facts.Node, decide.Status(facts, plan), plan.Action.Disruptive())
}

// settle reports a host on which there is nothing to do for now.
func (a *Agent) settle(ctx context.Context, facts decide.Facts, plan decide.Plan) Next {
	if plan.Problem.Reason == "" {
		a.failure = decide.Failure{} // The step is no longer wanted.
	}
	next := Next{Until: earliest(a.view.expires, plan.Until), Downloading: facts.Download.Active && !facts.Boot.Stopping}
	next.Until = earliest(next.Until, a.progress.due)
	var err error
	if facts.Node != nil {
		err = a.report(ctx, facts.Node, decide.Status(facts, plan), false)
	}
	switch trouble := facts.Unreadable + facts.CredentialsError; {
	case err != nil:
		next.Until = a.retryLater(ctx, err, plan).Until
	case trouble != "":
		next.Until = a.retryLater(ctx, fmt.Errorf("on the host: %s", trouble), plan).Until
	default:
		a.imageErrors = 0
	}
	if facts.Boot.Stopping || facts.BootChecks.Active || facts.Watchdog.Acting || volumesLag(facts) {
		next.Until = earliest(next.Until, time.Now().Add(transitPoll))
	}
	return next
}

func volumesLag(facts decide.Facts) bool {
	return facts.Credentials != nil && facts.CredentialsError == "" && !facts.NotBootc() &&
		*facts.Credentials != decide.HashesOf(facts.Spec())
}

// retryLater ends a pass that went wrong. The next one comes no later than the
// plan's own time, which may be a permit's deadline.
func (a *Agent) retryLater(ctx context.Context, err error, plan decide.Plan) Next {
	return Next{Until: earliest(a.backOff(ctx, &a.imageErrors, err, "Trying again later"), plan.Until)}
}

func (a *Agent) failed(action decide.Action, message string) {
	if a.failure.Action != action {
		a.failure = decide.Failure{Action: action}
	}
	a.failure.Error, a.failure.Last = message, time.Now()
	a.failure.Count++
	a.Log.Error(errors.New(message), "A step failed", "step", string(action))
}

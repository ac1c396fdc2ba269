package agent

import (
	"context"
	"errors"
	"fmt"
	"time"

	"bootlace/daemon/decide"
	"bootlace/daemon/internal/bootcauth"
)

const (
	// transitPoll looks again at what should be over soon: a shutdown, greenboot's
	// checks, or a volume that lags.
	transitPoll = 5 * time.Second
	// maxSetback is the longest wait for a host or an API server that does not answer.
	maxSetback = time.Minute
	// maxSteps is more than any pass needs. It keeps steps that undo each other from spinning.
	maxSteps = 32
)

// pause is how long the loop may sleep if nothing happens.
type pause struct {
	until       time.Time
	downloading bool
}

// step is an action, and the generation of the spec that called for it.
type step struct {
	action     decide.Action
	generation int64
}

// pass takes steps until there is none to take.
func (a *agent) pass(ctx context.Context) pause {
	a.view.fresh = false
	if !time.Now().Before(a.view.expires) {
		a.lookAgain()
		a.view.selinux = ""
	}
	var taken step // The last one, if the host accepted it.
	for range maxSteps {
		facts := a.observe(ctx)
		if ctx.Err() != nil {
			return pause{} // What was cut short is no fact about the host.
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
			a.lookAgain() // Old news is good enough to rest on, never to act on.
			continue
		}
		if err := a.announce(ctx, facts, plan); err != nil {
			return a.setBack(ctx, err, plan)
		}
		a.Log.Info("Taking a step", "step", string(plan.Action))
		taken = next
		if err := a.act(ctx, facts, plan); err != nil && ctx.Err() == nil {
			a.failed(plan.Action, a.explain(err))
			taken = step{}
		}
	}
	return a.setBack(ctx, fmt.Errorf("the host did not settle in %d steps", maxSteps), decide.Plan{})
}

// showsAtOnce reports whether an action that has worked is never the next one too.
func showsAtOnce(facts decide.Facts, action decide.Action) bool {
	return action != decide.Remember && (action != decide.Lock || facts.Features.ShowsLock)
}

// announce reports the steps that the controller must know of beforehand, or that take long.
func (a *agent) announce(ctx context.Context, facts decide.Facts, plan decide.Plan) error {
	if !plan.Action.Announced() || facts.Node == nil {
		return nil
	}
	return a.node.report(ctx, facts.Node, decide.Status(facts, plan), plan.Action.Disruptive())
}

// settle reports a host on which there is nothing to do for now.
func (a *agent) settle(ctx context.Context, facts decide.Facts, plan decide.Plan) pause {
	if plan.Problem.Reason == "" {
		a.failure = decide.Failure{} // The step is no longer wanted.
	}
	next := pause{until: earliest(a.view.expires, plan.Until), downloading: facts.Download.Active && !facts.Boot.Stopping}
	next.until = earliest(next.until, a.progress.due)
	var err error
	if facts.Node != nil {
		err = a.node.report(ctx, facts.Node, decide.Status(facts, plan), false)
	}
	switch trouble := facts.Unreadable + facts.CredentialsError; {
	case err != nil:
		next.until = a.setBack(ctx, err, plan).until
	case trouble != "":
		next.until = a.setBack(ctx, fmt.Errorf("on the host: %s", trouble), plan).until
	default:
		a.setbacks = 0
	}
	if facts.Boot.Stopping || facts.BootChecks.Active || volumesLag(facts) {
		next.until = earliest(next.until, time.Now().Add(transitPoll))
	}
	return next
}

func volumesLag(facts decide.Facts) bool {
	return facts.Credentials != nil && facts.CredentialsError == "" && !facts.NotBootc() &&
		*facts.Credentials != bootcauth.HashesOf(facts.Spec())
}

// setBack ends a pass that went wrong. The next one comes no later than the
// plan's own time, which may be a permit's deadline.
func (a *agent) setBack(ctx context.Context, err error, plan decide.Plan) pause {
	switch {
	case ctx.Err() != nil:
	case isStale(err):
		a.Log.V(1).Info("The BootcNode has changed", "error", err) // The watch is about to say how.
	default:
		a.Log.Error(err, "Trying again later")
	}
	a.setbacks++
	delay := min(decide.Backoff(a.setbacks), maxSetback, a.Options.BootcPollInterval)
	return pause{until: earliest(time.Now().Add(delay), plan.Until)}
}

func (a *agent) failed(action decide.Action, message string) {
	if a.failure.Action != action {
		a.failure = decide.Failure{Action: action}
	}
	a.failure.Error, a.failure.Last = message, time.Now()
	a.failure.Count++
	a.Log.Error(errors.New(message), "A step failed", "step", string(action))
}

// earliest ignores b if it is zero.
func earliest(a, b time.Time) time.Time {
	if !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

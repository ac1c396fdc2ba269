package plan

import (
	"cmp"
	"time"

	"bootlace/controller/api/v1alpha1"
)

const (
	// A fault that may pass makes its pool degraded after the first of these, and stalled after the second.
	degradedAfter = 5 * time.Minute
	stalledAfter  = 30 * time.Minute
)

// Resolution is how a pool's last attempt to resolve its reference went. The zero value is well.
type Resolution struct {
	Failure           v1alpha1.ResolutionFailure
	Degraded, Stalled bool
}

func (p *pass) gradeResolution(pool *pool) Resolution {
	if pool.Target.Problem == "" {
		return Resolution{}
	}
	failure := v1alpha1.ResolutionFailure{
		Ref: pool.spec.Image.Ref, Since: p.now,
		Fault: cmp.Or(pool.Target.Fault, v1alpha1.FaultLasting), Message: v1alpha1.Fit(pool.Target.Problem, v1alpha1.MaxLine),
	}
	if stored := &pool.Object.Status.ResolutionFailure; stored.Ref == failure.Ref {
		failure.Since = stored.Since
	}
	lasting := failure.Fault != v1alpha1.FaultPassing
	return Resolution{failure, lasting || p.reached(failure.Since.Add(degradedAfter)), lasting || p.reached(failure.Since.Add(stalledAfter))}
}

// RecallFailure gives a target the failure in the pool's status, which stands until there is a newer answer.
func (t *Target) RecallFailure(pool *v1alpha1.BootcNodePool) {
	if stored := &pool.Status.ResolutionFailure; stored.Ref == pool.Spec.Image.Ref {
		t.Problem, t.Fault = stored.Message, stored.Fault
	}
}

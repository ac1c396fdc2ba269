package plan

import (
	"cmp"
	"fmt"

	"bootlace/controller/api/v1alpha1"
)

// Fault is something wrong with a pool as a whole.
type Fault struct {
	// Reason is one of the pool's Degraded condition.
	Reason  string
	Message string
}

// poolFaults are the ways in which bad input stops a pool. The first that has a message counts.
var poolFaults = []struct {
	reason  string
	message func(*pool, *Snapshot) string
}{
	{v1alpha1.ReasonInvalidSpec, func(p *pool, _ *Snapshot) string { return p.Object.Unreadable }},
	{v1alpha1.ReasonInvalidSpec, lostFields},
	{v1alpha1.ReasonInvalidSpec, unknownChoice},
	{v1alpha1.ReasonInvalidSpec, brokenSelector},
	{v1alpha1.ReasonInvalidSpec, invalidReference},
	{v1alpha1.ReasonInvalidSpec, brokenPolicy},
	{v1alpha1.ReasonSecretError, func(p *pool, _ *Snapshot) string { return p.Secret.Problem }},
	{v1alpha1.ReasonTrustedCAError, func(p *pool, s *Snapshot) string { return p.ifImage(s.TrustedCA.Problem) }},
	{v1alpha1.ReasonProxyError, func(p *pool, s *Snapshot) string { return p.ifImage(s.Proxy.Problem) }},
	{v1alpha1.ReasonHookError, func(p *pool, s *Snapshot) string {
		return cmp.Or(hookProblem(&p.spec.Hooks, s.HookNamespaces), p.Hooks.Problem)
	}},
	{v1alpha1.ReasonLedgerError, func(_ *pool, s *Snapshot) string { return s.LedgerProblem }},
	{v1alpha1.ReasonControllerError, func(_ *pool, s *Snapshot) string { return s.PassProblem }},
}

func (p *pool) findFault(snapshot *Snapshot) *Fault {
	for _, row := range poolFaults {
		if message := row.message(p, snapshot); message != "" {
			return &Fault{row.reason, message}
		}
	}
	return nil
}

func (p *pool) invalid() bool { return p.fault != nil && p.fault.Reason == v1alpha1.ReasonInvalidSpec }

func (p *pool) ifImage(problem string) string {
	if !p.hasImage() {
		return ""
	}
	return problem
}

func brokenSelector(p *pool, _ *Snapshot) string {
	if p.selector == nil {
		_, err := parseSelector(p.spec.NodeSelector)
		return fmt.Sprint("spec.nodeSelector: ", err)
	}
	if selector := p.canarySpec().NodeSelector; selector != nil && p.canarySelector == nil {
		_, err := parseSelector(*selector)
		return fmt.Sprint("spec.rollout.canary.nodeSelector: ", err)
	}
	if _, err := parseWaitFor(p.spec.Disruption.Drain.WaitFor); err != nil {
		return "spec.disruption.drain.waitFor: " + err.Error()
	}
	return ""
}

func invalidReference(p *pool, _ *Snapshot) string {
	switch _, pinned := p.Object.Pin(); {
	case p.Target.Invalid == "":
		return ""
	case pinned:
		return "the annotation " + v1alpha1.PinAnnotation + ": " + p.Target.Invalid
	default:
		return "spec.image.ref: " + p.Target.Invalid
	}
}

func brokenPolicy(p *pool, _ *Snapshot) string {
	if p.hasImage() && p.spec.Image.Verify != nil {
		if err := p.spec.Image.Verify.Validate(); err != nil {
			return "spec.image.verify." + err.Error()
		}
	}
	return ""
}

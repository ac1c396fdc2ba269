package plan

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	// maxFinallyAttempts are made at growing distances, and then a person must ask for more.
	maxFinallyAttempts = 5
	firstFinallyPause  = 15 * time.Second
	// terminationTime lets the pod of a preDrain hook that was cut short end, before its work is undone.
	terminationTime = 35 * time.Second
)

// Debt is a run of a pool's finally hooks. It is entered before a slot's first preDrain hook
// begins, and outlasts the slot and the Node.
type Debt struct {
	Node      string `json:"node"`
	Pool      string `json:"pool"`
	SlotID    string `json:"slotID"`
	OldDigest string `json:"oldDigest,omitempty"`
	NewDigest string `json:"newDigest,omitempty"`
	// Due means that the slot has ended, or that its node is stuck.
	Due       bool        `json:"due,omitempty"`
	NotBefore metav1.Time `json:"notBefore,omitzero"`
	// Passed counts the hooks that have succeeded, and Attempt all that have failed.
	Passed  int `json:"passed,omitempty"`
	Attempt int `json:"attempt,omitempty"`
	// Failed counts the failures in a row since the pool's Retry, and Detail describes the last.
	Failed int    `json:"failed,omitempty"`
	Retry  string `json:"retry,omitempty"`
	Detail string `json:"detail,omitempty"`
}

// GivenUp reports whether no further attempt is made until a retry.
func (d *Debt) GivenUp() bool { return d.Failed >= maxFinallyAttempts }

// loadDebts forgives those of a pool that no longer has the hooks.
func (p *pass) loadDebts() {
	for _, debt := range p.snapshot.Ledger.Debts {
		if n, pool := p.node(debt.Node), p.byName[debt.Pool]; n != nil && pool != nil && !pool.settles(&debt) {
			n.debt = new(debt)
		}
	}
}

// settles reports whether nothing is left to run. A spec that has lost a field may have lost the hooks.
func (p *pool) settles(debt *Debt) bool {
	paid := debt.Passed >= len(p.spec.Hooks.Finally)
	if p.deleting() {
		return paid || debt.GivenUp()
	}
	return paid && p.Object.Unreadable == "" && len(p.lost) == 0
}

// enterDebt also covers a slot that was rebuilt, or whose pool has only just got the hooks.
func (n *node) enterDebt() {
	slot := n.slot
	if !n.disrupted() || slot.Indebted || n.debt != nil || !slot.Kind().In(hooked) && (!slot.Kind().In(repairs) || !slot.rebuilt()) {
		return
	}
	if pool := n.pass.byName[slot.Pool]; pool != nil && len(pool.spec.Hooks.Finally) > 0 {
		slot.Indebted = true
		n.debt = &Debt{Node: n.Name, Pool: slot.Pool, SlotID: slot.ID, OldDigest: slot.OldDigest, NewDigest: slot.Digest}
	}
}

// advanceDebt does not wait for the slot of a node that is stuck, since that may be kept for days.
func (n *node) advanceDebt() {
	debt := n.debt
	if debt == nil {
		return
	}
	if n.Hook.Run.Point == PreDrain && !n.hookAsked && (n.Hook.State == HookRunning || n.Hook.State == HookStuck) {
		debt.NotBefore = metav1.NewTime(n.pass.now.Add(terminationTime))
	}
	if debt.Due = debt.Due || !n.disrupted() || n.stuck(); !debt.Due {
		return
	}
	pool := n.pass.byName[debt.Pool]
	if n.runFinally(pool); pool.settles(debt) {
		n.debt = nil
		return
	}
	pool.debts = append(pool.debts, debt)
}

func (n *node) runFinally(pool *pool) {
	debt, hooks := n.debt, pool.spec.Hooks.Finally
	if debt.Retry != pool.retry {
		debt.Retry, debt.Failed = pool.retry, 0
	}
	for debt.Passed < len(hooks) && !debt.GivenUp() && n.pass.reached(debt.NotBefore.Time) {
		run := HookRun{
			Node: n.Name, Pool: debt.Pool, SlotID: debt.SlotID, Point: Finally, Index: debt.Passed, Attempt: debt.Attempt,
			Hook: hooks[debt.Passed], OldDigest: debt.OldDigest, NewDigest: debt.NewDigest,
		}
		switch reported := n.Hook.Run == run; {
		case reported && n.Hook.State == HookSucceeded:
			debt.Passed, debt.Failed, debt.Detail = debt.Passed+1, 0, ""
		case reported && n.Hook.State == HookFailed:
			debt.NotBefore = metav1.NewTime(n.pass.now.Add(firstFinallyPause << debt.Failed))
			debt.Attempt, debt.Failed, debt.Detail = debt.Attempt+1, debt.Failed+1, clip(n.Hook.Detail)
		case n.hookAsked:
			return
		default:
			if n.askHook(run); reported && n.Hook.State == HookStuck {
				debt.Detail = clip(n.Hook.Detail)
			}
			return
		}
	}
}

// debtsUnpaid keeps one node's finally hooks from undoing what the next one's preDrain hooks have done.
func debtsUnpaid(n *node) (explanation, bool) {
	debt := n.debt
	if debt == nil && len(n.pool.debts) > 0 {
		debt = n.pool.debts[0]
	}
	switch {
	case debt == nil:
		return explanation{}, false
	case debt.Pool != n.pool.name:
		return because("waiting for the finally hooks of pool " + debt.Pool + ", which it has left"), true
	default:
		return because("waiting for the finally hooks of " + debt.Node), true
	}
}

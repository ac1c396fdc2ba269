package plan

import (
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"

	"bootlace/controller/api/v1alpha1"
	"bootlace/controller/plan/marks"
)

// MaxSlots bounds the nodes that are out at once in a whole cluster, which keeps
// the ledger within the size of one object.
const MaxSlots = 1000

// maxPoolFailures halts a pool whatever their cause, for the same reason.
const maxPoolFailures = 100

// clip shortens a text for the ledger.
func clip(detail string) string { return strings.ToValidUTF8(detail[:min(len(detail), 300)], "") }

// Ledger records who may be out of service, and how each attempt has gone. Its lists are in
// order of node name. It is stored as JSON, so its tags are a file format.
type Ledger struct {
	Slots    []Slot    `json:"slots,omitempty"`
	Failures []Failure `json:"failures,omitempty"`
	Canaries []Canary  `json:"canaries,omitempty"`
	Skips    []Skip    `json:"skips,omitempty"`
	Debts    []Debt    `json:"debts,omitempty"`
	// Vacancies are in the order in which they arose.
	Vacancies []Vacancy `json:"vacancies,omitempty"`
	// Unreported are in order of the pools' age.
	Unreported []Unreported `json:"unreported,omitempty"`
}

// Unreported is a pool whose status cannot be written, and so cannot say that it is out of date.
type Unreported struct {
	Pool  string `json:"pool"`
	Cause string `json:"cause"`
}

// Slot is one node's share of its pool's budget.
type Slot struct {
	Node      string      `json:"node"`
	NodeUID   types.UID   `json:"nodeUID"`
	ID        string      `json:"id"`
	Pool      string      `json:"pool"`
	Digest    string      `json:"digest"`
	GrantedAt metav1.Time `json:"grantedAt"`
	// Action is empty for an update to a staged image.
	Action v1alpha1.PermitAction `json:"action,omitempty"`
	// HeldSince is when the node was first seen to be on hold.
	HeldSince metav1.Time `json:"heldSince,omitzero"`
	// Repair means that the node was not fit for service after its last reboot,
	// and takes another image in the slot that it still had.
	Repair bool `json:"repair,omitempty"`
	// Rollback means that the node goes back from a rejected image.
	Rollback bool `json:"rollback,omitempty"`
	// Outdated means that the node has never been in service, and so uses no budget.
	Outdated bool `json:"outdated,omitempty"`
	// Indebted means that a Debt has been entered for it.
	Indebted bool `json:"indebted,omitempty"`
	// HookFailure is how a postReboot hook of a requested reboot has failed, since the pool's Retry.
	HookFailure string `json:"hookFailure,omitempty"`
	Retry       string `json:"retry,omitempty"`
	// Members is the size of the control plane, for a node that is part of it.
	Members int `json:"members,omitempty"`
	// Removed means that someone has announced the node's removal.
	Removed bool `json:"removed,omitempty"`
	// UnhealthyBoot is the last that failed a postReboot hook or the health gate.
	UnhealthyBoot v1alpha1.Boot `json:"unhealthyBoot,omitzero"`

	// OldDigest is what the node ran when it got the slot. A mark does not have it.
	OldDigest string `json:"oldDigest,omitempty"`
	// PreDrainPassed and PostRebootPassed count the hooks that have succeeded.
	PreDrainPassed   int `json:"preDrainPassed,omitempty"`
	PostRebootPassed int `json:"postRebootPassed,omitempty"`
	HookAttempt      int `json:"hookAttempt,omitempty"`
	// Checking means that the postReboot hooks have begun.
	Checking bool `json:"checking,omitempty"`
	// CordonedAt is when the drain began, if that was not at the grant.
	CordonedAt metav1.Time `json:"cordonedAt,omitzero"`
	// CordonedAgain means that it has been cordoned since its permit.
	CordonedAgain bool     `json:"cordonedAgain,omitempty"`
	Progress      Progress `json:"progress,omitzero"`
	// DrainedAt is when the wait for its volumes began.
	DrainedAt metav1.Time `json:"drainedAt,omitzero"`
	// Heartbeat is the kubelet's last before the permit.
	Heartbeat metav1.Time `json:"heartbeat,omitzero"`
	// Ready is how long it has been back in service.
	Ready  Readiness `json:"ready,omitzero"`
	Health Health    `json:"health,omitzero"`
}

// SlotKind is what a slot is for. Kinds are bits, so that one value can be a set of them.
type SlotKind uint8

// The kinds of slot.
const (
	Update SlotKind = 1 << iota
	Rollback
	Repair
	RepairRollback
	KubeletRestart
	// FirstUpdate is that of a node which has the taint bootc.dev/outdated, and no workloads.
	FirstUpdate
	// Reboot is one that a person has asked for, with no change of image.
	Reboot

	updates   = Update | FirstUpdate
	rollbacks = Rollback | RepairRollback
	repairs   = Repair | RepairRollback
	// downloads are the kinds that begin with one.
	downloads = updates | Rollback
	// drains are the kinds that take a node out of service.
	drains = downloads | Reboot
	// hooked are those that run preDrain hooks.
	hooked = updates | Reboot
	// budgeted are those that take from the budgets.
	budgeted = Update | Rollback | Reboot | KubeletRestart
	anyKind  = drains | repairs | KubeletRestart
)

// In reports whether the kind is one of a set.
func (k SlotKind) In(set SlotKind) bool { return k&set != 0 }

// Kind derives the slot's kind from its stored fields.
func (s *Slot) Kind() SlotKind {
	switch {
	case s.Action == v1alpha1.ActionRestartKubelet:
		return KubeletRestart
	case s.Action == v1alpha1.ActionReboot:
		return Reboot
	case s.Repair && s.Rollback:
		return RepairRollback
	case s.Repair:
		return Repair
	case s.Rollback:
		return Rollback
	case s.Outdated:
		return FirstUpdate
	default:
		return Update
	}
}

// rebuilt reports whether the slot may be known only from its Node's mark.
func (s *Slot) rebuilt() bool { return s.OldDigest == "" }

// permitPlanned reports whether some pass has decided on a permit, written or not.
func (s *Slot) permitPlanned() bool { return !s.Heartbeat.IsZero() }

// Equal reports whether the two ledgers would be stored alike.
func (l Ledger) Equal(other Ledger) bool {
	return slices.Equal(l.Slots, other.Slots) && slices.Equal(l.Failures, other.Failures) &&
		slices.Equal(l.Canaries, other.Canaries) && slices.Equal(l.Skips, other.Skips) && slices.Equal(l.Debts, other.Debts) &&
		slices.Equal(l.Vacancies, other.Vacancies) && slices.Equal(l.Unreported, other.Unreported)
}

// Nodes names those that a snapshot must have, even if their objects are gone.
func (l Ledger) Nodes() (names []string) {
	for _, slot := range l.Slots {
		names = append(names, slot.Node)
	}
	for _, debt := range l.Debts {
		names = append(names, debt.Node)
	}
	return names
}

// WriteError says why a pool's status cannot be written; empty if it can.
func (l Ledger) WriteError(pool string) string {
	for _, unreported := range l.Unreported {
		if unreported.Pool == pool {
			return unreported.Cause
		}
	}
	return ""
}

// Sound returns the ledger without the entries that no controller can have written.
func (l Ledger) Sound() Ledger {
	l.Slots = slices.DeleteFunc(slices.Clone(l.Slots), func(s Slot) bool {
		return len(validation.IsDNS1123Subdomain(s.Node)) > 0 || !s.mark().Sound() || min(s.PreDrainPassed, s.PostRebootPassed, s.HookAttempt) < 0
	})
	l.Skips = slices.DeleteFunc(slices.Clone(l.Skips), func(s Skip) bool { return s.Count < 0 })
	l.Debts = slices.DeleteFunc(slices.Clone(l.Debts), func(d Debt) bool {
		return len(validation.IsDNS1123Subdomain(d.Node)) > 0 || min(d.Passed, d.Attempt, d.Failed) < 0
	})
	return l
}

// MarkedSlot returns the slot that a Node's marks say it has.
func MarkedSlot(node metav1.Object) (Slot, bool) {
	mark, marked := marks.SlotOf(node)
	if !marked {
		return Slot{}, false
	}
	return Slot{
		Node: node.GetName(), NodeUID: node.GetUID(),
		ID: mark.ID, Pool: mark.Pool, Digest: mark.Digest, GrantedAt: mark.GrantedAt, Action: mark.Action,
		Rollback: mark.Rollback, Repair: mark.Repair, Outdated: mark.Outdated, UnhealthyBoot: mark.UnhealthyBoot,
	}, true
}

func (s *Slot) mark() marks.Slot {
	return marks.Slot{
		ID: s.ID, Pool: s.Pool, Digest: s.Digest, GrantedAt: s.GrantedAt, Action: s.Action,
		Rollback: s.Rollback, Repair: s.Repair, Outdated: s.Outdated, UnhealthyBoot: s.UnhealthyBoot,
	}
}

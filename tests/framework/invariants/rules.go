// Package invariants checks a cluster against Bootlace's promises, for the simulation,
// the sandbox and the lab alike. It shares no logic with the controller or the daemon,
// and raises no false alarm: API changes come in etcd's order, and a time is only a bound.
package invariants

import "fmt"

// Kind is a way to break a promise.
type Kind string

// The kinds that several rules share, or that a test may excuse.
const (
	TooManyCordoned    Kind = "too many nodes in slots"
	TooManyDown        Kind = "too many hosts down"
	UnrecordedSlot     Kind = "slot missing from the ledger"
	ClosedGate         Kind = "a closed gate was passed"
	DisruptionBudget   Kind = "disruption budget broken"
	UnpermittedReboot  Kind = "reboot without a permit"
	PermitReused       Kind = "permit reused"
	PermitBeforeDrain  Kind = "permit before the drain finished"
	PermitBeforeStage  Kind = "permit before the image was staged"
	RestartOutsideSlot Kind = "kubelet restart outside a slot"
	UnapprovedImage    Kind = "unapproved image booted"
	WrongTarget        Kind = "wrong target"
	EarlyUncordon      Kind = "uncordon before proof"
	NeedlessUpdate     Kind = "update to the image that runs"
	FalseStatus        Kind = "false status"
	FalseSuccess       Kind = "wait would exit 0"
	NotRestored        Kind = "not as it was"
	UnexplainedWait    Kind = "unexplained wait"
	NotBack            Kind = "slot freed before its node is back"
	OutageIgnored      Kind = "a node that is out was not counted"
	QuorumRisked       Kind = "quorum risked"
	EndlessDrain       Kind = "a drain with no end"
	ForbiddenImage     Kind = "an image that its pool may not take"
	WrongRebootCount   Kind = "a request without exactly one reboot"
	MissedFinally      Kind = "preDrain without finally"
	UnjustRejection    Kind = "rejection without evidence"
)

// rules has every check. The type of a function's argument says when it runs, and it returns
// what is wrong, or "". A rule under withTruth needs a Truth, so only the simulation runs it.
var rules = []rule{
	on("P1", TooManyCordoned, (*Checker).marksFitBudget),
	on("P1", OutageIgnored, (*Checker).grantFitsBudget),
	on("P1", TooManyDown, (*Checker).outagesFitBudget),
	on("P1", "slot freed while its host is down", (*Checker).downHostKeepsSlot),
	on("P1", UnrecordedSlot, (*Checker).markWasRecorded),
	on("P1", UnrecordedSlot, (*Checker).ledgerKeepsMarkedSlots),
	on("P1", UnrecordedSlot, (*Checker).permitHasSlot),
	on("P1", OutageIgnored, (*Checker).grantSparesOthersNodes),
	on("P1", OutageIgnored, (*Checker).onlyAnOutdatedNodeIsExempt),
	on("P1", QuorumRisked, (*Checker).oneMemberHasASlot),
	on("P1", QuorumRisked, (*Checker).otherMembersWork),
	withTruth("P1", QuorumRisked, (*Checker).oneMemberIsOutByOurDoing),
	on("P1", ClosedGate, (*Checker).grantIsInWindow),
	on("P1", ClosedGate, (*Checker).earlierPoolsAreDone),
	on("P1", DisruptionBudget, (*Checker).evictionFitsDisruptionBudget),

	on("P2", PermitReused, (*Checker).permitIsNew),
	on("P2", PermitBeforeStage, (*Checker).permitFollowsDownload),
	on("P2", PermitBeforeDrain, (*Checker).permitFollowsDrain),
	on("P2", ClosedGate, (*Checker).permitIsInWindow),
	on("P2", ClosedGate, (*Checker).pauseGivesNoPermit),
	on("P2", UnpermittedReboot, (*Checker).rebootHasPermit),
	withTruth("P2", UnpermittedReboot, (*Checker).rebootMatchesPermit),
	on("P2", WrongRebootCount, (*Checker).requestHasNoRebootYet),
	withTruth("P2", WrongRebootCount, (*Checker).answerFollowsReboot),
	withTruth("P2", WrongRebootCount, (*Checker).requestsAreMet),
	on("P2", RestartOutsideSlot, (*Checker).restartPermitHasSlot),
	on("P2", RestartOutsideSlot, (*Checker).restartHasPermit),
	on("P2", RestartOutsideSlot, (*Checker).restartKeepsSlot),

	on("P3", UnapprovedImage, (*Checker).bootedImageIsPermitted),
	on("P3", WrongTarget, (*Checker).targetIsApproved),
	on("P3", WrongTarget, (*Checker).desiredImageWasTarget),
	withTruth("P3", FalseStatus, (*Checker).lockIsReported),

	on("P4", EarlyUncordon, (*Checker).uncordonFollowsProof),
	withTruth("P4", NotBack, (*Checker).nodeIsBackBeforeItsSlotEnds),
	on("P4", NeedlessUpdate, (*Checker).permitIsForAnotherImage),
	withTruth("P4", NeedlessUpdate, (*Checker).cordonIsForAnotherImage),
	withTruth("P4", FalseStatus, (*Checker).updatedCountIsProven),
	withTruth("P4", FalseStatus, (*Checker).upToDateIsTrue),

	on("P5", NotRestored, (*Checker).onlyOwnMarksChange),
	withTruth("P5", "given up too soon", (*Checker).givingUpIsLastResort),
	withTruth("P5", NotRestored, (*Checker).nothingIsLeft),

	withTruth("P5", MissedFinally, (*Checker).finallyHasRun),
	withTruth("P5", MissedFinally, (*Checker).finallyOutlastsThePool),
	on("P7", UnexplainedWait, (*Checker).planExplainsWaits),
	withTruth("P7", UnexplainedWait, (*Checker).reasonHasCause),
	withTruth("P7", EndlessDrain, (*Checker).drainCouldEnd),
	withTruth("P7", EndlessDrain, (*Checker).podIsEvictedOnce),
	withTruth("P7", EndlessDrain, (*Checker).stuckDrainStallsItsPool),

	on("P9", WrongTarget, (*Checker).targetIsKept),

	withTruth("P12", ForbiddenImage, (*Checker).permittedImageIsAllowed),
	withTruth("P12", ForbiddenImage, (*Checker).targetIsOldEnough),
	withTruth("P12", UnjustRejection, (*Checker).rejectionHasEvidence),
	withTruth("P12", FalseStatus, (*Checker).rolledBackIsTrue),
}

// event is something that a rule may check. Its subject is the node or pool that a violation names.
type event interface{ subject() string }

type rule struct {
	promise string
	kind    Kind
	check   func(*Checker, event) string
}

func on[E event](promise string, kind Kind, check func(*Checker, E) string) rule {
	return rule{promise, kind, func(c *Checker, happened event) string {
		if e, matches := happened.(E); matches {
			return check(c, e)
		}
		return ""
	}}
}

func withTruth[E event](promise string, kind Kind, check func(*Checker, E) string) rule {
	return on(promise, kind, func(c *Checker, e E) string {
		if c.truth == nil {
			return ""
		}
		return check(c, e)
	})
}

// Violation is one broken promise.
type Violation struct {
	// Promise is its number in docs/concepts/promises.md, such as "P1".
	Promise string
	Kind    Kind
	// Subject is a node or a pool.
	Subject string
	Detail  string
}

func (v Violation) String() string {
	return fmt.Sprintf("%s is broken: %s: %s: %s", v.Promise, v.Subject, v.Kind, v.Detail)
}

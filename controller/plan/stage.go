package plan

import "time"

// stage is where a node stands. It is worked out in each pass, and never stored.
type stage uint8

const (
	noStage stage = iota

	// A node in service is in one of these.
	stageNoImage
	stageCurrent
	stageHeld
	stageStopped
	stagePending
	stageDownload
	stageQueued
	stageLeaving

	// A node with a slot for its image is in one of these. A kubelet's restart has
	// no stage, since it runs beside a download.
	stagePreDrain
	stageDrain
	stageReboot
	stageVerify
	stageRepair
	stageAbort
	stageLostPermit
)

// handlers has each stage's rules. A handler edits its node's draft, and calls no other handler.
var handlers = [...]func(*node) outcome{
	stageNoImage:    handleNoImage,
	stageCurrent:    handleCurrent,
	stageHeld:       handleHeld,
	stageStopped:    handleStopped,
	stagePending:    handlePending,
	stageDownload:   handleDownload,
	stageQueued:     handleQueued,
	stageLeaving:    handleLeaving,
	stagePreDrain:   handlePreDrain,
	stageDrain:      handleDrain,
	stageReboot:     handleReboot,
	stageVerify:     handleVerify,
	stageRepair:     handleRepair,
	stageAbort:      handleAbort,
	stageLostPermit: handleLostPermit,
}

// classifyInService gives the stage of a node that stays in its pool, and has no slot for its image.
func (n *node) classifyInService() stage {
	switch {
	case !n.pool.hasImage():
		return stageNoImage
	case n.runsDesired():
		return stageCurrent
	case n.held:
		return stageHeld
	case n.targetRejected(), n.failedOnTarget(), n.movedByHand():
		return stageStopped
	case n.askedFor(n.desired.digest):
		return stageDownload
	default:
		return stagePending
	}
}

// classifyInSlot gives the stage of a node that has a slot for its image.
func (n *node) classifyInSlot() stage {
	switch {
	case n.permit() != nil:
		return stageReboot
	case n.mayHaveLostPermit():
		return stageLostPermit
	case !n.marked() && n.slot.permitPlanned():
		// It was cordoned when its permit was planned, so another leader may have seen it through.
		return stageAbort
	case n.underRepair():
		return stageRepair
	case n.slotLapsed():
		return stageAbort
	case n.marked(), n.slot.Kind().In(repairs):
		return stageDrain
	default:
		return stagePreDrain
	}
}

// run calls the stage's handler, and that of each stage that the node moves on to.
func (n *node) run(stage stage) {
	for ; stage != noStage; stage = n.outcome.next {
		n.stage = stage
		n.outcome = handlers[stage](n)
	}
}

// outcome is a handler's answer: what the node waits for, or the stage that it moves
// on to in this same pass. The zero outcome means that nothing is left to do.
type outcome struct {
	wait Wait
	explanation
	next stage
}

// explanation is a wait in words. Its fields are described at NodeState.
type explanation struct {
	detail  string
	until   time.Time
	problem string
	alarm   Alarm
}

func because(detail string) explanation { return explanation{detail: detail} }

// trouble explains a wait that a person should look at.
func trouble(detail string) explanation { return explanation{detail: detail, problem: detail} }

func moveTo(next stage) outcome { return outcome{next: next} }

func waitFor(wait Wait, detail string) outcome { return waitUntil(wait, detail, time.Time{}) }

func waitUntil(wait Wait, detail string, until time.Time) outcome {
	return outcome{wait: wait, explanation: explanation{detail: detail, until: until}}
}

func waitForPerson(wait Wait, detail string) outcome {
	return outcome{wait: wait, explanation: trouble(detail)}
}

// behind reports whether the node keeps its pool from being up to date.
func (n *node) behind() bool {
	if n.inSlotFor(Reboot) {
		return n.takesPart() && n.pool.hasImage() && !n.runsDesired()
	}
	switch n.stage {
	case stageNoImage, stageHeld, stageLeaving:
		return false
	case stageCurrent:
		return n.soaking()
	default:
		return true
	}
}

// stuck reports whether a node that is out of service, and past its drain, needs a person.
func (n *node) stuck() bool {
	return n.disrupted() && n.stage != stagePreDrain && n.stage != stageDrain &&
		(n.outcome.problem != "" && n.outcome.wait != WaitHook || n.outcome.wait == WaitHost)
}

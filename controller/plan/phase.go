package plan

// Phase is where a node stands, for people to read. No decision depends on it.
type Phase string

// The phases.
const (
	PhasePending   Phase = "Pending"
	PhaseStaging   Phase = "Staging"
	PhaseStaged    Phase = "Staged"
	PhaseDraining  Phase = "Draining"
	PhaseRebooting Phase = "Rebooting"
	PhaseReturning Phase = "Returning"
	PhaseSoaking   Phase = "Soaking"
	PhaseUpdated   Phase = "Updated"
	PhaseFailed    Phase = "Failed"
	PhaseHeld      Phase = "Held"
	PhaseLeaving   Phase = "Leaving"
	PhaseNoImage   Phase = "NoImage"
)

// Phases lists them all. An update goes through the first eight in order.
var Phases = []Phase{
	PhasePending, PhaseStaging, PhaseStaged, PhaseDraining, PhaseRebooting, PhaseReturning,
	PhaseSoaking, PhaseUpdated, PhaseFailed, PhaseHeld, PhaseLeaving, PhaseNoImage,
}

// phase derives a node's phase from its stage and its wait.
func (n *node) phase() Phase {
	switch stage, wait := n.stage, n.outcome.wait; {
	case stage == stageNoImage:
		return PhaseNoImage
	case stage == stageHeld:
		return PhaseHeld
	case stage == stageLeaving:
		return PhaseLeaving
	case stage == stageCurrent && n.soaking():
		return PhaseSoaking
	case stage == stageCurrent:
		return PhaseUpdated
	case stage == stagePending, stage == stageStopped && n.targetRejected() && n.failure == nil:
		return PhasePending
	case stage == stageStopped, wait == WaitNodeDown && stage != stageDrain:
		return PhaseFailed
	case stage == stageDownload, wait == WaitDownload:
		return PhaseStaging
	case stage == stageQueued:
		return PhaseStaged
	case stage == stagePreDrain, stage == stageDrain:
		return PhaseDraining
	case wait == WaitReturn, wait == WaitHealth, wait == WaitWorkloads:
		return PhaseReturning
	default:
		return PhaseRebooting
	}
}

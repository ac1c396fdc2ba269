package plan

import "bootlace/controller/api/v1alpha1"

// mayHaveLostPermit covers a BootcNode that someone deleted, perhaps with a permit in it.
func (n *node) mayHaveLostPermit() bool {
	switch {
	case n.Bootc == nil:
		return true
	case n.reported() && n.spec.DesiredImage != "":
		return false // Only a new BootcNode has a slot and no image.
	case n.reported() && n.activity() != v1alpha1.ReasonRebooting && n.readyInThisBoot():
		return false
	case !n.ready() && n.takesPart():
		return true
	default:
		return !n.timedOut(n.Bootc.CreationTimestamp)
	}
}

func handleLostPermit(n *node) outcome {
	if n.Bootc != nil && n.timedOut(n.Bootc.CreationTimestamp) {
		return n.downWithoutPermit()
	}
	return waitFor(WaitDaemon, "waiting for its daemon to say whether it is rebooting")
}

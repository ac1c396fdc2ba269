package plan

// handlePreDrain runs the preDrain hooks of a node that has its slot, and is not cordoned yet.
func handlePreDrain(n *node) outcome {
	if n.Object.Status.NodeInfo.BootID != n.host.Boot.ID {
		return waitFor(WaitDaemon, "waiting for its kubelet and its daemon to report the same boot")
	}
	if point, failed := n.failedHook(); failed && point == PreDrain && n.slot.Kind() == Reboot {
		return n.putOffRequest("its preDrain hook failed: " + n.Hook.Detail)
	}
	if n.slot.Kind().In(hooked) {
		if why, running := n.runHooks(PreDrain); running {
			return outcome{wait: WaitHook, explanation: why}
		}
	}
	// The cordon takes its census from this.
	if n.previewDrain() == nil {
		return outcome{wait: WaitDrain, explanation: n.unseen()}
	}
	return moveTo(stageDrain)
}

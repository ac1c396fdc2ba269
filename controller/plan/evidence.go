package plan

import (
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"bootlace/controller/api/v1alpha1"
)

const (
	// vanishingTime is how long after a machine's end a cloud controller may take to delete its Node.
	vanishingTime = 2 * time.Minute
	// removalNotice is how long into a reboot an autoscaler may claim a node that is down. Later,
	// it more likely does so because the node has not come back.
	removalNotice = 5 * time.Minute
)

// detectFailure returns the way in which the node has just failed, if any.
func (n *node) detectFailure() *Failure {
	pool := n.pool
	point, hookFailed := n.failedHook()
	trying := n.updating() && pool.stillTries(n.slot.Digest, pool.retry)
	switch sick := n.failedHealthGate(); {
	case trying && hookFailed && (point == PreDrain || !n.wentSilent() && !n.replaced()):
		return n.newFailure(hookCause(point, n.Hook.NeverRan), n.slot.Digest, n.Hook.Detail)
	case trying && sick.blameless:
		return n.newFailure(PodsHeldUp, n.slot.Digest, sick.detail)
	case trying && sick.detail != "":
		return n.newFailure(Unhealthy, n.slot.Digest, sick.detail)
	case n.soaking() && (n.wentSilent() || n.leftBoot(n.canary.Ready.Boot)):
		return n.newFailure(WentSilent, n.canary.Digest, "")
	case n.soaking() && (n.flapped(n.canary.Ready) || n.networkDown()):
		return n.newFailure(LostReady, n.canary.Digest, "")
	case n.wentBack():
		return n.newFailure(WentBack, pool.Target.Digest, n.describeFallback())
	case n.spec.Permit != nil && pool.stillTries(n.spec.Permit.ImageDigest, n.spec.Permit.Retry):
		return n.permitFailure(n.spec.Permit)
	default:
		return nil
	}
}

func hookCause(point HookPoint, neverRan bool) FailureCause {
	switch {
	case point == PreDrain:
		return PreDrainFailed
	case neverRan:
		return HookNeverRan
	default:
		return PostRebootFailed
	}
}

// permitFailure returns the failure in which the node's last permit ended, if any.
func (n *node) permitFailure(permit *v1alpha1.Permit) *Failure {
	inSlot, digest := n.permit() == permit, permit.ImageDigest
	switch degraded := n.degraded(); {
	case !inSlot && (n.revoked(permit.ID) || n.spec.DesiredImageState == v1alpha1.ImageBooted):
		return nil // The permit was revoked or went well, so a later reboot is not its doing.
	case n.triedAndFellBack(permit):
		return n.newFailure(FellBack, digest, n.describeFallback())
	case !inSlot, n.slot.Removed, n.replaced() && !n.slot.Ready.Since.IsZero():
		return nil
	case n.replaced() && n.attempted(permit):
		return n.newFailure(Vanished, digest, "")
	case n.replaced(), n.returned(permit), n.revocationConfirmed(permit), !n.pass.reached(permit.Deadline.Time), n.mayBeVanishing():
		return nil
	case n.lostOnTheWay(permit):
		return n.newFailure(TimedOut, digest, n.bootDoubt())
	case degraded != nil && degraded.Reason == v1alpha1.ReasonRebootBlocked:
		return n.newFailure(RebootBlocked, digest, degraded.Message)
	case degraded != nil:
		return n.newFailure(NotTried, digest, degraded.Message)
	default:
		return n.newFailure(NotTried, digest, "")
	}
}

// describeFallback names the image that the host runs in place of the one that it was to.
func (n *node) describeFallback() string {
	return strings.TrimSuffix("it runs "+NameImage(n.host.Booted.ImageDigest, n.host.Booted.Version)+"; "+n.host.FallbackCause, "; ")
}

// attempted reports whether the daemon began the permit's reboot. Any other is not the image's doing.
func (n *node) attempted(permit *v1alpha1.Permit) bool { return n.host.AttemptedPermit == permit.ID }

// triedAndFellBack passes over a revoked permit, under which the daemon locks the image
// again. Without traces on the host, it waits for the kubelet to say which machine this is.
func (n *node) triedAndFellBack(permit *v1alpha1.Permit) bool {
	if !n.fellBack(permit) || !n.attempted(permit) || n.revoked(permit.ID) {
		return false
	}
	return n.host.FallbackCause != "" || n.Object != nil && n.Object.Status.NodeInfo.BootID == n.host.Boot.ID && !n.reinstalled(permit)
}

// reinstalled reports whether another machine has taken the place of the permit's. Some
// hosts have a new machine ID at each boot, so a trace of the image outweighs that.
func (n *node) reinstalled(permit *v1alpha1.Permit) bool {
	return n.otherMachine(permit.MachineID) && n.fellBack(permit) && n.host.FallbackCause == ""
}

func (n *node) otherMachine(id string) bool {
	return id != "" && n.machineID() != "" && n.machineID() != id
}

func (n *node) machineID() string {
	if n.Object == nil {
		return ""
	}
	return v1alpha1.Fit(n.Object.Status.NodeInfo.MachineID, v1alpha1.MaxWord)
}

// lostOnTheWay reports whether a node that has not returned has booted the image, or went down to do so.
func (n *node) lostOnTheWay(permit *v1alpha1.Permit) bool {
	if n.rebootedSince(permit) {
		return n.runsPermitted(permit) || n.host.Booted == nil && n.attempted(permit)
	}
	wentDown := !n.ready() || n.Object.Status.NodeInfo.BootID != permit.Boot.ID
	blocked := n.degraded() != nil && n.degraded().Reason == v1alpha1.ReasonRebootBlocked
	return n.attempted(permit) && n.activity() == v1alpha1.ReasonRebooting && wentDown && !blocked
}

// wentSilent reports whether the node is down as one would be whose machine was taken away.
func (n *node) wentSilent() bool {
	ready := n.readyCondition()
	return ready.Status == corev1.ConditionUnknown || strings.Contains(ready.Message, "node is shutting down")
}

// mayBeVanishing reports whether a node that was back in service has only just gone silent. Its reboot's deadline may be long past.
func (n *node) mayBeVanishing() bool {
	return !n.marked() && n.wentSilent() && !n.pass.reached(n.readyCondition().LastTransitionTime.Add(vanishingTime))
}

// leftBoot reports whether the kubelet or the daemon has reported another boot.
func (n *node) leftBoot(boot v1alpha1.Boot) bool {
	return n.knowsBoot() && n.host.Boot != boot || n.Object.Status.NodeInfo.BootID != boot.ID
}

// neverUpdated reports whether the host has no trace of a second image. If it once had, it has been installed anew.
func (n *node) neverUpdated() bool {
	return n.host.Booted != nil && n.host.Rollback == nil && n.host.FallbackCause == ""
}

// wentBack reports whether a node that counted as updated runs its earlier image again, while the rollout lasts.
func (n *node) wentBack() bool {
	target, previous, permit := n.pool.Target.Digest, &n.spec.Previous, n.spec.Permit
	if n.disrupted() || !n.takesPart() || n.neverUpdated() || permit != nil && (n.revoked(permit.ID) || !n.rebootedSince(permit)) {
		return false
	}
	return n.askedFor(target) && n.spec.DesiredImageState == v1alpha1.ImageBooted && previous.ReplacedBy == target &&
		n.host.Booted.Is(previous.PlatformDigest) && !n.runsTarget() && !n.pool.proved(target)
}

// noteRemoval remembers that someone has announced the node's removal, since its Node will be gone.
func (n *node) noteRemoval() {
	if n.Object == nil || n.Object.UID != n.slot.NodeUID {
		return
	}
	permit := n.permit()
	early := permit == nil || n.pass.snapshot.Now.Before(permit.Deadline.Add(removalNotice-n.pool.rebootTimeout()))
	n.slot.Removed = n.beingRemoved() && (n.slot.Removed || n.ready() || early)
}

// revise returns a recorded failure as later evidence leaves it, and false if it is void.
func (p *pass) revise(failure Failure) (Failure, bool) {
	n := p.node(failure.Node)
	gone := n == nil || n.Object == nil || n.Object.UID != failure.NodeUID
	switch {
	case failure.Cause == Vanished:
		return failure, n == nil || !n.registeredAgain(&failure)
	case failure.Cause != WentSilent:
	case gone:
		failure.Cause = Vanished
	case n.beingRemoved(), n.neverUpdated() && n.otherMachine(failure.MachineID):
		return failure, false
	case n.readyInThisBoot() || p.reached(failure.At.Add(vanishingTime)):
		failure.Cause = LostReady
	}
	return failure, true
}

// registeredAgain reports whether a node that vanished is back, on the image or as a new
// machine. The same machine on its old image may have fallen back, and would do so again.
func (n *node) registeredAgain(failure *Failure) bool {
	if n.pool == nil || n.replaced() || !n.readyInThisBoot() || n.host.Booted == nil {
		return false
	}
	return n.host.Booted.Is(failure.Digest) || n.runsTarget() || failure.MachineID == "" || n.otherMachine(failure.MachineID)
}

// owns reports whether the failure is this machine's, and not that of an earlier one of its name.
func (n *node) owns(failure *Failure) bool {
	switch {
	case failure.Node != n.Name:
		return false
	case failure.MachineID != "" && n.machineID() != "":
		return !n.otherMachine(failure.MachineID) || n.runsTarget() || n.host.FallbackCause != ""
	default:
		return failure.NodeUID == "" || failure.NodeUID == n.spec.NodeUID
	}
}

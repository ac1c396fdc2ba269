package plan

import (
	"cmp"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"bootlace/controller/api/v1alpha1"
)

// permit returns the permit that was given under the node's slot, if any.
func (n *node) permit() *v1alpha1.Permit {
	if permit := n.spec.Permit; permit != nil && n.slot != nil && permit.ID == n.slot.ID {
		return permit
	}
	return nil
}

func (n *node) givePermit() {
	n.step, n.slot.Heartbeat = StepPermit, n.readyCondition().LastHeartbeatTime
	n.spec.DesiredImageState = v1alpha1.ImageBooted
	n.spec.RevokedPermit = ""
	n.spec.Permit = n.newPermit()
	if n.spec.UseRollback {
		n.spec.Permit.Action = v1alpha1.ActionBootRollback
	}
	if !n.slot.Kind().In(rollbacks) {
		n.rememberPrevious()
	}
}

func (n *node) newPermit() *v1alpha1.Permit {
	return &v1alpha1.Permit{
		ID:              n.slot.ID,
		Action:          cmp.Or(n.slot.Action, v1alpha1.ActionBootStaged),
		ImageDigest:     n.slot.Digest,
		NodeUID:         n.Object.UID,
		MachineID:       n.machineID(),
		Boot:            n.host.Boot,
		AllowSoftReboot: n.updating() && n.pool.spec.Disruption.RebootPolicy == v1alpha1.AllowSoftReboot,
		// One second more makes up for the part of this one that has gone.
		Deadline: metav1.NewTime(n.pass.now.Add(n.pool.rebootTimeout() + time.Second)),
		Retry:    n.pool.retry,
	}
}

// revoke forbids the permit of the node's slot. The spec names one revoked permit,
// so an earlier one must go, or it would be in force again.
func (n *node) revoke() {
	if n.revoked(n.slot.ID) {
		return
	}
	if earlier := n.spec.Permit; earlier != nil && n.revoked(earlier.ID) {
		n.spec.Permit, n.spec.DesiredImageState = nil, v1alpha1.ImageStaged
	}
	if earlier := n.spec.RestartPermit; earlier != nil && n.revoked(earlier.ID) {
		n.spec.RestartPermit = nil
	}
	n.spec.RevokedPermit, n.step = n.slot.ID, StepRevoke
}

// dropRevokedPermit clears the spec of a node that is back in service without a
// reboot. A failed node keeps the permit, from which a lost ledger finds the failure again.
func (n *node) dropRevokedPermit() {
	if permit := n.spec.Permit; permit != nil && n.revoked(permit.ID) {
		n.spec.DesiredImageState = v1alpha1.ImageStaged
		if n.failure == nil {
			n.spec.Permit = nil
		}
	}
}

// revoked reports whether the stored spec already forbids the permit with that ID.
func (n *node) revoked(id string) bool { return n.Bootc != nil && n.Bootc.Spec.RevokedPermit == id }

// revocationConfirmed reports whether the daemon has confirmed that it will not use
// the permit, and the node is fit for service as it is.
func (n *node) revocationConfirmed(permit *v1alpha1.Permit) bool {
	return n.revoked(permit.ID) && n.answered() && n.host.Boot == permit.Boot &&
		n.activity() != v1alpha1.ReasonRebooting && n.readyInThisBoot()
}

// rebootedSince reports whether the boot that the permit names has ended.
func (n *node) rebootedSince(permit *v1alpha1.Permit) bool {
	return n.host.Boot.ID != "" && n.host.Boot != permit.Boot
}

func (n *node) runsPermitted(permit *v1alpha1.Permit) bool {
	return n.host.Booted.Is(permit.ImageDigest) ||
		n.askedFor(permit.ImageDigest) && n.host.Booted.Is(n.spec.PlatformDigest)
}

// fellBack reports whether the permit's reboot has ended on another image.
func (n *node) fellBack(permit *v1alpha1.Permit) bool {
	return n.rebootedSince(permit) && n.host.Booted != nil && !n.runsPermitted(permit)
}

// returned reports whether the node is Ready again after the permit's reboot, and
// it is known what it runs.
func (n *node) returned(permit *v1alpha1.Permit) bool {
	// The old kubelet's last heartbeat may share a second with a soft reboot.
	newHeartbeat := n.host.Boot.ID != permit.Boot.ID || n.readyCondition().LastHeartbeatTime.After(n.slot.Heartbeat.Time)
	return n.rebootedSince(permit) && n.host.Booted != nil && n.readyInThisBoot() && newHeartbeat && n.bootDoubt() == ""
}

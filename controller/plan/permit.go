package plan

import (
	"cmp"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"bootlace/controller/api/v1alpha1"
)

// permit returns the permit for a reboot that was given under the node's slot, if any.
func (n *node) permit() *v1alpha1.Permit {
	permit := n.spec.Permit
	if n.inSlotFor(Reboot) {
		permit = n.spec.RebootPermit
	}
	if permit != nil && n.slot != nil && permit.ID == n.slot.ID {
		return permit
	}
	return nil
}

func (n *node) givePermit() {
	n.step, n.slot.Heartbeat = StepPermit, n.readyCondition().LastHeartbeatTime
	permit, kind := n.newPermit(), n.slot.Kind()
	permit.Request, permit.Why, permit.CordonedAt = n.request.ID, n.whyReboot(), n.mark.CordonedAt
	if kind == Reboot {
		n.spec.RebootPermit = permit
		return
	}
	// Whoever asks for a reboot may need the firmware to run.
	permit.AllowSoftReboot = n.pool.spec.Disruption.RebootPolicy == v1alpha1.AllowSoftReboot && n.request.ID == ""
	n.spec.DesiredImageState, n.spec.RevokedPermit, n.spec.Permit = v1alpha1.ImageBooted, "", permit
	if n.spec.UseRollback {
		permit.Action = v1alpha1.ActionBootRollback
	}
	if kind.In(updates) {
		permit.WatchdogSeconds = n.pool.spec.Disruption.WatchdogSeconds
	}
	if !kind.In(rollbacks) {
		n.rememberPrevious()
	}
}

// whyReboot is for the node's record.
func (n *node) whyReboot() string {
	why := map[SlotKind]string{
		Update: "an update", FirstUpdate: "its first update", Repair: "a repair", Rollback: "a rollback", RepairRollback: "a rollback",
	}[n.slot.Kind()]
	if n.request.ID == "" {
		return why
	}
	request := "a request"
	if by := v1alpha1.BylineOf(n.Object, v1alpha1.VerbReboot).By; by != "" {
		request += " by " + by
	}
	return strings.TrimPrefix(why+", and ", ", and ") + strings.TrimSuffix(request+": "+n.request.Reason, ": ")
}

func (n *node) newPermit() *v1alpha1.Permit {
	return &v1alpha1.Permit{
		ID:          n.slot.ID,
		Action:      cmp.Or(n.slot.Action, v1alpha1.ActionBootStaged),
		ImageDigest: n.slot.Digest,
		NodeUID:     n.Object.UID,
		MachineID:   n.machineID(),
		Boot:        n.host.Boot,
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
	if earlier := n.spec.RebootPermit; earlier != nil && n.revoked(earlier.ID) {
		n.spec.RebootPermit = nil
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
	return n.knowsBoot() && n.host.Boot != permit.Boot
}

func (n *node) runsPermitted(permit *v1alpha1.Permit) bool {
	return n.host.Booted.Is(permit.ImageDigest) ||
		n.askedFor(permit.ImageDigest) && n.host.Booted.Is(n.spec.PlatformDigest)
}

// fellBack reports whether the permit's reboot has ended on another image.
func (n *node) fellBack(permit *v1alpha1.Permit) bool {
	return permit.Action != v1alpha1.ActionReboot && n.rebootedSince(permit) && n.host.Booted != nil && !n.runsPermitted(permit)
}

// returned reports whether the node is Ready again after the permit's reboot, and
// it is known what it runs.
func (n *node) returned(permit *v1alpha1.Permit) bool {
	// The old kubelet's last heartbeat may share a second with a soft reboot.
	newHeartbeat := n.host.Boot.ID != permit.Boot.ID || n.readyCondition().LastHeartbeatTime.After(n.slot.Heartbeat.Time)
	known := n.host.Booted != nil || permit.Action == v1alpha1.ActionReboot // That needs no bootc.
	return n.rebootedSince(permit) && known && n.readyInThisBoot() && newHeartbeat && n.bootDoubt() == ""
}

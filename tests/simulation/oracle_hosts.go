package simulation

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"bootlace/controller/api/v1alpha1"
)

// checkPermit judges a permit as it is stored.
func (o *oracle) checkPermit(m *machine, p *permit) {
	if p.waived {
		return
	}
	if o.ledger != nil && slotOf(*o.ledger, m.name) == nil {
		o.w.fail("P1", "%s got permit %s, and has no slot in the ledger", m.name, p.ID)
	}
	if p.Action == v1alpha1.ActionRestartKubelet {
		return
	}
	target := o.w.image(p.ImageDigest)
	switch {
	case m.hasWorkload && !m.truth.uncordonedByHand:
		o.w.fail("P2", "%s got permit %s with its pods still there", m.name, p.ID)
	case m.truth.ran[p.Boot] == target:
		o.w.fail("P4", "%s got permit %s for %s, which it runs", m.name, p.ID, target)
	case p.Boot == m.boot.Boot && m.power == running && m.staged != target && m.rollback != target:
		o.w.fail("P2", "%s got permit %s for %s, which is not on the host", m.name, p.ID, target)
	}
}

// checkReboot judges a daemon's request for a reboot, and returns its permit.
func (o *oracle) checkReboot(m *machine, soft bool) *permit {
	p := m.truth.permitFor(m.boot.Boot, false)
	switch {
	case !p.stands():
		o.w.fail("P2", "%s is rebooted with no permit in force for boot %s", m.name, bootName(m.boot.Boot))
	case m.node != nil && m.node.UID != p.NodeUID:
		o.w.fail("P2", "%s is rebooted under permit %s, which is for an earlier Node", m.name, p.ID)
	case m.nextImage().digest != p.ImageDigest:
		o.w.fail("P2", "%s is rebooted into %s under permit %s, which is for %s", m.name, m.nextImage(), p.ID, o.w.image(p.ImageDigest))
	case soft && !p.AllowSoftReboot:
		o.w.fail("P2", "%s gets a soft reboot, which permit %s does not allow", m.name, p.ID)
	case m.hasWorkload && !p.waived && !m.truth.uncordonedByHand:
		o.w.fail("P2", "%s is rebooted with its pods on it", m.name)
	case p.Action == v1alpha1.ActionBootRollback:
		o.w.tally[Rollbacks]++
	}
	return p
}

func (o *oracle) checkKubeletRestart(m *machine) {
	if !m.truth.permitFor(m.boot.Boot, true).stands() {
		o.w.fail("P2", "the kubelet of %s is restarted with no permit in force", m.name)
	}
}

// checkBoot judges the image that a host is about to enter, whoever rebooted it.
func (o *oracle) checkBoot(m *machine, next *image) {
	p := m.truth.permitFor(m.boot.Boot, false)
	permitted := p.stands() && p.ImageDigest == next.digest
	switch {
	case next == m.booted:
		if m.truth.outage != nil && m.truth.outage == p {
			o.w.tally[Fallbacks]++
		}
	case permitted && !p.ended:
	case permitted:
		m.truth.strayed = next
	case next == m.staged && m.locking == cannotLock:
		m.truth.strayed, m.truth.strayedFrom = next, m.boot.Boot
		o.w.tally[UnlockedBoots]++
	default:
		o.w.fail("P3", "%s boots %s, which no permit in force names", m.name, next)
	}
}

// checkLockIsReported has the half of P3 that is about status.
func (o *oracle) checkLockIsReported(m *machine, node *v1alpha1.BootcNode) {
	status := &node.Status
	if conditionOf(status.Conditions, v1alpha1.ConditionIdle).Reason != v1alpha1.ReasonStaged || status.Staged == nil || node.Spec.UseRollback {
		return
	}
	admits := conditionOf(status.Conditions, v1alpha1.ConditionCanLock).Status == metav1.ConditionFalse
	if admits != (m.locking == cannotLock) || !admits && !status.Staged.Locked {
		o.w.fail("P3", "%s %s, and reports Staged with locked %t and CanLock %t", m.name, m.locking, status.Staged.Locked, !admits)
	}
}

// checkStrayIsReported judges the first report after a boot between staging and locking.
func (o *oracle) checkStrayIsReported(m *machine, before, after *v1alpha1.BootcNode) {
	strayed := before.Status.Booted != nil && m.truth.strayed == m.booted && m.truth.strayedFrom == before.Status.Boot &&
		after.Status.Boot != before.Status.Boot
	if strayed && m.locking == locksLater && after.Spec.ManageImage && after.Spec.ReleaseRequestedAt == nil &&
		conditionOf(after.Status.Conditions, v1alpha1.ConditionDegraded).Status != metav1.ConditionTrue {
		o.w.fail("P3", "%s booted %s before it was locked, and does not say so", m.name, m.booted)
	}
}

// checkUpdatedCount has the part of P4 that is about a pool's status, which may lag but never lead.
func (o *oracle) checkUpdatedCount(pool *v1alpha1.BootcNodePool) {
	status := &pool.Status
	if pool.Spec.Image == nil || status.TargetRef != pool.Spec.Image.Ref || status.ObservedGeneration != pool.Generation || len(status.RejectedDigests) > 0 {
		return
	}
	proven := int32(0)
	for _, m := range o.w.machines {
		for _, image := range m.truth.ran {
			if image.digest == status.TargetDigest {
				proven++
				break
			}
		}
	}
	if status.UpdatedCount > proven {
		o.w.fail("P4", "pool %s counts %d updated nodes, and %d hosts have booted its target", pool.Name, status.UpdatedCount, proven)
	}
}

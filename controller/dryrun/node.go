package dryrun

import (
	"cmp"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"bootlace/controller/api/v1alpha1"
)

// Report changes a BootcNode's status to the next report of a daemon whose host never fails, and
// returns false once there is nothing new to report. An update takes four reports: Staging, Staged,
// Rebooting, and Idle from a new boot. A degraded host does nothing but leave its pool.
func Report(node *v1alpha1.BootcNode, now time.Time) bool {
	spec, status := &node.Spec, &node.Status
	last := status.Activity()
	digest, activity := v1alpha1.DigestOf(spec.DesiredImage), v1alpha1.ReasonIdle
	desired := &v1alpha1.Deployment{Image: spec.DesiredImage, ImageDigest: cmp.Or(spec.PlatformDigest, digest)}
	onHost := status.Staged.Is(digest, spec.PlatformDigest) || spec.UseRollback && status.Rollback.Is(digest, spec.PlatformDigest)
	permitted := onHost && PermitInForce(spec, now) && spec.Permit.Boot == status.Boot
	switch {
	case spec.ReleaseRequestedAt != nil:
		activity = v1alpha1.ReasonReleased
	case rebootIsDue(node, now) && last == v1alpha1.ReasonRebooting:
		status.Staged, status.Boot, status.BootedAt = nil, v1alpha1.Boot{ID: "after-" + spec.RebootPermit.ID}, new(metav1.NewTime(now))
	case rebootIsDue(node, now):
		activity, status.AttemptedPermit = v1alpha1.ReasonRebooting, spec.RebootPermit.ID
	case meta.IsStatusConditionTrue(status.Conditions, v1alpha1.ConditionDegraded), digest == "", status.Booted.Is(digest, spec.PlatformDigest):
	case permitted && last == v1alpha1.ReasonRebooting:
		status.Booted, status.Staged, status.Rollback = desired, nil, status.Booted
		status.Boot, status.BootedAt = v1alpha1.Boot{ID: "after-" + spec.Permit.ID}, new(metav1.NewTime(now))
	case permitted:
		activity, status.AttemptedPermit = v1alpha1.ReasonRebooting, spec.Permit.ID
	case onHost:
		activity = v1alpha1.ReasonStaged
	case last == v1alpha1.ReasonStaging:
		status.Staged, desired.Locked, activity = desired, true, v1alpha1.ReasonStaged
	default:
		activity = v1alpha1.ReasonStaging
	}

	changed := activity != last || status.ObservedGeneration != node.Generation
	status.ObservedGeneration = node.Generation
	status.PullSecretHash, status.TrustedCAHash, status.ProxyHash = spec.PullSecretHash, spec.TrustedCAHash, spec.ProxyHash
	status.GlobalPullSecretHash = spec.GlobalPullSecretHash()
	idle := metav1.Condition{Type: v1alpha1.ConditionIdle, Status: metav1.ConditionFalse, Reason: activity, LastTransitionTime: metav1.NewTime(now)}
	if activity == v1alpha1.ReasonIdle {
		idle.Status = metav1.ConditionTrue
	}
	meta.SetStatusCondition(&status.Conditions, idle)
	return changed
}

func rebootIsDue(node *v1alpha1.BootcNode, now time.Time) bool {
	permit := node.Spec.RebootPermit
	return permit != nil && permit.ID != node.Spec.RevokedPermit && permit.Boot == node.Status.Boot && now.Before(permit.Deadline.Time)
}

// PermitInForce reports whether the spec has a permit that is neither revoked nor expired.
func PermitInForce(spec *v1alpha1.BootcNodeSpec, now time.Time) bool {
	return spec.Permit != nil && spec.Permit.ID != spec.RevokedPermit && now.Before(spec.Permit.Deadline.Time)
}

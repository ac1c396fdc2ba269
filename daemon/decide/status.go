package decide

import (
	"cmp"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"bootlace/controller/api/v1alpha1"
)

// Status returns the status that f.Node should have under a plan. Equal facts give
// a status equal to the last, so that an idle daemon writes nothing.
func Status(f Facts, plan Plan) v1alpha1.BootcNodeStatus {
	status := *f.Node.Status.DeepCopy()
	status.ObservedGeneration = f.Node.Generation
	status.Host.SELinux = cmp.Or(f.SELinux, status.Host.SELinux)
	status.AttemptedPermit = attemptedPermit(f, plan)
	if f.Boot.ID != "" { // Otherwise the record was not read.
		status.Throttled = f.Record.Download.Throttled
	}
	status.Download = f.Progress
	if f.Bootc == nil && plan.State.Reason == v1alpha1.ReasonRebooting && f.wasStaging() {
		// A shutdown may apply the download. The next boot must know that it was ours.
		status.Download = cmp.Or(f.Node.Status.Download, &v1alpha1.DownloadProgress{})
	}
	// A condition without a reason is removed.
	set := func(kind string, value metav1.ConditionStatus, note Note) {
		if note.Reason == "" {
			meta.RemoveStatusCondition(&status.Conditions, kind)
			return
		}
		meta.SetStatusCondition(&status.Conditions, metav1.Condition{
			Type: kind, Status: value, Reason: note.Reason, Message: v1alpha1.Fit(note.Message, v1alpha1.MaxLine),
			ObservedGeneration: f.Node.Generation,
			LastTransitionTime: metav1.NewTime(f.Skew.inCluster(f.Now).Truncate(time.Second)),
		})
	}

	if plan.State.Reason == v1alpha1.ReasonStaged && f.Spec().Draining {
		plan.State = Note{v1alpha1.ReasonDraining, "The image is on the host, and its pods are being moved away."}
	}
	set(v1alpha1.ConditionIdle, truth(plan.State.Reason == v1alpha1.ReasonIdle || plan.State.Reason == v1alpha1.ReasonReleased), plan.State)
	set(v1alpha1.ConditionDegraded, truth(plan.Problem.Reason != ""), cmp.Or(plan.Problem, Note{Reason: v1alpha1.ReasonHealthy}))

	if f.Credentials != nil {
		hashes := *f.Credentials
		if f.NotBootc() {
			// Nothing here uses them, so the controller has nothing to wait for.
			hashes = HashesOf(f.Spec())
		}
		status.PullSecretHash, status.TrustedCAHash, status.ProxyHash = hashes.PullSecret, hashes.TrustedCA, hashes.Proxy
		status.GlobalPullSecretHash = hashes.Global
	}

	// The boot, its deployments and its verdict change together or not at all: a new
	// boot beside the old image is how the controller knows a fallback.
	if f.Bootc == nil {
		return status
	}
	status.Boot, status.Reboots, status.NextBootDiffers = f.Boot.Boot, withReboot(f, status.AttemptedPermit), nextBootDiffers(f)
	status.BootedAt = &metav1.Time{Time: f.Boot.StartedAt.Truncate(time.Second)}
	status.Booted = f.Bootc.Booted.Reported()
	status.Staged = f.Bootc.Staged.Reported()
	status.Rollback = f.Bootc.Rollback.Reported()
	status.FallbackCause = v1alpha1.Fit(fallbackCause(f), v1alpha1.MaxLine)
	status.Followed = cmp.Or(followedTag(f.Bootc.Booted), status.Followed, followedTag(f.Bootc.Rollback))
	status.Host.BootcVersion, status.Host.Composefs = v1alpha1.Fit(f.Features.Version, v1alpha1.MaxWord), f.Bootc.Composefs()
	set(v1alpha1.ConditionCanLock, truth(f.Features.CanLock()), lockSupport(f))
	healthy, verdict := bootVerdict(f)
	set(v1alpha1.ConditionBootHealthy, healthy, verdict)
	watchdog := watchdogState(f)
	set(v1alpha1.ConditionWatchdog, truth(watchdog.Reason != v1alpha1.ReasonUnprotected), watchdog)
	return status
}

func truth(value bool) metav1.ConditionStatus {
	if value {
		return metav1.ConditionTrue
	}
	return metav1.ConditionFalse
}

func lockSupport(f Facts) Note {
	switch {
	case f.NotBootc():
		return Note{}
	case f.Features.CanLock():
		return Note{Reason: v1alpha1.ReasonLockSupported}
	default:
		return Note{v1alpha1.ReasonLockUnsupported, "This bootc and ostree cannot lock a staged image, so any reboot applies it."}
	}
}

// followedTag is zero unless the entry came from a tag in a registry.
func followedTag(entry *BootcEntry) v1alpha1.FollowedTag {
	if entry.Reported() == nil || entry.Local || v1alpha1.DigestOf(entry.Image) != "" {
		return v1alpha1.FollowedTag{}
	}
	return v1alpha1.FollowedTag{Image: v1alpha1.Fit(entry.Image, v1alpha1.MaxLine), EnforcePolicy: entry.Signature == SignaturePolicy}
}

package decide

import (
	"cmp"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"bootlace/controller/api/v1alpha1"
	"bootlace/daemon/internal/credentials"
)

// Status returns the status that f.Node should have under a plan. Equal facts give
// a status equal to the last, so that an idle daemon writes nothing.
func Status(f Facts, plan Plan) v1alpha1.BootcNodeStatus {
	status := *f.Node.Status.DeepCopy()
	status.ObservedGeneration = f.Node.Generation
	status.Download = f.Progress
	if f.Bootc == nil && plan.State.Reason == v1alpha1.ReasonRebooting && f.wasStaging() {
		// A shutdown may apply the download. The next boot must know that it was ours.
		status.Download = cmp.Or(f.Node.Status.Download, &v1alpha1.DownloadProgress{})
	}
	set := func(kind string, value bool, note Note) {
		condition := metav1.Condition{
			Type: kind, Status: metav1.ConditionFalse, Reason: note.Reason, Message: note.Message,
			ObservedGeneration: f.Node.Generation,
			LastTransitionTime: metav1.NewTime(f.Now.Truncate(time.Second)),
		}
		if value {
			condition.Status = metav1.ConditionTrue
		}
		meta.SetStatusCondition(&status.Conditions, condition)
	}

	set(v1alpha1.ConditionIdle, plan.State.Reason == v1alpha1.ReasonIdle || plan.State.Reason == v1alpha1.ReasonReleased, plan.State)
	if plan.Problem.Reason != "" {
		set(v1alpha1.ConditionDegraded, true, plan.Problem)
	} else {
		set(v1alpha1.ConditionDegraded, false, Note{Reason: v1alpha1.ReasonHealthy})
	}

	if f.Credentials != nil {
		hashes := *f.Credentials
		if f.NotBootc() {
			// Nothing here uses them, so the controller has nothing to wait for.
			hashes = credentials.HashesOf(f.Spec())
		}
		status.PullSecretHash, status.TrustedCAHash, status.ProxyHash = hashes.PullSecret, hashes.TrustedCA, hashes.Proxy
	}

	// The boot and its deployments change together or not at all: a new boot beside
	// the old image is how the controller knows a fallback.
	if f.Bootc == nil {
		return status
	}
	status.Boot = f.Boot.Boot
	status.BootedAt = &metav1.Time{Time: f.Boot.StartedAt.Truncate(time.Second)}
	status.Booted = f.Bootc.Booted.Reported()
	status.Staged = f.Bootc.Staged.Reported()
	status.Rollback = f.Bootc.Rollback.Reported()
	switch {
	case f.NotBootc():
		meta.RemoveStatusCondition(&status.Conditions, v1alpha1.ConditionCanLock)
	case f.Features.CanLock():
		set(v1alpha1.ConditionCanLock, true, Note{Reason: v1alpha1.ReasonLockSupported})
	default:
		set(v1alpha1.ConditionCanLock, false, Note{v1alpha1.ReasonLockUnsupported,
			"This bootc and ostree cannot lock a staged image, so any reboot applies it."})
	}
	return status
}

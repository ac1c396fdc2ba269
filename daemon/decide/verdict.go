package decide

import (
	"cmp"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"bootlace/controller/api/v1alpha1"
)

// Causes are what the host's journal says of a failure. Each is empty if it says nothing.
type Causes struct {
	// FailedFinalization is why ostree could not install the staged image at the last shutdown.
	FailedFinalization string
	// FailedCheck is the check by which greenboot failed this boot, and EarlierFailedCheck the one before.
	FailedCheck, EarlierFailedCheck string
}

// FellBack reports whether the host rebooted under its permit, but runs another image.
func (f Facts) FellBack() bool {
	return f.Bootc != nil && f.permitIsSpent() && !f.isDesired(f.Bootc.Booted)
}

// fallbackCause says why the host FellBack, as far as it can tell.
func fallbackCause(f Facts) string {
	switch {
	case !f.FellBack():
		return ""
	case f.Watchdog.Fired:
		return fmt.Sprintf("the watchdog went back, since the node had not rejoined the cluster %d seconds into the new image, "+
			"be that for the image or for an outage of the API server or of Bootlace", f.Spec().Permit.WatchdogSeconds)
	case f.Causes.FailedFinalization != "":
		return "ostree could not install the image at shutdown: " + f.Causes.FailedFinalization
	case f.Spec().UseRollback || !f.isDesired(f.Bootc.Rollback):
		return ""
	case f.Causes.EarlierFailedCheck != "":
		return "greenboot went back from the image: " + f.Causes.EarlierFailedCheck
	default:
		return "the image was installed, and then the boot menu or the host itself went back"
	}
}

// bootVerdict returns the BootHealthy condition, which has no reason on a host that checks nothing.
func bootVerdict(f Facts) (metav1.ConditionStatus, Note) {
	switch checks := f.BootChecks; {
	case checks.Active:
		return metav1.ConditionUnknown, Note{v1alpha1.ReasonChecksRunning, "greenboot is still checking this boot"}
	case checks.Failed():
		return metav1.ConditionFalse, Note{v1alpha1.ReasonChecksFailed,
			"greenboot has failed this boot: " + cmp.Or(f.Causes.FailedCheck, "see the journal of greenboot-healthcheck.service")}
	case checks.Succeeded():
		return metav1.ConditionTrue, Note{Reason: v1alpha1.ReasonChecksPassed}
	default:
		return "", Note{}
	}
}

package decide

import (
	"cmp"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"bootlace/controller/api/v1alpha1"
)

// withReboot adds the reboot that has ended since the stored status, so that the record costs no write of its own.
func withReboot(f Facts, attempted string) []v1alpha1.Reboot {
	before := &f.Node.Status
	if before.Boot.ID == "" || before.Boot == f.Boot.Boot {
		return before.Reboots
	}
	reboot := v1alpha1.Reboot{
		From: before.Booted.Name(), To: f.Bootc.Booted.Reported().Name(), Why: "not Bootlace's doing",
		BootedAt: metav1.NewTime(f.Skew.inCluster(f.Boot.StartedAt).Truncate(time.Second)), BackAt: metav1.NewTime(f.Skew.inCluster(f.Now).Truncate(time.Second)),
	}
	for _, permit := range []*v1alpha1.Permit{f.Node.Spec.Permit, f.Node.Spec.RebootPermit} {
		if permit != nil && permit.Boot == before.Boot && permit.ID == attempted {
			reboot.Why, reboot.CordonedAt = cmp.Or(permit.Why, "an update"), permit.CordonedAt
		}
	}
	switch {
	case !f.FellBack():
	case f.Spec().Permit.Boot == before.Boot:
		reboot.Why = strings.TrimSuffix(reboot.Why+", which fell back: "+fallbackCause(f), ": ")
	case reboot.From != reboot.To:
		reboot.Why = cmp.Or(fallbackCause(f), reboot.Why)
	}
	reboot.Why = v1alpha1.Fit(reboot.Why, v1alpha1.MaxLine)
	return append([]v1alpha1.Reboot{reboot}, before.Reboots[:min(len(before.Reboots), v1alpha1.MaxReboots-1)]...)
}

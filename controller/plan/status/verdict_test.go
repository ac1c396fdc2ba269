package status_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"bootlace/controller/api/v1alpha1"
	"bootlace/controller/plan/status"
)

func TestAVerdictTrustsOnlyAStatusThatAnswersThePool(t *testing.T) {
	const yes, no = metav1.ConditionTrue, metav1.ConditionFalse
	for name, c := range map[string]struct {
		older, noImage         bool
		annotation             string
		stall, unsynced        string
		wantDone, wantsAPerson bool
	}{
		"done":                              {wantDone: true},
		"done with an older spec":           {older: true},
		"stalled":                           {stall: v1alpha1.ReasonRolloutHalted, wantsAPerson: true},
		"stalled on an older spec":          {stall: v1alpha1.ReasonRolloutHalted, older: true},
		"stalled before a retry":            {stall: v1alpha1.ReasonRolloutHalted, annotation: v1alpha1.RetryAnnotation},
		"done before a refresh":             {annotation: v1alpha1.RefreshAnnotation},
		"stalled before a refresh":          {stall: v1alpha1.ReasonTagResolutionError, annotation: v1alpha1.RefreshAnnotation},
		"a refresh that cannot be answered": {stall: v1alpha1.ReasonSecretError, annotation: v1alpha1.RefreshAnnotation, wantsAPerson: true},
		"a refresh with no image":           {noImage: true, annotation: v1alpha1.RefreshAnnotation, wantDone: true},
		"credentials on their way":          {unsynced: v1alpha1.ReasonSyncing},
		"credentials that will not come":    {unsynced: v1alpha1.ReasonNotConfigured, stall: v1alpha1.ReasonSecretError, wantsAPerson: true},
	} {
		t.Run(name, func(t *testing.T) {
			is := map[bool]metav1.ConditionStatus{true: yes, false: no}
			var pool v1alpha1.BootcNodePool
			pool.Annotations = map[string]string{c.annotation: "1"}
			pool.Status.Conditions = []metav1.Condition{
				{Type: v1alpha1.ConditionUpToDate, Status: is[c.stall == ""]},
				{Type: v1alpha1.ConditionStalled, Status: is[c.stall != ""], Reason: c.stall},
				{Type: v1alpha1.ConditionCredentialsSynced, Status: is[c.unsynced == ""], Reason: c.unsynced},
			}
			if c.older {
				pool.Generation++
			}
			if !c.noImage {
				pool.Spec.Image = &v1alpha1.ImageSpec{}
			}
			verdict := status.VerdictOf(&pool, "")
			assert.Equal(t, c.wantDone, verdict.Kind == status.UpToDate)
			assert.Equal(t, c.wantsAPerson, verdict.Kind == status.Stalled)
		})
	}
}

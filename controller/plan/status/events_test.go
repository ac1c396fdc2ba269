package status

import (
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"bootlace/controller/api/v1alpha1"
	"bootlace/controller/plan"
)

func reasonsOf(events []Event) string {
	var reasons []string
	for _, event := range events {
		reasons = append(reasons, event.Reason)
	}
	return strings.Join(reasons, " ")
}

func TestEachChangeOfAPoolIsToldOnce(t *testing.T) {
	type status = v1alpha1.BootcNodePoolStatus
	ends := func(outcome v1alpha1.Outcome, degraded string) func(*status) {
		return func(s *status) {
			s.History = []v1alpha1.Rollout{{Image: "os@sha256:a", Outcome: outcome}}
			s.Conditions = []metav1.Condition{{Type: v1alpha1.ConditionDegraded, Reason: degraded}}
		}
	}
	before := &status{}
	for _, step := range []struct {
		want   string
		change func(*status)
	}{
		{"AwaitingApproval", func(s *status) { s.AvailableDigest = "sha256:a" }},
		{"NewTarget", func(s *status) { s.AvailableDigest, s.TargetDigest = "", "sha256:a" }},
		{"SecretError", ends(v1alpha1.OutcomeInProgress, v1alpha1.ReasonSecretError)},
		{"", func(s *status) { s.Conditions[0].Message = "other words" }},
		{"RolloutHalted", ends(v1alpha1.OutcomeHalted, v1alpha1.ReasonRolloutHalted)},
		{"RolledBack", ends(v1alpha1.OutcomeRolledBack, v1alpha1.ReasonRolledBack)},
		{"", ends(v1alpha1.OutcomeInProgress, v1alpha1.ReasonHealthy)},
		{"RolloutCompleted", ends(v1alpha1.OutcomeCompleted, v1alpha1.ReasonHealthy)},
		{"", func(s *status) {
			s.Conditions = []metav1.Condition{{Type: v1alpha1.ConditionCredentialsSynced, Reason: v1alpha1.ReasonAllSynced}}
		}},
		{"CredentialsSynced", func(s *status) { s.SyncedSecrets.Pool.ResourceVersion = "2" }},
	} {
		after := before.DeepCopy()
		step.change(after)
		assert.Equal(t, step.want, reasonsOf(PoolEvents("workers", before, after)))
		assert.Empty(t, PoolEvents("workers", after, after))
		before = after
	}
}

func TestOnlyRealStepsOfANodeAreTold(t *testing.T) {
	type spec = v1alpha1.BootcNodeSpec
	before := &v1alpha1.BootcNode{Status: v1alpha1.BootcNodeStatus{Booted: &v1alpha1.Deployment{ImageDigest: "sha256:old"}}}
	for i, step := range []struct {
		want   string
		change func(*spec)
	}{
		{"", func(s *spec) { s.DesiredImage, s.DesiredImageState = "os@sha256:old", v1alpha1.ImageStaged }},
		{"", func(s *spec) { s.DesiredImage = "os@sha256:new" }},
		{"", func(s *spec) { s.Permit = &v1alpha1.Permit{ID: "a"} }},
		{"", func(s *spec) { s.RevokedPermit = "a" }},
		{"Rebooting", func(s *spec) { s.Permit = &v1alpha1.Permit{ID: "c", Action: v1alpha1.ActionBootRollback} }},
		{"", func(s *spec) { s.DesiredImage, s.UseRollback = "os@sha256:older", true }},
		{"RestartingKubelet", func(s *spec) { s.RestartPermit = &v1alpha1.Permit{ID: "b"} }},
	} {
		after := before.DeepCopy()
		step.change(&after.Spec)
		assert.Equal(t, step.want, reasonsOf(BootcNodeEvents(plan.BootcNodeChange{Before: before, After: after})), "step %d", i)
		before = after
	}
}

func TestANoteFitsTheAPIAndCannotSteerATerminal(t *testing.T) {
	note := DrainBlocked(plan.NodeState{Detail: "\x1b[2J\n" + strings.Repeat("語", 2000)}).Note
	assert.InDelta(t, maxNote-1, len(note), 1)
	assert.True(t, utf8.ValidString(note))
	assert.False(t, strings.ContainsAny(note, "\x1b\n"))
}

package invariants

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"bootlace/controller/api/v1alpha1"
)

func markRestart(a *actor) {
	a.node.Annotations = map[string]string{v1alpha1.SlotAnnotation: `{"id":"slot","action":"RestartKubelet"}`}
}

func unmark(a *actor)        { a.node.Annotations = nil }
func permitRestart(a *actor) { a.bootcNode.Spec.RestartPermit = &v1alpha1.Permit{ID: "slot"} }
func beginRestart(a *actor)  { a.bootcNode.Status.KubeletCredentials.Restarting = "slot" }

func endRestart(a *actor) {
	a.bootcNode.Status.KubeletCredentials = v1alpha1.KubeletCredentialsStatus{HandledPermit: "slot"}
}

func restart(a *actor) { a.do(markRestart, permitRestart, beginRestart, endRestart, unmark) }

func TestKubeletRestarts(t *testing.T) {
	outside := []Kind{RestartOutsideSlot}
	for name, c := range map[string]struct {
		steps []step
		want  []Kind
	}{
		"a restart":                 {steps: []step{restart}},
		"before an update":          {steps: []step{restart, prepare, reboot, finish}},
		"after an update":           {steps: []step{prepare, reboot, finish, restart}},
		"a slot that is not used":   {steps: []step{markRestart, unmark}},
		"revoked":                   {steps: []step{markRestart, permitRestart, revoke, report, unmark}},
		"a dead node that leaves":   {steps: []step{markRestart, permitRestart, die, leave, unmark}},
		"no slot":                   {[]step{permitRestart}, outside},
		"a reboot's slot":           {[]step{cordon, permitRestart}, outside},
		"freed in mid-restart":      {[]step{markRestart, permitRestart, beginRestart, unmark}, outside},
		"revoked, unanswered":       {[]step{markRestart, permitRestart, revoke, unmark}, outside},
		"revoked too late":          {[]step{markRestart, permitRestart, beginRestart, revoke, report, unmark}, outside},
		"a reboot under its slot":   {[]step{stage, cordon, markRestart, drain, grant}, []Kind{PermitBeforeDrain}},
		"in place of a reboot's":    {[]step{prepare, markRestart}, []Kind{EarlyUncordon}},
		"its permit is no reboot's": {[]step{markRestart, permitRestart, down, boot(oldDigest)}, []Kind{UnpermittedReboot}},
	} {
		t.Run(name, func(t *testing.T) {
			s := newStory()
			s.a.do(c.steps...)
			assert.Equal(t, c.want, s.kinds())
		})
	}
}

func TestRestartsAndRebootsShareTheBudget(t *testing.T) {
	for _, steps := range [][2]step{{markRestart, markRestart}, {markRestart, cordon}, {cordon, markRestart}} {
		s := newStory()
		s.a.do(steps[0])
		s.b.do(steps[1])
		assert.Equal(t, []Kind{TooManyCordoned}, s.kinds())
	}
}

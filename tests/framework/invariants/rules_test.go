package invariants

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"bootlace/controller/api/v1alpha1"
	"bootlace/tests/framework/fakebootc"
)

const oldDigest, newDigest = "sha256:old", "sha256:new"

// story writes a history, one second for each step.
type story struct {
	History
	rules Rules
	now   time.Time
	a, b  *actor
}

type actor struct {
	*story
	node      corev1.Node
	bootcNode v1alpha1.BootcNode
	pod       corev1.Pod
	boots     []fakebootc.Boot
}

type step func(*actor)

func newStory() *story {
	s := &story{now: time.Unix(1e9, 0)}
	s.a, s.b = s.newActor("a"), s.newActor("b")
	return s
}

func (s *story) newActor(name string) *actor {
	a := &actor{story: s, boots: []fakebootc.Boot{{ID: "first", Digest: oldDigest, Began: s.tick()}}}
	a.node.Name, a.bootcNode.Name, a.pod.Name, a.pod.Spec.NodeName = name, name, "web-"+name, name
	a.bootcNode.Spec.Pool = "pool-" + name
	a.pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
	s.write(a.pod.DeepCopy(), false)
	a.do(ready, report)
	return a
}

func (s *story) tick() time.Time {
	s.now = s.now.Add(time.Second)
	return s.now
}

func (s *story) write(object metav1.Object, deleted bool) {
	s.Changes = append(s.Changes, Change{Revision: uint64(len(s.Changes) + 1), Seen: s.tick(), Object: object, Deleted: deleted})
}

func (s *story) kinds() []Kind {
	s.Hosts = map[string]HostRecord{"a": {s.a.boots, s.tick()}, "b": {s.b.boots, s.tick()}}
	slices.Reverse(s.Changes) // The order of arrival must not matter.
	var kinds []Kind
	for _, violation := range Check(s.History, s.rules) {
		kinds = append(kinds, violation.Kind)
	}
	return kinds
}

func (a *actor) do(steps ...step) {
	for _, step := range steps {
		step(a)
		a.write(a.node.DeepCopy(), false)
		a.write(a.bootcNode.DeepCopy(), false)
	}
}

func (a *actor) current() *fakebootc.Boot { return &a.boots[len(a.boots)-1] }

func stage(a *actor) { a.bootcNode.Status.Staged = &v1alpha1.Deployment{ImageDigest: newDigest} }
func drain(a *actor) { a.write(a.pod.DeepCopy(), true) }
func down(a *actor)  { a.current().Ended = a.tick() }
func leave(a *actor) { a.bootcNode.Spec.ReleaseRequestedAt = &metav1.Time{Time: a.now} }
func die(a *actor)   { a.node.Status.Conditions[0].Status = corev1.ConditionUnknown }

func expire(a *actor) { a.now = a.now.Add(time.Hour) }

func keepPool(a *actor) { a.write(a.pool(), false) }

func deletePool(a *actor) {
	pool := a.pool()
	pool.DeletionTimestamp = &metav1.Time{Time: a.now}
	a.write(pool, false)
}

func deselect(a *actor) {
	pool := a.pool()
	pool.Spec.NodeSelector.MatchLabels = map[string]string{"role": "other"}
	a.write(pool, false)
}

func (a *actor) pool() *v1alpha1.BootcNodePool {
	return &v1alpha1.BootcNodePool{ObjectMeta: metav1.ObjectMeta{Name: a.bootcNode.Spec.Pool}}
}

func cordon(a *actor) {
	mark := fmt.Sprintf(`{"id":"slot","pool":%q,"cordonedAt":%q}`, a.bootcNode.Spec.Pool, a.now.Format(time.RFC3339))
	a.node.Spec.Unschedulable, a.node.Annotations = true, map[string]string{v1alpha1.SlotAnnotation: mark}
}

func uncordon(a *actor) { a.node.Spec.Unschedulable, a.node.Annotations = false, nil }

func grant(a *actor) {
	a.bootcNode.Spec.Permit = &v1alpha1.Permit{
		ID: "slot", ImageDigest: newDigest, Boot: identity(*a.current()), Deadline: metav1.NewTime(a.now.Add(time.Hour)),
	}
}

func softPermit(a *actor) {
	grant(a)
	a.bootcNode.Spec.Permit.AllowSoftReboot = true
}

func revoke(a *actor) {
	a.bootcNode.Spec.RevokedPermit = "slot"
	a.bootcNode.Generation++
}

func boot(digest string) step {
	return func(a *actor) {
		a.boots = append(a.boots, fakebootc.Boot{ID: a.tick().String(), Digest: digest, Began: a.now})
	}
}

func softBoot(a *actor) {
	a.boots = append(a.boots, fakebootc.Boot{ID: a.current().ID, SoftReboots: 1, Digest: newDigest, Began: a.tick()})
}

func ready(a *actor) {
	a.node.Status.NodeInfo.BootID = a.current().ID
	a.node.Status.Conditions = []corev1.NodeCondition{
		{Type: corev1.NodeReady, Status: corev1.ConditionTrue, LastHeartbeatTime: metav1.NewTime(a.tick())},
	}
}

func report(a *actor) {
	status := &a.bootcNode.Status
	status.Boot, status.BootedAt = identity(*a.current()), &metav1.Time{Time: a.current().Began}
	status.ObservedGeneration = a.bootcNode.Generation
	status.Conditions = []metav1.Condition{{Type: v1alpha1.ConditionIdle, Reason: v1alpha1.ReasonIdle}}
}

func reportRebooting(a *actor) {
	report(a)
	a.bootcNode.Status.Conditions[0].Reason = v1alpha1.ReasonRebooting
}

func prepare(a *actor) { a.do(stage, cordon, drain, grant) }
func reboot(a *actor)  { a.do(down, boot(newDigest)) }
func finish(a *actor)  { a.do(ready, report, uncordon) }

func declareStray(a *actor) { a.rules.StrayReboots = map[string]int{a.node.Name: 1} }

func TestOneNode(t *testing.T) {
	terminate := func(a *actor) {
		a.pod.DeletionTimestamp = &metav1.Time{Time: a.now}
		a.write(a.pod.DeepCopy(), false)
	}
	adopt := func(a *actor) {
		a.pod.OwnerReferences = []metav1.OwnerReference{{Kind: "DaemonSet", Controller: new(true)}}
		a.write(a.pod.DeepCopy(), false)
	}
	tolerate := func(a *actor) {
		a.pod.Spec.Tolerations, a.pod.CreationTimestamp.Time = []corev1.Toleration{{Operator: corev1.TolerationOpExists}}, a.now
		a.write(a.pod.DeepCopy(), false)
	}
	keepPods := func(a *actor) {
		pool := a.pool()
		pool.Spec.Disruption.Drain.Mode = v1alpha1.DrainNone
		a.write(pool, false)
	}
	excuse := func(a *actor) { a.rules.Excused = map[string][]Kind{"a": {EarlyUncordon}} }
	for name, c := range map[string]struct {
		steps []step
		want  []Kind
	}{
		"an update":               {steps: []step{prepare, reboot, finish}},
		"a soft update":           {steps: []step{stage, cordon, drain, softPermit, down, softBoot, finish}},
		"a fallback":              {steps: []step{prepare, down, boot(oldDigest), finish}},
		"a drain that is undone":  {steps: []step{cordon, uncordon}},
		"a permit revoked":        {steps: []step{prepare, revoke, report, uncordon}},
		"a dead node that leaves": {steps: []step{prepare, down, leave, die, expire, uncordon}},
		"dead in a deleted pool":  {steps: []step{prepare, down, deletePool, die, expire, uncordon}},
		"dead and deselected":     {steps: []step{prepare, down, deselect, die, expire, uncordon}},
		"a DaemonSet's pod stays": {steps: []step{adopt, stage, cordon, grant}},
		"a tolerant pod returns":  {steps: []step{stage, cordon, drain, tolerate, grant}},
		"a pool that keeps pods":  {steps: []step{keepPods, stage, cordon, grant}},
		"cordoned again":          {steps: []step{prepare, reboot, finish, cordon}},
		"a declared stray reboot": {steps: []step{declareStray, down, boot(oldDigest)}},
		"an excused violation":    {steps: []step{excuse, prepare, uncordon}},

		"no permit":                 {[]step{down, boot(oldDigest)}, []Kind{UnpermittedReboot}},
		"two strays, one declared":  {[]step{declareStray, down, boot(oldDigest), down, boot(oldDigest)}, []Kind{UnpermittedReboot}},
		"two reboots for one":       {[]step{prepare, reboot, reboot, finish}, []Kind{UnpermittedReboot}},
		"soft, but not allowed":     {[]step{prepare, down, softBoot, finish}, []Kind{UnpermittedReboot}},
		"a reboot once revoked":     {[]step{prepare, revoke, report, uncordon, reboot}, []Kind{UnpermittedReboot, UnapprovedImage}},
		"a permit renewed":          {[]step{prepare, reboot, grant}, []Kind{PermitReused, NeedlessUpdate}},
		"a stray boots the stage":   {[]step{declareStray, stage, reboot}, []Kind{UnapprovedImage}},
		"another image boots":       {[]step{prepare, down, boot("sha256:other")}, []Kind{UnapprovedImage}},
		"not staged":                {[]step{cordon, drain, grant}, []Kind{PermitBeforeStage}},
		"not cordoned":              {[]step{stage, drain, grant}, []Kind{PermitBeforeDrain}},
		"not drained":               {[]step{stage, cordon, grant, drain}, []Kind{PermitBeforeDrain}},
		"a tolerant pod never left": {[]step{tolerate, stage, cordon, grant}, []Kind{PermitBeforeDrain}},
		"still terminating":         {[]step{stage, cordon, terminate, grant}, []Kind{PermitBeforeDrain}},
		"a stale Ready":             {[]step{prepare, reboot, report, uncordon}, []Kind{EarlyUncordon}},
		"a stale Ready after soft":  {[]step{stage, cordon, drain, softPermit, down, softBoot, report, uncordon}, []Kind{EarlyUncordon}},
		"no report":                 {[]step{prepare, reboot, ready, uncordon}, []Kind{EarlyUncordon}},
		"revoked, unanswered":       {[]step{prepare, revoke, uncordon}, []Kind{EarlyUncordon}},
		"revoked too late":          {[]step{prepare, revoke, reportRebooting, uncordon}, []Kind{EarlyUncordon}},
		"dead in a living pool":     {[]step{keepPool, prepare, down, die, uncordon}, []Kind{EarlyUncordon}},
		"a pool deleted in haste":   {[]step{prepare, down, deletePool, uncordon}, []Kind{EarlyUncordon}},
		"dead, but not overdue":     {[]step{prepare, down, leave, die, uncordon}, []Kind{EarlyUncordon}},
		"leaving in mid-reboot":     {[]step{prepare, down, leave, uncordon}, []Kind{EarlyUncordon}},
	} {
		t.Run(name, func(t *testing.T) {
			s := newStory()
			s.a.do(c.steps...)
			assert.Equal(t, c.want, s.kinds())
		})
	}
}

func TestTheBudget(t *testing.T) {
	together := func(rules Rules, before ...step) []Kind {
		s := newStory()
		s.rules = rules
		s.b.bootcNode.Spec.Pool = "pool-a"
		s.a.do(before...)
		s.a.do(prepare, down)
		s.b.do(prepare, reboot, finish)
		return s.kinds()
	}
	broken := []Kind{TooManyCordoned, TooManyDown}
	assert.Equal(t, broken, together(Rules{}))
	assert.Empty(t, together(Rules{MaxUnavailable: 2, PoolMaxUnavailable: map[string]int{"pool-b": 1}}))
	assert.Equal(t, broken, together(Rules{MaxUnavailable: 2, PoolMaxUnavailable: map[string]int{"pool-a": 1}}))
	assert.Equal(t, broken, together(Rules{MaxUnavailable: 2}, keepPool), "a pool's own budget is 1 by default")

	inTurn := func(firstHangs bool) []Kind {
		s := newStory()
		s.a.do(prepare, reboot, finish)
		s.a.current().Hung = firstHangs
		s.b.do(prepare, reboot, finish)
		return s.kinds()
	}
	assert.Empty(t, inTurn(false))
	assert.Equal(t, []Kind{TooManyDown}, inTurn(true), "the hosts are believed, whatever the API says")
}

func TestADeadNodeThatIsGoneUsesNoBudget(t *testing.T) {
	left := newStory()
	left.a.do(prepare, down, leave, die, expire, uncordon)
	deleted := newStory()
	deleted.a.do(prepare, down)
	deleted.write(deleted.a.node.DeepCopy(), true)
	for _, s := range []*story{left, deleted} {
		s.b.do(prepare, reboot, finish)
		assert.Empty(t, s.kinds())
	}
}

func TestDisruptionBudgets(t *testing.T) {
	drainUnder := func(minAvailable intstr.IntOrString, desired int32) []Kind {
		s := newStory()
		s.write(&policyv1.PodDisruptionBudget{
			Spec:   policyv1.PodDisruptionBudgetSpec{Selector: &metav1.LabelSelector{}, MinAvailable: &minAvailable},
			Status: policyv1.PodDisruptionBudgetStatus{DesiredHealthy: desired},
		}, false)
		s.a.do(cordon, drain)
		return s.kinds()
	}
	assert.Empty(t, drainUnder(intstr.FromInt32(1), 0))
	assert.Equal(t, []Kind{DisruptionBudget}, drainUnder(intstr.FromInt32(2), 0))
	assert.Equal(t, []Kind{DisruptionBudget}, drainUnder(intstr.FromString("100%"), 2))
}

func TestWhatCameBeforeTheStartIsNotChecked(t *testing.T) {
	s := newStory()
	s.a.do(reboot, grant)
	s.StartRevision, s.StartTime = uint64(len(s.Changes)), s.tick()
	assert.Empty(t, s.kinds())
}

func TestOnlyOwnMarksAreUndone(t *testing.T) {
	const signal = corev1.LabelNodeExcludeBalancers
	cordonByHand := func(a *actor) { a.node.Spec.Unschedulable = true }
	uncordonByHand := func(a *actor) { a.node.Spec.Unschedulable = false }
	label := func(a *actor) { a.node.Labels = map[string]string{signal: "true"} }
	unlabel := func(a *actor) { a.node.Labels = nil }
	protect := func(a *actor) {
		a.node.Annotations = map[string]string{v1alpha1.CanaryAnnotation: "karpenter.sh/do-not-disrupt", "karpenter.sh/do-not-disrupt": "true"}
	}
	together := func(steps ...step) step {
		return func(a *actor) {
			for _, step := range steps {
				step(a)
			}
		}
	}
	broken := []Kind{NotRestored}
	for name, c := range map[string]struct {
		steps []step
		want  []Kind
	}{
		"all are undone":             {steps: []step{together(cordon, label), together(uncordon, unlabel)}},
		"another's stay":             {steps: []step{cordonByHand, label, cordon, unmark}},
		"a label is added meanwhile": {steps: []step{cordon, label, uncordon}},
		"its own cordon is restored": {steps: []step{cordon, uncordonByHand, cordon, uncordon}},
		"a canary soaks":             {steps: []step{cordon, uncordon, protect, unmark}},
		"a canary is cordoned again": {steps: []step{protect, cordon, uncordon}},
		"a canary stays cordoned":    {[]step{cordon, protect}, broken},
		"another's cordon is lifted": {[]step{cordonByHand, cordon, uncordon}, broken},
		"another's label is removed": {[]step{label, cordon, together(uncordon, unlabel)}, broken},
		"its own cordon is left":     {[]step{cordon, unmark}, broken},
		"its own label is left":      {[]step{together(cordon, label), uncordon}, broken},
		"a cordon during a restart":  {[]step{markRestart, cordonByHand, uncordon}, broken},
	} {
		t.Run(name, func(t *testing.T) {
			s := newStory()
			s.a.do(c.steps...)
			assert.Equal(t, c.want, s.kinds())
		})
	}
}

func TestTargets(t *testing.T) {
	const repository = "registry.example/os"
	manual := v1alpha1.ImageSpec{Ref: repository + ":stable", Approval: v1alpha1.ApprovalManual, ApprovedDigest: oldDigest}
	automatic := v1alpha1.ImageSpec{Ref: manual.Ref}
	target := func(image v1alpha1.ImageSpec, digest string) step {
		return func(a *actor) {
			pool := a.pool()
			pool.Spec.Image, pool.Status.TargetDigest = &image, digest
			a.write(pool, false)
		}
	}
	download := func(a *actor) { a.bootcNode.Spec.DesiredImage = repository + "@" + newDigest }
	broken := []Kind{WrongTarget}
	for name, c := range map[string]struct {
		steps []step
		want  []Kind
	}{
		"the tag moves":        {steps: []step{target(automatic, oldDigest), target(automatic, newDigest), download}},
		"an approved digest":   {steps: []step{target(manual, ""), target(manual, oldDigest)}},
		"an unapproved digest": {[]step{target(manual, oldDigest), target(manual, newDigest)}, broken},
		"a forgotten target":   {[]step{target(automatic, oldDigest), target(automatic, "")}, broken},
		"a download before it": {[]step{target(automatic, oldDigest), download}, broken},
	} {
		t.Run(name, func(t *testing.T) {
			s := newStory()
			s.a.do(c.steps...)
			assert.Equal(t, c.want, s.kinds())
		})
	}
}

func TestMarks(t *testing.T) {
	s := newStory()
	s.a.do(cordon)
	s.a.node.Labels = map[string]string{v1alpha1.ManagedLabel: "true"}
	s.b.node.Annotations = map[string]string{v1alpha1.HoldAnnotation: "true"}
	assert.Equal(t, []string{"a: bootc.dev/managed", "a: bootc.dev/slot", "a: cordoned"}, Marks([]corev1.Node{s.a.node, s.b.node}))
	assert.Equal(t, []string{"b: someone else's cordon was lifted"}, Marks([]corev1.Node{s.b.node}, "b"))
}

package integration

import (
	"testing"

	"github.com/stretchr/testify/assert"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"bootlace/controller/api/v1alpha1"
	"bootlace/tests/framework/invariants"
)

func onBlocked(policy v1alpha1.BlockedPolicy) setting {
	return func(spec *v1alpha1.BootcNodePoolSpec) {
		spec.Rollout.DrainTimeoutSeconds, spec.Disruption.Drain.OnBlocked = 2, policy
	}
}

func TestTwoBudgetsOnOnePodAreBothNamedAndForceGoesPastThem(t *testing.T) {
	f := newFixture(t)
	n := f.addNode()
	first := f.runWorkload(1, 0)
	second := &policyv1.PodDisruptionBudget{ObjectMeta: metav1.ObjectMeta{Namespace: first.Namespace, Name: first.Name + "-too"}, Spec: first.Spec}
	f.create(second)
	image := f.push("2.0")
	pool := f.createPool()
	pool.awaitState(v1alpha1.ReasonDrainBlocked, "more than one PodDisruptionBudget", "default/"+first.Name+" and default/"+second.Name)
	assert.True(t, f.undisturbed())

	f.rules.Excused[n.Name] = []invariants.Kind{invariants.DisruptionBudget}
	release := f.holdShutdowns()
	pool.set(onBlocked(v1alpha1.BlockedForce))
	n.awaitShutdown()
	assert.Equal(t, "true", n.object().Labels[corev1.LabelNodeExcludeBalancers])
	release()
	pool.awaitDeployed(image)
	assert.NotContains(t, n.object().Labels, corev1.LabelNodeExcludeBalancers)
}

func TestSkipUpdatesTheOtherNodesAndComesBack(t *testing.T) {
	f := newFixture(t)
	blocked := f.addNode()
	budget := blocked.blockDrain()
	pod := f.runPod(blocked, func(pod *corev1.Pod) {
		pod.OwnerReferences = nil
		pod.Spec.Volumes = []corev1.Volume{{Name: "scratch", VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}}}
	})
	image := f.push("2.0")
	pool := f.createPool(func(spec *v1alpha1.BootcNodePoolSpec) {
		spec.Disruption.Drain = v1alpha1.DrainSpec{DeleteEmptyDirData: new(false), DeleteUnmanagedPods: true}
	})
	pool.awaitState(v1alpha1.ReasonDrainBlocked, "pod default/"+pod.Name+" has an emptyDir")
	assert.True(t, f.undisturbed())
	pool.set(func(spec *v1alpha1.BootcNodePoolSpec) { spec.Disruption.Drain.DeleteEmptyDirData = nil })
	f.eventually("the drain has begun", func() bool { return f.pod(pod) == nil })

	other := f.addNode()
	other.awaitActivity(v1alpha1.ReasonStaged)
	pool.set(onBlocked(v1alpha1.BlockedSkip))
	f.eventually("the other node is updated", func() bool { return other.reboots() == 1 })
	assert.Zero(t, blocked.reboots())

	pool.set(func(spec *v1alpha1.BootcNodePoolSpec) { spec.Rollout.DrainTimeoutSeconds = 60 })
	f.remove(budget)
	pool.awaitDeployed(image)
}

func TestAForbiddenEvictionIsNamedAndLeadsToNoReboot(t *testing.T) {
	f := newPrivateFixture(t)
	n := f.addNode()
	pod := f.runPod(n, func(*corev1.Pod) {})
	f.create(&admissionv1.ValidatingAdmissionPolicy{ObjectMeta: metav1.ObjectMeta{Name: f.name}, Spec: admissionv1.ValidatingAdmissionPolicySpec{
		MatchConstraints: &admissionv1.MatchResources{ResourceRules: []admissionv1.NamedRuleWithOperations{{
			ResourceNames: []string{pod.Name},
			RuleWithOperations: admissionv1.RuleWithOperations{
				Operations: []admissionv1.OperationType{admissionv1.Create},
				Rule:       admissionv1.Rule{APIGroups: []string{""}, APIVersions: []string{"v1"}, Resources: []string{"pods/eviction"}},
			},
		}}},
		Validations: []admissionv1.Validation{{Expression: "false", Message: "not on my watch", Reason: new(metav1.StatusReasonForbidden)}},
	}})
	f.create(&admissionv1.ValidatingAdmissionPolicyBinding{ObjectMeta: metav1.ObjectMeta{Name: f.name}, Spec: admissionv1.ValidatingAdmissionPolicyBindingSpec{
		PolicyName: f.name, ValidationActions: []admissionv1.ValidationAction{admissionv1.Deny},
	}})
	f.eventually("the policy is in force", func() bool {
		trial := &policyv1.Eviction{DeleteOptions: &metav1.DeleteOptions{DryRun: []string{metav1.DryRunAll}}}
		return apierrors.IsForbidden(f.Client.SubResource("eviction").Create(f.ctx, pod, trial))
	})

	f.push("2.0")
	f.createPool().awaitState(v1alpha1.ReasonDrainBlocked, "pod default/"+pod.Name+" cannot be evicted", "not on my watch")
	f.consistently("the pod runs on", func() bool { return f.pod(pod) != nil && n.reboots() == 0 })
}

package pods

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"bootlace/controller/api/v1alpha1"
	"bootlace/controller/plan"
)

var now = time.Date(2027, time.March, 1, 12, 0, 0, 0, time.UTC)

func replica(name string) *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: "shop", Name: name, Labels: map[string]string{"app": "db"}, Annotations: map[string]string{},
			OwnerReferences: []metav1.OwnerReference{{Kind: "ReplicaSet", Controller: new(true)}},
		},
		Spec: corev1.PodSpec{NodeName: "n1"},
	}
}

func treated(pod *corev1.Pod, drain plan.Drain) (treatment, string) {
	drain.CordonedAt = now
	r := run{Runner: Runner{Namespace: "ops"}, task: plan.PodTask{Drain: &drain}, now: now}
	return r.treat(pod)
}

func TestTreatment(t *testing.T) {
	asController := func(pod *corev1.Pod) { pod.Labels[v1alpha1.ComponentLabel] = v1alpha1.ComponentController }
	endedAt := func(pod *corev1.Pod, ago time.Duration) { pod.DeletionTimestamp = new(metav1.NewTime(now.Add(-ago))) }
	startedAt := func(pod *corev1.Pod, ago time.Duration) {
		pod.Annotations[doNotDisrupt], pod.Status.StartTime = "30m", new(metav1.NewTime(now.Add(-ago)))
	}
	for name, test := range map[string]struct {
		edit func(*corev1.Pod)
		want treatment
	}{
		"replica":               {func(*corev1.Pod) {}, evict},
		"no owner":              {func(pod *corev1.Pod) { pod.OwnerReferences = nil }, spare},
		"no owner, but ending":  {func(pod *corev1.Pod) { pod.OwnerReferences = nil; endedAt(pod, 0) }, ending},
		"no owner, but done":    {func(pod *corev1.Pod) { pod.OwnerReferences, pod.Status.Phase = nil, corev1.PodSucceeded }, leave},
		"past its grace period": {func(pod *corev1.Pod) { endedAt(pod, time.Minute) }, stuck},
		"of a DaemonSet":        {func(pod *corev1.Pod) { pod.OwnerReferences[0].Kind = "DaemonSet" }, leave},
		"static":                {func(pod *corev1.Pod) { pod.Annotations[corev1.MirrorPodAnnotationKey] = "" }, leave},
		"the controller":        {func(pod *corev1.Pod) { asController(pod); pod.Namespace = "ops" }, leave},
		"its label, but not it": {asController, evict},
		"safe to evict":         {func(pod *corev1.Pod) { pod.Annotations[safeToEvict] = "true" }, evict},
		"protected for ever":    {func(pod *corev1.Pod) { pod.Annotations[safeToEvict] = "false" }, spare},
		"a protected Job's":     {func(pod *corev1.Pod) { pod.Annotations[doNotEvict], pod.OwnerReferences[0].Kind = "true", "Job" }, await},
		"protected for a while": {func(pod *corev1.Pod) { startedAt(pod, time.Minute) }, await},
		"no longer protected":   {func(pod *corev1.Pod) { startedAt(pod, time.Hour) }, evict},
	} {
		pod := replica("db-0")
		test.edit(pod)
		got, _ := treated(pod, plan.Drain{})
		assert.Equal(t, test.want, got, name)
	}
}

func TestAPoolsOptionsChangeTheTreatment(t *testing.T) {
	pod := replica("db-0")
	pod.OwnerReferences = nil
	pod.Spec.Volumes = []corev1.Volume{{VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}}}
	for _, test := range []struct {
		drain plan.Drain
		want  treatment
	}{
		{plan.Drain{EvictUnmanaged: true}, evict},
		{plan.Drain{EvictUnmanaged: true, KeepEmptyDirs: true}, spare},
		{plan.Drain{KeepEmptyDirs: true, Force: true}, evict},
		{plan.Drain{KeepPods: true, Force: true}, leave},
	} {
		got, _ := treated(pod, test.drain)
		assert.Equal(t, test.want, got, "%+v", test.drain)
	}
}

func TestForceSparesAHook(t *testing.T) {
	pod := replica("check")
	pod.Labels[v1alpha1.HookLabel] = "postReboot"
	got, _ := treated(pod, plan.Drain{Force: true})
	assert.Equal(t, await, got)
}

func TestADrainAndAHookThatCameAfterItDoNotWaitForEachOther(t *testing.T) {
	drain := plan.Drain{CordonedAt: now.Add(-time.Hour)}
	for age, want := range map[time.Duration]treatment{2 * time.Hour: await, 30 * time.Second: await, 2 * time.Minute: leave} {
		pod := replica("check")
		pod.Labels[v1alpha1.HookLabel], pod.CreationTimestamp = "postReboot", metav1.NewTime(now.Add(-age))
		pod.Spec.Tolerations = []corev1.Toleration{{Key: corev1.TaintNodeUnschedulable, Operator: corev1.TolerationOpExists}}
		r := run{task: plan.PodTask{Drain: &drain}, now: now}
		got, _ := r.treat(pod)
		assert.Equal(t, want, got, age)
	}
}

func TestAPodWhoseOwnerIsNotItsControllerIsNotCalledOwnerless(t *testing.T) {
	pod := replica("db-0")
	pod.OwnerReferences[0].Controller = nil
	_, why := treated(pod, plan.Drain{})
	assert.Equal(t, "has an owner that is not marked as its controller, and deleteUnmanagedPods is false", why)
}

func TestARepairDoesNotWaitForADeadKubeletToConfirm(t *testing.T) {
	pod := replica("db-0")
	pod.DeletionTimestamp = new(metav1.NewTime(now.Add(-time.Minute)))
	got, _ := treated(pod, plan.Drain{KubeletDown: true})
	assert.Equal(t, leave, got)
}

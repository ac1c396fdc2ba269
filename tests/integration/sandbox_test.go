package integration

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"bootlace/tests/framework/fakenode"
	"bootlace/tests/framework/fixtures"
	"bootlace/tests/framework/sandbox"
)

// These tests hold the sandbox's simulated parts to what Kubernetes does.

func staticPod(app string) corev1.Pod {
	template := fixtures.Workload(workloadNamespace, app, 1, nil).Spec.Template
	template.Namespace, template.Name = workloadNamespace, app
	return corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}
}

// template returns a pod for the fixture's nodes, whose label app has that value.
func (f *fixture) template(app string, edits ...func(*corev1.PodTemplateSpec)) corev1.PodTemplateSpec {
	template := fixtures.Workload(workloadNamespace, app, 1, f.labels()).Spec.Template
	for _, edit := range edits {
		edit(&template)
	}
	return template
}

func tolerating(toleration corev1.Toleration) func(*corev1.PodTemplateSpec) {
	return func(pod *corev1.PodTemplateSpec) { pod.Spec.Tolerations = append(pod.Spec.Tolerations, toleration) }
}

func annotated(key, value string) func(*corev1.PodTemplateSpec) {
	return func(pod *corev1.PodTemplateSpec) { metav1.SetMetaDataAnnotation(&pod.ObjectMeta, key, value) }
}

func pinnedTo(n *node) func(*corev1.PodTemplateSpec) {
	return func(pod *corev1.PodTemplateSpec) { pod.Spec.NodeSelector = n.hostname() }
}

func (f *fixture) named(app string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: workloadNamespace, Name: f.name + "-" + app}
}

func (f *fixture) createPod(app string, edits ...func(*corev1.PodTemplateSpec)) *corev1.Pod {
	template := f.template(app, edits...)
	pod := &corev1.Pod{ObjectMeta: f.named(app), Spec: template.Spec}
	pod.Labels, pod.Annotations = template.Labels, template.Annotations
	f.create(pod)
	return pod
}

func (f *fixture) createDaemonSet(app string, edits ...func(*corev1.PodTemplateSpec)) {
	template := f.template(app, edits...)
	selector := &metav1.LabelSelector{MatchLabels: template.Labels}
	f.create(&appsv1.DaemonSet{ObjectMeta: f.named(app), Spec: appsv1.DaemonSetSpec{Selector: selector, Template: template}})
}

// createJob makes a Job that tries twice.
func (f *fixture) createJob(app, exit string, deadline int64, edits ...func(*corev1.PodTemplateSpec)) *batchv1.Job {
	edits = append(edits, annotated(sandbox.ExitAnnotation, exit))
	job := &batchv1.Job{ObjectMeta: f.named(app), Spec: batchv1.JobSpec{
		Template: f.template(app, edits...), BackoffLimit: new(int32(1)), ActiveDeadlineSeconds: &deadline,
	}}
	job.Spec.Template.Spec.RestartPolicy = corev1.RestartPolicyNever
	f.create(job)
	return job
}

func (f *fixture) jobPods(job *batchv1.Job) []corev1.Pod {
	var pods corev1.PodList
	require.NoError(f.t, f.Client.List(f.ctx, &pods, client.MatchingLabels{batchv1.ControllerUidLabel: string(job.UID)}))
	return pods.Items
}

// awaitJobPod returns the Job's pod once it runs.
func (f *fixture) awaitJobPod(job *batchv1.Job) *corev1.Pod {
	f.t.Helper()
	var pods []corev1.Pod
	f.eventually("a pod of "+job.Name+" runs", func() bool {
		pods = slices.DeleteFunc(f.jobPods(job), func(pod corev1.Pod) bool { return !fixtures.PodIsReady(&pod) })
		return len(pods) == 1
	})
	return &pods[0]
}

// appPod returns the node's pod with that value of the label app, or nil.
func (n *node) appPod(app string) *corev1.Pod {
	for _, pod := range n.pods() {
		if pod.Labels["app"] == app {
			return &pod
		}
	}
	return nil
}

func (n *node) awaitReadyPod(app string) (pod *corev1.Pod) {
	n.f.t.Helper()
	n.f.eventually(app+" is ready on "+n.Name, func() bool { pod = n.appPod(app); return pod != nil && fixtures.PodIsReady(pod) })
	return pod
}

func (f *fixture) awaitUnschedulable(pod *corev1.Pod) {
	f.t.Helper()
	f.eventually(pod.Name+" fits no node", func() bool {
		conditions := f.pod(pod).Status.Conditions
		return len(conditions) == 1 && conditions[0].Reason == corev1.PodReasonUnschedulable
	})
}

// taint replaces the node's taints with one, and waits until the scheduler has seen that.
func (n *node) taint(effect corev1.TaintEffect) {
	n.edit(func(object *corev1.Node) {
		object.Spec.Taints, object.Labels["taint"] = []corev1.Taint{{Key: "gpu", Value: "big", Effect: effect}}, string(effect)
	})
	probe := "probe-" + strings.ToLower(string(effect))
	n.f.createPod(probe, tolerating(corev1.Toleration{Operator: corev1.TolerationOpExists}),
		func(pod *corev1.PodTemplateSpec) { pod.Spec.NodeSelector["taint"] = string(effect) })
	n.awaitReadyPod(probe)
}

func TestSandboxHonoursTaintsAndTolerations(t *testing.T) {
	f := newFixture(t)
	n := f.addNode()
	n.taint(corev1.TaintEffectPreferNoSchedule)
	f.createDaemonSet("early")
	early := n.awaitReadyPod("early")

	n.taint(corev1.TaintEffectNoSchedule)
	f.createDaemonSet("late")
	f.awaitUnschedulable(f.createPod("other-value", tolerating(corev1.Toleration{Key: "gpu", Value: "small"})))
	f.createDaemonSet("tolerant", tolerating(corev1.Toleration{Key: "gpu", Value: "big"}))
	f.createPod("brief", tolerating(corev1.Toleration{Key: "gpu", Value: "big", Effect: corev1.TaintEffectNoSchedule}),
		tolerating(corev1.Toleration{Key: "gpu", Value: "big", Effect: corev1.TaintEffectNoExecute, TolerationSeconds: new(int64(2))}))
	tolerant, brief := n.awaitReadyPod("tolerant"), n.awaitReadyPod("brief")
	assert.Nil(t, n.appPod("late"))
	assert.True(t, fixtures.PodIsReady(f.pod(early)), "NoSchedule leaves a running pod alone")

	tainted := time.Now()
	n.taint(corev1.TaintEffectNoExecute)
	f.eventually("the pods without a lasting toleration are gone", func() bool { return n.appPod("early") == nil && f.pod(brief) == nil })
	assert.GreaterOrEqual(t, time.Since(tainted), 2*time.Second)
	assert.True(t, fixtures.PodIsReady(f.pod(tolerant)))
}

func TestSandboxTakesACordonAndNotReadyForTaints(t *testing.T) {
	f := newFixture(t)
	n := f.addNode()
	n.setCordon(true)
	n.taint(corev1.TaintEffectPreferNoSchedule) // Its probe tolerates the cordon.
	plain := f.createPod("plain")
	f.awaitUnschedulable(plain)
	f.createDaemonSet("agent")
	agent := n.awaitReadyPod("agent")

	n.setCordon(false)
	hasty := f.createPod("hasty", tolerating(corev1.Toleration{
		Key: corev1.TaintNodeNotReady, Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoExecute, TolerationSeconds: new(int64(0)),
	}))
	n.awaitReadyPod("plain")
	n.awaitReadyPod("hasty")
	n.setReady(false)
	f.eventually("the pod that tolerates it for no time is gone", func() bool { return f.pod(hasty) == nil })
	f.awaitUnschedulable(f.createPod("late"))
	assert.True(t, fixtures.PodIsReady(f.pod(plain)) && fixtures.PodIsReady(f.pod(agent)))
}

func TestSandboxRunsJobs(t *testing.T) {
	f := newFixture(t)
	f.addNode()
	awaitEnd := func(job *batchv1.Job, reason string) batchv1.JobStatus {
		t.Helper()
		f.eventually(job.Name+" has ended", func() bool {
			job = read[batchv1.Job](f, job.Namespace, job.Name)
			return len(job.Status.Conditions) > 0
		})
		assert.Equal(t, reason, job.Status.Conditions[0].Reason, job.Name)
		return job.Status
	}
	sound, failing := f.createJob("sound", "0", 600), f.createJob("failing", "3", 600)
	slow, evicted := f.createJob("slow", "never", 2), f.createJob("evicted", "never", 600)

	assert.EqualValues(t, 1, awaitEnd(sound, batchv1.JobReasonCompletionsReached).Succeeded)
	assert.EqualValues(t, 2, awaitEnd(failing, batchv1.JobReasonBackoffLimitExceeded).Failed)
	pods := f.jobPods(failing)
	require.Len(t, pods, 2)
	assert.EqualValues(t, 3, pods[0].Status.ContainerStatuses[0].State.Terminated.ExitCode)
	for range 2 {
		f.remove(f.awaitJobPod(evicted))
	}
	awaitEnd(evicted, batchv1.JobReasonBackoffLimitExceeded)
	awaitEnd(slow, batchv1.JobReasonDeadlineExceeded)
	f.remove(failing)
	f.eventually("the pods of a Job that is late or gone go", func() bool { return len(f.jobPods(slow))+len(f.jobPods(failing)) == 0 })
}

func TestSandboxRestartsDaemonSetAndStaticPodsAtAReboot(t *testing.T) {
	t.Parallel()
	for name, settings := range map[string][]setting{"full reboot": nil, "soft reboot": {softReboots}} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			n := f.addHost(fakenode.Config{}, staticPod("etcd"))
			f.createDaemonSet("agent", func(pod *corev1.PodTemplateSpec) {
				pod.Spec.Containers[0].ReadinessProbe = &corev1.Probe{InitialDelaySeconds: 1}
				pod.Spec.Containers[0].ReadinessProbe.Exec = &corev1.ExecAction{Command: []string{"true"}}
			})
			f.createDaemonSet("driver", annotated(sandbox.CrashAnnotation, "2.0"))
			mirror, agent, driver := n.awaitReadyPod("etcd"), n.awaitReadyPod("agent"), n.awaitReadyPod("driver")
			assert.Equal(t, "etcd-"+n.Name, mirror.Name)
			assert.True(t, metav1.IsControlledBy(mirror, n.object()))
			machine := n.object().Status.NodeInfo.MachineID
			require.NotEmpty(t, machine)

			f.push("2.0")
			f.createPool(settings...)
			for _, before := range []*corev1.Pod{mirror, agent} {
				f.eventually(before.Name+" is back", func() bool {
					pod := f.pod(before)
					return fixtures.PodIsReady(pod) && pod.Status.ContainerStatuses[0].RestartCount == 1
				})
				assert.Equal(t, []string{"0 restarts, ready", "1 restarts, not ready", "1 restarts, ready"}, f.reportsSince(before), before.Name)
				started := f.pod(before).Status.ContainerStatuses[0].State.Running.StartedAt
				assert.False(t, started.Time.Before(n.boots()[1].Began.Truncate(time.Second)))
				assert.NotEqual(t, before.Status.ContainerStatuses[0].ContainerID, f.pod(before).Status.ContainerStatuses[0].ContainerID)
			}
			assert.Equal(t, machine, n.object().Status.NodeInfo.MachineID)
			f.eventually("the driver crashes on the new image", func() bool { return f.pod(driver).Status.ContainerStatuses[0].State.Waiting != nil })
			assert.False(t, fixtures.PodIsReady(f.pod(driver)))

			f.remove(mirror)
			again := n.awaitReadyPod("etcd")
			assert.NotEqual(t, mirror.UID, again.UID)
			assert.EqualValues(t, 1, again.Status.ContainerStatuses[0].RestartCount, "a static pod runs on without its mirror")
		})
	}
}

// reportsSince lists what the kubelet has said of that very pod, from that version on.
func (f *fixture) reportsSince(first *corev1.Pod) (reports []string) {
	for _, change := range f.history().Changes {
		pod, isPod := change.Object.(*corev1.Pod)
		if isPod && pod.UID == first.UID && (reports != nil || pod.ResourceVersion == first.ResourceVersion) {
			readiness := map[bool]string{true: "ready", false: "not ready"}[fixtures.PodIsReady(pod)]
			reports = append(reports, fmt.Sprintf("%d restarts, %s", pod.Status.ContainerStatuses[0].RestartCount, readiness))
		}
	}
	// A host that is down for long has its pods marked as not ready by the node controller.
	return slices.Compact(slices.DeleteFunc(reports, func(report string) bool { return report == "0 restarts, not ready" }))
}

func TestSandboxFailsAPodThatARebootEndsAndNothingRestarts(t *testing.T) {
	f := newFixture(t)
	n := f.addNode()
	pod := f.createPod("once", annotated(sandbox.ExitAnnotation, "never"), func(pod *corev1.PodTemplateSpec) { pod.Spec.RestartPolicy = corev1.RestartPolicyNever })
	n.awaitReadyPod("once")
	n.strayReboot()
	f.eventually("the pod has failed", func() bool { return f.pod(pod).Status.Phase == corev1.PodFailed })
}

func TestSandboxHooksSucceedUnlessToldOtherwise(t *testing.T) {
	f := newFixture(t)
	f.addNode()
	job := &batchv1.Job{ObjectMeta: f.named("hook"), Spec: fixtures.Hook(workloadNamespace, "hook", "registry.example/hook").Spec.JobTemplate.Spec}
	job.Spec.Template.Spec.NodeSelector = f.labels()
	f.create(job)
	f.eventually("the Job is complete", func() bool { return read[batchv1.Job](f, job.Namespace, job.Name).Status.Succeeded == 1 })
}

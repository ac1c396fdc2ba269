package hooks

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"pgregory.net/rapid"

	"bootlace/controller/api/proxy"
	"bootlace/controller/api/v1alpha1"
	"bootlace/controller/internal/distribute"
	"bootlace/controller/plan"
)

func someRun() plan.HookRun {
	return plan.HookRun{
		Node: "worker-1.example", Pool: "workers", SlotID: "slot", Point: plan.PreDrain,
		Hook: v1alpha1.HookReference{Namespace: "storage", CronJob: "set-noout"}, OldDigest: "$(HTTPS_PROXY)", NewDigest: "sha256:new",
	}
}

func TestEachAttemptHasAValidNameOfItsOwn(t *testing.T) {
	// An upgraded controller must find the Jobs of the one before.
	assert.Equal(t, "set-noout-worker-1-example-b05065d846", jobName(someRun()))

	names := rapid.StringMatching(`[a-z0-9]{1,30}([-.][a-z0-9]{1,30}){0,6}`)
	rapid.Check(t, func(t *rapid.T) {
		run := someRun()
		run.Node, run.Hook.CronJob = names.Draw(t, "node"), names.Draw(t, "cronJob")
		require.Empty(t, validation.IsDNS1123Label(jobName(run)))
		others := []plan.HookRun{run, run, run, run, run}
		others[0].Attempt++
		others[1].Index++
		others[2].SlotID += "2"
		others[3].Node += "2"
		others[4].Point = plan.PostReboot
		for _, other := range others {
			require.NotEqual(t, jobName(run), jobName(other))
		}
	})
}

func TestTheTemplateStandsAndIsAddedTo(t *testing.T) {
	template := &batchv1.JobTemplateSpec{ObjectMeta: metav1.ObjectMeta{
		Labels:      map[string]string{"team": "storage", "app.kubernetes.io/instance": "ceph"},
		Annotations: map[string]string{"argocd.argoproj.io/tracking-id": "ceph"},
	}}
	template.Spec.TTLSecondsAfterFinished, template.Spec.Suspend = new(int32(0)), new(true)
	template.Spec.Template.Spec = corev1.PodSpec{
		NodeSelector: map[string]string{"role": "tools"}, Tolerations: []corev1.Toleration{{Key: "tools"}},
		InitContainers: []corev1.Container{{Name: "first"}},
		Containers:     []corev1.Container{{Name: "main", Env: []corev1.EnvVar{{Name: "https_proxy", Value: "own"}, {Name: "BOOTLACE_POOL", Value: "own"}}}},
	}
	before := template.DeepCopy()
	all := distribute.Needs{PullSecret: true, Proxy: true, CA: true}
	job := newJob(someRun(), template, all)
	pod := job.Spec.Template.Spec

	assert.Equal(t, before, template)
	assert.Equal(t, map[string]string{"team": "storage", v1alpha1.HookLabel: "preDrain"}, job.Labels)
	assert.Equal(t, map[string]string{v1alpha1.HookLabel: "preDrain"}, job.Spec.Template.Labels)
	assert.Equal(t, corev1.LabelNodeExcludeBalancers, pod.Affinity.NodeAffinity.PreferredDuringSchedulingIgnoredDuringExecution[0].Preference.MatchExpressions[0].Key)
	assert.NotContains(t, job.Annotations, "argocd.argoproj.io/tracking-id")
	assert.Equal(t, all, needsOf(job))
	assert.True(t, suspended(job))
	assert.EqualValues(t, 600, *job.Spec.ActiveDeadlineSeconds)
	assert.EqualValues(t, 7*24*60*60, *job.Spec.TTLSecondsAfterFinished)
	assert.Equal(t, before.Spec.Template.Spec.NodeSelector, pod.NodeSelector)
	assert.Equal(t, []corev1.Toleration{{Key: "tools"}, {Key: "node.kubernetes.io/unschedulable", Operator: "Exists", Effect: "NoSchedule"}}, pod.Tolerations)
	assert.Equal(t, []corev1.LocalObjectReference{{Name: "bootc-image-pull"}}, pod.ImagePullSecrets)
	assert.True(t, *pod.Volumes[0].ConfigMap.Optional)
	assert.Equal(t, pod.Volumes[0].Name, pod.InitContainers[0].VolumeMounts[0].Name)
	assert.Subset(t, spell(pod.InitContainers[0]), []string{
		"BOOTLACE_POOL=workers", "BOOTLACE_OLD_DIGEST=$$(HTTPS_PROXY)", "HTTPS_PROXY=bootc-proxy/HTTPS_PROXY", "http_proxy=bootc-proxy/HTTP_PROXY",
		"no_proxy=$(BOOTLACE_NO_PROXY),$(KUBERNETES_SERVICE_HOST),kubernetes.default.svc", "BOOTLACE_CA_BUNDLE=/var/run/bootc-trusted-ca/ca-bundle.crt",
	})
	assert.Contains(t, proxy.Settings{HTTPSProxy: "proxy.example"}.Data(), proxy.NoProxyKey, "no_proxy refers to it")
	main := strings.Join(spell(pod.Containers[0]), " ")
	assert.True(t, strings.HasSuffix(main, "https_proxy=own BOOTLACE_POOL=own"), main)
	assert.NotContains(t, main, "/HTTPS_PROXY")
	assert.NotContains(t, main, "workers")

	template.Spec.ActiveDeadlineSeconds = new(int64(5))
	plain := newJob(someRun(), template, distribute.Needs{})
	assert.False(t, suspended(plain))
	assert.Equal(t, 5*time.Second, deadline(plain))
	assert.Len(t, plain.Spec.Template.Spec.InitContainers[0].Env, 5)
	assert.Empty(t, plain.Spec.Template.Spec.Volumes)
	assert.Empty(t, plain.Spec.Template.Spec.ImagePullSecrets)
}

func spell(container corev1.Container) (variables []string) {
	for _, variable := range container.Env {
		if from := variable.ValueFrom; from != nil && *from.SecretKeyRef.Optional {
			variable.Value = from.SecretKeyRef.Name + "/" + from.SecretKeyRef.Key
		}
		variables = append(variables, variable.Name+"="+variable.Value)
	}
	return variables
}

func TestCausesAreNamedAndQuoteNoContainer(t *testing.T) {
	now := time.Now()
	job := &batchv1.Job{ObjectMeta: metav1.ObjectMeta{CreationTimestamp: metav1.NewTime(now)}}
	podIn := func(state corev1.ContainerState) []corev1.Pod {
		return []corev1.Pod{{ObjectMeta: metav1.ObjectMeta{Name: "p"}, Status: corev1.PodStatus{
			Phase: corev1.PodPending, ContainerStatuses: []corev1.ContainerStatus{{Name: "c", State: state}},
		}}}
	}
	waiting := func(reason string) []corev1.Pod {
		return podIn(corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: reason, Message: "hunter2"}})
	}
	unplaced := waiting("")
	unplaced[0].Status.Conditions = []corev1.PodCondition{{Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Message: "0/3 nodes are available"}}

	assert.Empty(t, whyBlocked(job, nil, now))
	assert.Empty(t, whyBlocked(job, waiting("ContainerCreating"), now))
	assert.Equal(t, "it has no pod; its events say why", whyBlocked(job, nil, now.Add(time.Minute)))
	assert.Equal(t, "its pod cannot be scheduled: 0/3 nodes are available", whyBlocked(job, unplaced, now))
	assert.Equal(t, "the image of container c of pod p cannot be pulled", whyBlocked(job, waiting("ImagePullBackOff"), now))

	late := now.Add(defaultDeadline + time.Second)
	assert.True(t, overdue(job, late))
	job.Status.StartTime = &job.CreationTimestamp
	assert.False(t, overdue(job, late), "the cluster gets to end it first")
	assert.True(t, overdue(job, late.Add(deadlineGrace)))
	assert.Equal(t, "did not finish within 10m0s: no room", whyFailed(job, nil, "no room"))

	job.Status.Conditions = []batchv1.JobCondition{{Type: batchv1.JobFailed, Status: corev1.ConditionTrue, Reason: batchv1.JobReasonBackoffLimitExceeded}}
	exited := podIn(corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{ExitCode: 3, Message: "hunter2"}})
	assert.Equal(t, "failed (BackoffLimitExceeded): container c of pod p exited with code 3", whyFailed(job, exited, ""))

	job.Spec.Template.Spec.RestartPolicy = corev1.RestartPolicyNever
	assert.False(t, lostItsPods(job, exited))
	assert.True(t, lostItsPods(job, nil))
	job.Spec.Template.Spec.RestartPolicy = corev1.RestartPolicyOnFailure
	assert.False(t, lostItsPods(job, nil), "such a Job deletes its own")
}

func TestRefusalsAreBoundedAndOutagesAreNot(t *testing.T) {
	var r retries
	for range 100 {
		require.True(t, r.again(errors.New("connection refused")))
	}
	assert.False(t, r.due())
	assert.Equal(t, lastRetry, r.pause)
	attempts := 1
	for r.again(apierrors.NewForbidden(batchv1.Resource("jobs"), "", errors.New("no Role"))) {
		attempts++
	}
	assert.Equal(t, 5, attempts)
}

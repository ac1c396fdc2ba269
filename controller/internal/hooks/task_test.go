package hooks

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"bootlace/controller/internal/distribute"
	"bootlace/controller/plan"
)

// trial is a task whose Job exists. The test plays the cluster.
type trial struct {
	*task
	t   *testing.T
	api *fakeAPI
}

func newTrial(t *testing.T, policy corev1.RestartPolicy) trial {
	api, run := newFakeAPI(t), someRun()
	tr := trial{&task{client: api.client, now: time.Now, run: run, name: jobName(run), asked: time.Now()}, t, api}
	tr.makeJob(policy)
	return tr
}

func (tr trial) makeJob(policy corev1.RestartPolicy) {
	job := newJob(tr.run, &batchv1.JobTemplateSpec{}, distribute.Needs{})
	job.UID, job.CreationTimestamp, job.Spec.Template.Spec.RestartPolicy = types.UID(fmt.Sprint("job-", tr.reruns)), metav1.Now(), policy
	job.Spec.Selector = &metav1.LabelSelector{MatchLabels: map[string]string{batchv1.ControllerUidLabel: string(job.UID)}}
	tr.api.job, tr.api.pods = job, nil
}

// see shows the task those pods.
func (tr trial) see(pods ...corev1.Pod) plan.HookReport {
	tr.api.pods = pods
	tr.advance(tr.t.Context())
	return tr.result()
}

func (tr trial) end(kind batchv1.JobConditionType, reason string) {
	tr.api.job.Status.Conditions = []batchv1.JobCondition{{Type: kind, Status: corev1.ConditionTrue, Reason: reason}}
}

func podWith(state corev1.ContainerState, changes ...func(*corev1.Pod)) corev1.Pod {
	pod := corev1.Pod{Status: corev1.PodStatus{ContainerStatuses: []corev1.ContainerStatus{{State: state}}}}
	for _, change := range changes {
		change(&pod)
	}
	return pod
}

func exit(reason string) corev1.ContainerState {
	return corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{Reason: reason, ExitCode: 137}}
}

func has(kind corev1.PodConditionType, status corev1.ConditionStatus) func(*corev1.Pod) {
	return func(pod *corev1.Pod) {
		pod.Status.Conditions = append(pod.Status.Conditions, corev1.PodCondition{Type: kind, Status: status})
	}
}

func TestOnlyAHooksOwnVerdictCounts(t *testing.T) {
	const (
		never, onFailure = corev1.RestartPolicyNever, corev1.RestartPolicyOnFailure
		backoff, timeout = batchv1.JobReasonBackoffLimitExceeded, batchv1.JobReasonDeadlineExceeded

		verdict, neverRan, runsAgain = "verdict", "never ran", "runs again"
	)
	running, pulling := corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}, corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "ErrImagePull"}}
	evicted := has(corev1.DisruptionTarget, corev1.ConditionTrue)
	deleted := func(pod *corev1.Pod) { pod.DeletionTimestamp = new(metav1.Now()) }
	refused := func(pod *corev1.Pod) { pod.Status.Phase, pod.Status.Reason = corev1.PodFailed, "NodeShutdown" }
	newer := func(pod *corev1.Pod) { pod.CreationTimestamp = metav1.Now() }
	silent := podWith(running, has(corev1.PodReady, corev1.ConditionFalse), has(corev1.ContainersReady, corev1.ConditionTrue), deleted)
	type pods = []corev1.Pod

	for name, test := range map[string]struct {
		policy        corev1.RestartPolicy
		before, after pods
		reason, want  string
	}{
		"it exits":                    {never, nil, pods{podWith(exit("Error"))}, backoff, verdict},
		"it runs out of memory":       {never, nil, pods{podWith(exit("OOMKilled"))}, backoff, verdict},
		"it keeps exiting":            {onFailure, nil, nil, backoff, verdict},
		"it hangs":                    {never, pods{podWith(running)}, pods{podWith(running, deleted)}, timeout, verdict},
		"it hangs, and is gone":       {never, pods{podWith(running)}, nil, timeout, verdict},
		"it exits after an eviction":  {never, pods{podWith(running, evicted)}, pods{podWith(exit("Error"), evicted), podWith(exit("Error"), newer)}, backoff, verdict},
		"its image cannot be pulled":  {never, pods{podWith(pulling)}, nil, timeout, neverRan},
		"it gets no pod":              {onFailure, nil, nil, timeout, neverRan},
		"its command does not exist":  {never, nil, pods{podWith(exit("StartError"))}, backoff, neverRan},
		"it is evicted":               {never, nil, pods{podWith(exit("Error"), evicted)}, backoff, runsAgain},
		"it is gone between looks":    {never, pods{podWith(running)}, nil, backoff, runsAgain},
		"it is preempted":             {onFailure, pods{podWith(running, evicted, deleted)}, nil, backoff, runsAgain},
		"it is deleted":               {onFailure, pods{podWith(running, deleted)}, nil, backoff, runsAgain},
		"its node is shutting down":   {never, nil, pods{podWith(pulling, refused)}, backoff, runsAgain},
		"its node loses power":        {never, nil, pods{podWith(exit("Unknown"))}, backoff, runsAgain},
		"its node does not come back": {never, pods{podWith(running)}, pods{silent}, timeout, runsAgain},
	} {
		t.Run(name, func(t *testing.T) {
			tr := newTrial(t, test.policy)
			tr.see(test.before...)
			require.False(t, tr.done())
			tr.end(batchv1.JobFailed, test.reason)
			report := tr.see(test.after...)
			assert.Equal(t, test.want != runsAgain, report.State == plan.HookFailed, report.Detail)
			assert.Equal(t, test.want == neverRan, report.NeverRan)
			assert.Equal(t, test.want == runsAgain, tr.api.job == nil, "only a Job that runs again is deleted")
		})
	}
}

func TestAHookThatAlwaysLosesItsPodEndsWithoutAVerdict(t *testing.T) {
	tr := newTrial(t, corev1.RestartPolicyNever)
	for range maxReruns {
		tr.end(batchv1.JobFailureTarget, batchv1.JobReasonBackoffLimitExceeded)
		require.Equal(t, plan.HookRunning, tr.see().State)
		tr.makeJob(corev1.RestartPolicyNever)
	}
	tr.end(batchv1.JobFailureTarget, batchv1.JobReasonBackoffLimitExceeded)
	report := tr.see()
	assert.True(t, report.NeverRan)
	assert.Contains(t, report.Detail, "lost its pod 6 times")
}

func TestAJobThatIsDeletedGivesNoVerdict(t *testing.T) {
	tr := newTrial(t, corev1.RestartPolicyNever)
	tr.see(podWith(corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}))
	tr.api.job = nil
	assert.True(t, tr.see().NeverRan)
}

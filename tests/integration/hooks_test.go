package integration

import (
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"bootlace/controller/api/cabundle"
	"bootlace/controller/api/v1alpha1"
	"bootlace/tests/framework/fixtures"
	"bootlace/tests/framework/sandbox"
)

const (
	preDrain   = "preDrain"
	postReboot = "postReboot"
	finally    = "finally"
)

// hooked is a fixture with a namespace of its own for hooks, which enforces the restricted level.
type hooked struct {
	*fixture
	namespace string
}

func newHookedFixture(t *testing.T) hooked {
	f := newPrivateFixture(t)
	h := hooked{f, f.name + "-hooks"}
	require.NoError(t, f.Client.Create(f.ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{
		Name: h.namespace, Labels: map[string]string{"pod-security.kubernetes.io/enforce": "restricted"},
	}}))
	values := f.values
	values.HookNamespaces = []string{h.namespace}
	require.NoError(t, f.Upgrade(f.ctx, values))
	t.Cleanup(func() { assert.NoError(t, f.Upgrade(f.ctx, f.values)) })
	return h
}

// hook makes a CronJob whose pods run until pass or fail, and returns the setting that runs it at that point.
func (h hooked) hook(point string, edits ...func(*corev1.PodTemplateSpec)) setting {
	cronJob := fixtures.Hook(h.namespace, strings.ToLower(point), "registry.example/hook")
	for _, edit := range append(edits, annotated(sandbox.ExitAnnotation, "never")) {
		edit(&cronJob.Spec.JobTemplate.Spec.Template)
	}
	require.NoError(h.t, h.Client.Create(h.ctx, cronJob))
	return hookAt(point, h.namespace, cronJob.Name)
}

func hookAt(point, namespace, cronJob string) setting {
	return func(spec *v1alpha1.BootcNodePoolSpec) {
		hooks := []v1alpha1.HookReference{{Namespace: namespace, CronJob: cronJob}}
		switch point {
		case preDrain:
			spec.Hooks.PreDrain = hooks
		case finally:
			spec.Hooks.Finally = hooks
		default:
			spec.Hooks.PostReboot = hooks
		}
	}
}

func (h hooked) jobs() []batchv1.Job {
	var list batchv1.JobList
	require.NoError(h.t, h.Client.List(h.ctx, &list, client.InNamespace(h.namespace)))
	return list.Items
}

// awaitJob returns the Job at that point that may start and has not ended, and its node.
func (h hooked) awaitJob(point string) (job *batchv1.Job, n *node) {
	h.t.Helper()
	h.eventually("a "+point+" Job may start", func() bool {
		for _, found := range h.jobs() {
			if variables(&found)["BOOTLACE_HOOK"] == point && !*found.Spec.Suspend && len(found.Status.Conditions) == 0 {
				job = &found
			}
		}
		return job != nil
	})
	return job, h.nodesWhere(func(n *node) bool { return n.Name == variables(job)["BOOTLACE_NODE"] })[0]
}

func (h hooked) pass(job *batchv1.Job) { h.endJob(job, "0") }
func (h hooked) fail(job *batchv1.Job) { h.endJob(job, "1") }

// endJob has the Job's pod exit, and waits until the Job has ended or is gone.
func (h hooked) endJob(job *batchv1.Job, exitCode string) {
	h.t.Helper()
	update(h.fixture, job.Namespace, h.awaitJobPod(job).Name, func(pod *corev1.Pod) { pod.Annotations[sandbox.ExitAnnotation] = exitCode })
	h.eventually(job.Name+" has ended", func() bool {
		now := read[batchv1.Job](h.fixture, job.Namespace, job.Name)
		return now == nil || len(now.Status.Conditions) > 0
	})
}

// jobsMade counts the Jobs that the controller has created.
func (h hooked) jobsMade() int {
	return len(slices.DeleteFunc(h.Controller().Writes(), func(write sandbox.Write) bool {
		return write.Status != http.StatusCreated || !strings.HasSuffix(write.Path, h.namespace+"/jobs")
	}))
}

func (h hooked) caCopy() *corev1.ConfigMap {
	return read[corev1.ConfigMap](h.fixture, h.namespace, cabundle.ConfigMapName)
}

func variables(job *batchv1.Job) map[string]string {
	values := map[string]string{}
	for _, variable := range job.Spec.Template.Spec.Containers[0].Env {
		values[variable.Name] = variable.Value
	}
	return values
}

func TestHooksRunOnceEachThoughTheControllerDiesAfterEveryWrite(t *testing.T) {
	h := newHookedFixture(t)
	n := h.addNode()
	image := h.push("2.0")
	h.Controller().KillAfterEvery(1)
	defer h.Controller().KillAfter(0)
	pool := h.createPool(h.hook(preDrain), h.hook(postReboot))

	job, _ := h.awaitJob(preDrain)
	assert.Subset(t, variables(job), map[string]string{
		"BOOTLACE_NODE": n.Name, "BOOTLACE_POOL": pool.name,
		"BOOTLACE_OLD_DIGEST": n.bootcNode().Status.Booted.ImageDigest, "BOOTLACE_NEW_DIGEST": image.Digest,
	})
	require.NotNil(t, h.caCopy(), "the bundle must exist before the pod")
	assert.Equal(t, job.UID, h.caCopy().OwnerReferences[0].UID)
	h.awaitJobPod(job) // The namespace admits it only if it is still restricted.
	h.consistently("the node waits for its hook", h.undisturbed)

	h.Controller().Suspend()
	h.pass(job)
	h.Controller().Resume()
	job, _ = h.awaitJob(postReboot)
	assert.Equal(t, n.Name, h.awaitJobPod(job).Spec.NodeName, "the hook must tolerate the cordon of the only node")
	h.consistently("the node stays cordoned on the new image", func() bool { return n.cordoned() && n.reboots() == 1 })
	h.pass(job)

	pool.awaitDeployed(image)
	h.eventually("the Jobs and their copy are gone", func() bool { return len(h.jobs()) == 0 && h.caCopy() == nil })
	assert.Equal(t, 2, h.jobsMade())
}

func TestFailedHooksWaitForARetry(t *testing.T) {
	h := newHookedFixture(t)
	h.addNodes(2)
	image := h.push("2.0")
	pool := h.createPool(h.hook(preDrain), h.hook(postReboot))

	refused, passedOver := h.awaitJob(preDrain)
	h.fail(refused)
	pool.awaitStatus("names the failed Job", func(status v1alpha1.BootcNodePoolStatus) bool { return mentions(status, refused.Name) })
	job, other := h.awaitJob(preDrain)
	require.NotEqual(t, passedOver.Name, other.Name, "the slot goes to the next node")
	h.pass(job)

	unhealthy, _ := h.awaitJob(postReboot)
	h.fail(unhealthy)
	pool.awaitHealth(v1alpha1.ReasonRolloutHalted, other.Name, "postReboot", unhealthy.Name, "BackoffLimitExceeded", "exited with code 1")
	h.eventually("both are kept for a day, with no copy", func() bool {
		kept := slices.DeleteFunc(h.jobs(), func(job batchv1.Job) bool { return *job.Spec.TTLSecondsAfterFinished != 24*60*60 })
		return len(kept) == 2 && h.caCopy() == nil
	})
	h.Controller().Kill()
	pool.awaitRefresh()
	h.consistently("nothing runs again", func() bool {
		return h.jobsMade() == 3 && len(h.jobs()) == 2 && other.cordoned() && !passedOver.cordoned() && passedOver.reboots() == 0
	})

	pool.retry()
	for _, point := range []string{postReboot, preDrain, postReboot} {
		job, _ := h.awaitJob(point)
		h.pass(job)
	}
	pool.awaitDeployed(image)
	h.requireOneRebootEach("2.0")
	assert.Equal(t, 6, h.jobsMade())
}

func TestADrainWaitsForThePodOfAnotherNodesHook(t *testing.T) {
	h := newHookedFixture(t)
	first, second := h.addNode(), h.addNode()
	h.rules.MaxUnavailable = 2
	second.setHold("true")
	image := h.push("2.0")
	pool := h.createPool(h.hook(postReboot, pinnedTo(second)), maxUnavailable("2"), noCanary, rollingBack)
	job, checked := h.awaitJob(postReboot)
	require.Equal(t, first, checked)
	pod := h.awaitJobPod(job)

	second.setHold("false")
	pool.awaitState(v1alpha1.ReasonRolloutInProgress, "draining: pod "+h.namespace+"/"+pod.Name+" runs a hook")
	h.consistently("the hook runs on", func() bool { return fixtures.PodIsReady(h.pod(pod)) && second.reboots() == 0 })

	h.pass(job)
	job, _ = h.awaitJob(postReboot)
	h.pass(job)
	assert.Empty(t, pool.awaitDeployed(image).RejectedDigests)
	assert.Equal(t, 2, h.jobsMade())
}

func TestAMissingCronJobIsFoundBeforeTheFirstDrain(t *testing.T) {
	h := newHookedFixture(t)
	h.addNode()
	image := h.push("2.0")
	pool := h.createPool(hookAt(postReboot, h.namespace, "check"), rollingBack)
	missing := "CronJob " + h.namespace + "/check does not exist"

	pool.awaitHealth(v1alpha1.ReasonHookError, missing)
	h.awaitExplained("doctor", 1, missing)
	stdout, stderr, exit := h.plugin("plan", "-f", h.saveFile(pool.manifest()))
	assert.Equal(t, 1, exit)
	assert.Contains(t, unwrapped(stdout+stderr), missing)
	pool.holdsThroughPasses("the node serves", h.undisturbed)

	require.NoError(t, h.Client.Create(h.ctx, fixtures.Hook(h.namespace, "check", "registry.example/hook")))
	pool.awaitDeployed(image)
}

func TestAHookThatCannotRunSaysWhyAndDisturbsNothing(t *testing.T) {
	h := newHookedFixture(t)
	h.addNode()
	h.push("2.0")
	pool := h.createPool(hookAt(preDrain, "elsewhere", "check"))
	says := func(phrase string) {
		t.Helper()
		pool.awaitStatus("says "+phrase, func(status v1alpha1.BootcNodePoolStatus) bool { return mentions(status, phrase) })
	}
	failsWith := func(phrase string) {
		t.Helper()
		h.eventually("the ledger records "+phrase, func() bool { return strings.Contains(h.ledger(), phrase) })
		says(phrase)
	}
	pool.awaitHealth(v1alpha1.ReasonHookError, "elsewhere", h.namespace)

	pool.set(hookAt(preDrain, h.namespace, "missing"))
	pool.awaitHealth(v1alpha1.ReasonHookError, "missing does not exist")

	// Someone else's ConfigMap keeps the Job suspended, where only our own deadline can end it.
	theirs := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: h.namespace, Name: cabundle.ConfigMapName}, Data: map[string]string{"whose": "theirs"}}
	require.NoError(t, h.Client.Create(h.ctx, theirs))
	pool.set(h.hook(preDrain))
	pool.retry()
	says(cabundle.ConfigMapName)
	update(h.fixture, h.namespace, h.jobs()[0].Name, func(job *batchv1.Job) { job.Spec.ActiveDeadlineSeconds = new(int64(1)) })
	failsWith("did not finish within 1s")
	assert.Equal(t, theirs.Data, h.caCopy().Data)
	h.remove(theirs)

	pool.retry()
	job, _ := h.awaitJob(preDrain)
	h.remove(job)
	failsWith("was deleted before it ended")

	pool.retry()
	h.awaitJob(preDrain)
	require.NoError(t, h.DeleteNamespace(h.ctx, h.namespace))
	h.eventually("the namespace's end is a failure", func() bool {
		return strings.Contains(h.ledger(), "is being deleted") || strings.Contains(h.ledger(), "with its namespace")
	})
	says("namespace")
	assert.Equal(t, 3, h.jobsMade())
	assert.True(t, h.undisturbed())
}

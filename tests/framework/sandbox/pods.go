package sandbox

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"bootlace/tests/framework/fakebootc"
)

// No process is behind a container, the daemon's aside. These annotations of a pod say what its containers do.
const (
	// ExitAnnotation is their exit code, or "never". Without it, those that are
	// always restarted never exit, and others exit with 0.
	ExitAnnotation = "sandbox.test/exit"
	// CrashAnnotation is an OS version on which they exit with 1.
	CrashAnnotation = "sandbox.test/crashes-on"
)

// podRun is the run of a pod's containers in one boot.
type podRun struct {
	boot    *fakebootc.Boot
	id      string
	started time.Time
	reboots int32
}

// runPod starts a pod's containers, once in each boot, and reports on them. Until then
// its status is the last boot's, and may still say Ready.
func (k *kubelet) runPod(ctx context.Context, cached *corev1.Pod) error {
	if cached.Status.Phase == corev1.PodSucceeded || cached.Status.Phase == corev1.PodFailed {
		return nil
	}
	// A static pod outlives its mirror.
	key := cmp.Or(cached.Annotations[corev1.MirrorPodAnnotationKey], string(cached.UID))
	run, known := k.runs[key]
	if run.boot != k.boot {
		if run.boot, run.id, run.started = k.boot, randomID(32), time.Now(); known {
			run.reboots++
		}
		k.runs[key] = run
	}
	phase, container := run.status(cached)
	// The first report of a restarted container comes before its first probe.
	ready := container.State.Running != nil && !slices.ContainsFunc(cached.Status.ContainerStatuses,
		func(reported corev1.ContainerStatus) bool { return reported.RestartCount != container.RestartCount })
	pod := cached.DeepCopy()
	pod.Status.Phase, pod.Status.ContainerStatuses = phase, nil
	for _, spec := range pod.Spec.Containers {
		delay := time.Duration(cmp.Or(spec.ReadinessProbe, &corev1.Probe{}).InitialDelaySeconds) * time.Second
		ready = ready && k.reached(run.started.Add(delay))
		container.Name, container.Image, container.Ready = spec.Name, spec.Image, ready
		container.ContainerID = "sandbox://" + run.id + "-" + spec.Name
		pod.Status.ContainerStatuses = append(pod.Status.ContainerStatuses, container)
	}
	return k.reportPod(ctx, cached, pod, ready)
}

// status returns the pod's phase, and what its containers' statuses have in common.
func (r podRun) status(pod *corev1.Pod) (corev1.PodPhase, corev1.ContainerStatus) {
	policy, started := pod.Spec.RestartPolicy, metav1.NewTime(r.started).Rfc3339Copy()
	exit := r.exit(pod)
	switch {
	case exit != nil && exit.ExitCode == 0 && policy != corev1.RestartPolicyAlways:
		return corev1.PodSucceeded, corev1.ContainerStatus{State: corev1.ContainerState{Terminated: exit}}
	case exit != nil && policy == corev1.RestartPolicyNever:
		return corev1.PodFailed, corev1.ContainerStatus{State: corev1.ContainerState{Terminated: exit}}
	case exit != nil:
		return corev1.PodRunning, corev1.ContainerStatus{
			RestartCount: r.reboots + 1, LastTerminationState: corev1.ContainerState{Terminated: exit},
			State: corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "CrashLoopBackOff"}},
		}
	}
	return corev1.PodRunning, corev1.ContainerStatus{RestartCount: r.reboots, State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: started}}}
}

// exit returns how the containers have ended, or nil while they run.
func (r podRun) exit(pod *corev1.Pod) *corev1.ContainerStateTerminated {
	text, told := pod.Annotations[ExitAnnotation]
	code, err := strconv.ParseInt(text, 10, 32)
	switch version, crashes := pod.Annotations[CrashAnnotation]; {
	case r.reboots > 0 && pod.Spec.RestartPolicy == corev1.RestartPolicyNever:
		code = 255 // containerd's code for a container that a reboot ended
	case crashes && version == r.boot.Version:
		code = 1
	case told && err != nil, !told && pod.Spec.RestartPolicy == corev1.RestartPolicyAlways:
		return nil
	}
	return &corev1.ContainerStateTerminated{ExitCode: int32(code)}
}

// reportPod gives pod its Ready condition, and writes its status if that is news.
func (k *kubelet) reportPod(ctx context.Context, cached, pod *corev1.Pod, ready bool) error {
	if ready != podIsReady(cached) || cached.Status.Phase == corev1.PodPending {
		status := map[bool]corev1.ConditionStatus{true: corev1.ConditionTrue, false: corev1.ConditionFalse}[ready]
		pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: status, LastTransitionTime: metav1.Now()}}
	}
	if equality.Semantic.DeepEqual(pod.Status, cached.Status) {
		return nil
	}
	return client.IgnoreNotFound(k.cluster.Client.Status().Update(ctx, pod))
}

// mirrorStaticPods makes the mirror of each static pod that has none.
func (k *kubelet) mirrorStaticPods(ctx context.Context) error {
	node := k.cluster.view.node(k.node.Name)
	var errs []error
	for _, static := range k.staticPods {
		mirror := static.DeepCopy()
		if mirror.Name += "-" + k.node.Name; node == nil || k.cluster.view.pod(mirror) != nil {
			continue
		}
		metav1.SetMetaDataAnnotation(&mirror.ObjectMeta, corev1.MirrorPodAnnotationKey, mirror.Namespace+"/"+mirror.Name)
		mirror.OwnerReferences = []metav1.OwnerReference{{APIVersion: "v1", Kind: "Node", Name: node.Name, UID: node.UID, Controller: new(true)}}
		mirror.Spec.NodeName = node.Name
		mirror.Spec.Tolerations = append(mirror.Spec.Tolerations, corev1.Toleration{Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoExecute})
		errs = append(errs, k.cluster.createPod(ctx, mirror))
	}
	return errors.Join(errs...)
}

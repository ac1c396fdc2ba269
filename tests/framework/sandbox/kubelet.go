package sandbox

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"bootlace/controller/api/v1alpha1"
	"bootlace/controller/process"
	"bootlace/hack/tools"
	"bootlace/tests/framework/fakebootc"
	"bootlace/tests/framework/fakenode"
)

// silenceTolerated is how long a Node stays Ready without its kubelet. Kubernetes
// allows 50 s; in both, a quick reboot never shows as NotReady.
const silenceTolerated = 4 * time.Second

// kubelet simulates one node's kubelet and, while that is away, the node controller.
type kubelet struct {
	cluster    *Cluster
	node       *Node
	dir        string
	labels     map[string]string
	machineID  string
	staticPods []corev1.Pod
	wake       process.Wakeup

	mu sync.Mutex
	// boot is nil while no kubelet runs, which has been so since silentSince.
	boot        *fakebootc.Boot
	silentSince time.Time
	notReady    bool
	delayed     bool
	posted      report
	daemon      *daemonPod
	runs        map[string]podRun
}

// report is what a Node's status was last made to say.
type report struct {
	boot *fakebootc.Boot
	// run counts the kubelet's starts, each of which brings a heartbeat.
	run   int
	ready corev1.ConditionStatus
}

func (k *kubelet) change(edit func(*kubelet)) {
	k.mu.Lock()
	defer k.mu.Unlock()
	edit(k)
	k.wake.Notify()
}

func (k *kubelet) hostUp(boot fakebootc.Boot) {
	if !boot.NoKubelet {
		k.change(func(k *kubelet) { k.boot = &boot })
	}
}

func (k *kubelet) hostDown() {
	k.change(func(k *kubelet) {
		k.stopDaemon()
		k.boot, k.silentSince = nil, time.Now()
	})
}

// reached reports whether the time has come, and otherwise asks for a pass then.
func (k *kubelet) reached(moment time.Time) bool {
	left := time.Until(moment)
	if left > 0 {
		time.AfterFunc(left, k.wake.Notify)
	}
	return left <= 0
}

func (k *kubelet) sync(ctx context.Context) error {
	k.mu.Lock()
	defer k.mu.Unlock()
	pods := slices.DeleteFunc(k.cluster.view.pods(), func(pod *corev1.Pod) bool { return pod.Spec.NodeName != k.node.Name })
	if k.boot == nil {
		return k.declareLost(ctx, pods, k.silentSince)
	}
	runs := k.node.Host.KubeletStarts()
	if since, crashed := crashedSince(runs); crashed {
		// Containers outlive their kubelet, so the daemon goes on.
		return k.declareLost(ctx, pods, since)
	}
	errs := []error{k.heartbeat(ctx, len(runs)), k.syncDaemon(ctx, pods), k.mirrorStaticPods(ctx)}
	for _, pod := range pods {
		switch {
		case pod.DeletionTimestamp == nil:
			errs = append(errs, k.runPod(ctx, pod))
		case *pod.DeletionGracePeriodSeconds > 0:
			errs = append(errs, k.cluster.deletePod(ctx, pod, client.GracePeriodSeconds(0)))
		}
	}
	return errors.Join(errs...)
}

// crashedSince returns the start of the crashes with which a kubelet's runs end, if they do.
func crashedSince(runs []fakenode.KubeletStart) (since time.Time, crashed bool) {
	for _, run := range slices.Backward(runs) {
		if !run.Crashes {
			break
		}
		since, crashed = run.At, true
	}
	return since, crashed
}

func (k *kubelet) heartbeat(ctx context.Context, run int) error {
	// A fake host can go through a whole update within the second of its last heartbeat, as no real one can.
	if k.boot.Soft() && !k.reached(k.boot.Began.Truncate(time.Second).Add(time.Second)) {
		return nil
	}
	if k.notReady {
		return k.post(ctx, report{boot: k.boot, run: run, ready: corev1.ConditionFalse})
	}
	return k.post(ctx, report{boot: k.boot, run: run, ready: corev1.ConditionTrue})
}

func (k *kubelet) declareLost(ctx context.Context, pods []*corev1.Pod, silentSince time.Time) error {
	if k.delayed || !k.reached(silentSince.Add(silenceTolerated)) {
		return nil
	}
	errs := []error{k.post(ctx, report{ready: corev1.ConditionUnknown})}
	for _, pod := range slices.DeleteFunc(pods, func(pod *corev1.Pod) bool { return !podIsReady(pod) }) {
		errs = append(errs, k.reportPod(ctx, pod, pod.DeepCopy(), false))
	}
	return errors.Join(errs...)
}

// post changes the Node's status in one write, so that a new boot ID never comes with a stale Ready.
func (k *kubelet) post(ctx context.Context, next report) error {
	if k.delayed || next == k.posted {
		return nil
	}
	before := &corev1.Node{}
	err := k.cluster.Client.Get(ctx, client.ObjectKey{Name: k.node.Name}, before)
	// A kubelet registers only as it starts.
	if starting := next.boot != nil && (next.boot != k.posted.boot || next.run != k.posted.run); starting && apierrors.IsNotFound(err) {
		before, err = k.register(ctx)
	}
	if err != nil {
		return client.IgnoreNotFound(err)
	}
	node := before.DeepCopy()
	if len(node.Status.Conditions) == 0 {
		node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady}}
	}
	ready := &node.Status.Conditions[0]
	if ready.Status != next.ready {
		ready.Status, ready.LastTransitionTime = next.ready, metav1.Now()
	}
	if next.boot != nil {
		ready.LastHeartbeatTime = metav1.Now()
		node.Status.NodeInfo = corev1.NodeSystemInfo{
			MachineID: k.machineID, BootID: next.boot.ID, OperatingSystem: "linux", Architecture: k.labels[corev1.LabelArchStable],
			OSImage: "Fake OS " + next.boot.Version, KubeletVersion: "v" + tools.KubernetesVersion,
		}
	}
	if err := k.cluster.Client.Status().Patch(ctx, node, client.MergeFrom(before)); err != nil {
		return err
	}
	k.posted = next
	return nil
}

func (k *kubelet) register(ctx context.Context) (*corev1.Node, error) {
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: k.node.Name, Labels: maps.Clone(k.labels)}}
	return node, k.cluster.Client.Create(ctx, node)
}

func isLiveDaemon(pod *corev1.Pod) bool {
	return pod.DeletionTimestamp == nil && isComponent(pod.Labels, v1alpha1.ComponentDaemon)
}

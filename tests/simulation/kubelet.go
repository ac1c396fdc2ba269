package simulation

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"bootlace/controller/api/v1alpha1"
	"bootlace/tests/framework/invariants"
)

const (
	// gracePeriod is how long a silent kubelet's Node goes on showing Ready.
	gracePeriod = 40 * time.Second
	// secondHeartbeat is the periodic one that follows a kubelet's first.
	secondHeartbeat = 10 * time.Second
	// heartbeatPeriod is how often a real kubelet reports. These do so only where it can matter, or no run would come to rest.
	heartbeatPeriod = 5 * time.Minute
)

// node is the Node as the API server has it; nil if it has none.
func (m *machine) node() *corev1.Node { return m.w.nodes.get(m.name) }

func (m *machine) hasSlot() bool {
	return m.node() != nil && m.node().Annotations[v1alpha1.SlotAnnotation] != ""
}

// register makes a new Node. Any pod of an earlier one has gone by then.
func (m *machine) register(pool string) {
	m.killDaemon()
	m.hasDaemonPod = false
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: m.name, Labels: map[string]string{poolLabel: pool, zoneLabel: pick(m.w, "east", "west")}}}
	if m.w.chance(4) {
		node.Labels[corev1.LabelNodeExcludeBalancers] = "true"
	}
	if m.controlPlane {
		node.Labels["node-role.kubernetes.io/control-plane"] = ""
	}
	node.Status.NodeInfo.Architecture = architecture
	node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionFalse}}
	m.w.nodes.put(node)
}

func (m *machine) editNode(edit func(*corev1.Node)) {
	node := m.node().DeepCopy()
	edit(node)
	m.w.nodes.put(node)
}

func (m *machine) startKubelet() { m.kubeletRuns, m.heartbeatAt = true, atOnce }
func (m *machine) stopKubelet()  { m.kubeletRuns, m.silentSince = false, clock() }

// readiness is what the Node's Ready condition should say.
func (m *machine) readiness() corev1.ConditionStatus {
	switch {
	case !m.kubeletRuns:
		return corev1.ConditionUnknown
	case m.unready || m.w.registry[m.boot().Image].defect == neverReady:
		return corev1.ConditionFalse
	default:
		return corev1.ConditionTrue
	}
}

func readyStatus(node *corev1.Node) corev1.ConditionStatus { return node.Status.Conditions[0].Status }

func held(node *corev1.Node) bool { return node.Annotations[v1alpha1.HoldAnnotation] != "" }

func (m *machine) reportDue() instant {
	switch node := m.node(); {
	case node == nil:
		return never
	case m.kubeletRuns:
		return min(m.heartbeatAt, when(readyStatus(node) != m.readiness()))
	case readyStatus(node) != corev1.ConditionUnknown:
		return m.silentSince + gracePeriod
	default:
		return never
	}
}

// report is also the controller that notices a silent kubelet.
func (m *machine) report() {
	status := m.readiness()
	if status == corev1.ConditionTrue {
		m.w.checker.KubeletReady(m.name, time.Now())
	}
	m.editNode(func(node *corev1.Node) {
		ready := &node.Status.Conditions[0]
		if ready.Status != status {
			ready.Status, ready.LastTransitionTime = status, second()
		}
		if m.kubeletRuns {
			ready.LastHeartbeatTime, node.Status.NodeInfo.BootID = second(), m.boot().ID
		}
	})
	if m.heartbeatAt == atOnce {
		m.heartbeatAt = clock() + secondHeartbeat
	} else if m.heartbeatAt <= clock() {
		m.heartbeatAt = never
	}
}

// wantedPods is what the DaemonSet and the scheduler would put on the node.
func (m *machine) wantedPods() (daemon, workload bool) {
	node := m.node()
	if node == nil {
		return false, false
	}
	return node.Labels[v1alpha1.ManagedLabel] != "", !node.Spec.Unschedulable && readyStatus(node) == corev1.ConditionTrue
}

func (m *machine) podsLag() bool {
	daemon, workload := m.wantedPods()
	return (daemon != (m.daemon != nil) || daemon != m.hasDaemonPod || workload && !m.hasWorkload) && m.kubeletRuns && m.running()
}

func (m *machine) syncPods() {
	daemon, workload := m.wantedPods()
	if !daemon {
		m.killDaemon()
	} else if m.daemon == nil {
		m.startDaemon()
	}
	if m.hasDaemonPod != daemon {
		m.hasDaemonPod = daemon
		m.w.wakeLeaders()
	}
	if workload && !m.hasWorkload {
		m.setWorkload(true)
		m.w.podsChanged()
	}
}

// setWorkload makes or removes the one pod that a drain must evict.
func (m *machine) setWorkload(present bool) {
	m.hasWorkload = present
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "web-" + m.name}, Spec: corev1.PodSpec{NodeName: m.name}}
	m.w.checker.Apply(invariants.Change{Seen: time.Now(), Object: pod, Deleted: !present})
}

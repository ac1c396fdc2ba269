package simulation

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"bootlace/controller/api/v1alpha1"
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
	if m.w.chance(6) {
		node.Spec.Taints = []corev1.Taint{{Key: v1alpha1.OutdatedTaint, Effect: corev1.TaintEffectNoSchedule}}
	}
	if m.role != "" {
		node.Labels["node-role.kubernetes.io/"+m.role] = ""
	}
	node.Status.NodeInfo.Architecture, node.Status.NodeInfo.MachineID = architecture, m.id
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
	case m.unready || m.defect() == neverReady:
		return corev1.ConditionFalse
	default:
		return corev1.ConditionTrue
	}
}

func readyStatus(node *corev1.Node) corev1.ConditionStatus { return node.Status.Conditions[0].Status }

func lacksNetwork(node *corev1.Node) bool { return len(node.Status.Conditions) > 1 }

func held(node *corev1.Node) bool { return node.Annotations[v1alpha1.HoldAnnotation] != "" }

func (m *machine) reportDue() instant {
	switch node := m.node(); {
	case node == nil:
		return never
	case m.kubeletRuns:
		return min(m.heartbeatAt, when(readyStatus(node) != m.readiness() || lacksNetwork(node) != (m.defect() == breaksNetwork)))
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
			node.Status.NodeInfo.MachineID, node.Status.Conditions = m.id, node.Status.Conditions[:1]
		}
		if m.kubeletRuns && m.defect() == breaksNetwork {
			node.Status.Conditions = append(node.Status.Conditions, corev1.NodeCondition{Type: corev1.NodeNetworkUnavailable, Status: corev1.ConditionTrue})
		}
	})
	if !m.kubeletRuns {
		m.eachPod(func(p *pod) { p.show(podState{containers: p.shown.containers}) })
	}
	if m.heartbeatAt == atOnce {
		m.heartbeatAt = clock() + secondHeartbeat
	} else if m.heartbeatAt <= clock() {
		m.heartbeatAt = never
	}
}

// wantsDaemon is what Bootlace's DaemonSet would have.
func (m *machine) wantsDaemon() bool {
	node := m.node()
	return node != nil && node.Labels[v1alpha1.ManagedLabel] != "" && (m.hasDaemonPod || !m.barsDaemon)
}

func (m *machine) daemonPodLags() bool {
	wanted := m.wantsDaemon()
	return (wanted != (m.daemon != nil) || wanted != m.hasDaemonPod) && m.kubeletRuns && m.running()
}

func (m *machine) syncDaemonPod() {
	wanted := m.wantsDaemon()
	if !wanted {
		m.killDaemon()
	} else if m.daemon == nil {
		m.startDaemon()
	}
	if m.hasDaemonPod != wanted {
		m.hasDaemonPod = wanted
		m.w.wakeLeaders()
	}
}

package simulation

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"bootlace/controller/api/v1alpha1"
	"bootlace/daemon/decide"
)

const (
	// gracePeriod is how long a silent kubelet's Node goes on showing Ready.
	gracePeriod = 40 * time.Second
	// secondBeat stands for the periodic heartbeat that follows a kubelet's first.
	secondBeat = 10 * time.Second
	// beatPeriod is how often a real kubelet reports. These do so only where it can matter, or no run would come to rest.
	beatPeriod = 5 * time.Minute
)

// machine is a host, with its kubelet, its pods and its Node.
type machine struct {
	system
	w            *world
	name         string
	controlPlane bool
	// node is the Node as the API server has it; nil if it has none.
	node   *corev1.Node
	daemon *daemon
	truth  truth

	kubelet decide.Service
	// beatAt is when the kubelet next reports, though nothing has changed.
	beatAt      instant
	silentSince instant
	unready     bool
	// hasPod is whether the API shows a running daemon there, as it does through a reboot.
	hasPod                    bool
	hasWorkload, drainBlocked bool

	kubeletFile    decide.KubeletFile
	kubeletFileAt  time.Time
	kubeletsRecord decide.KubeletRecord
}

func (w *world) addMachine(name string, locking locking) *machine {
	m := &machine{w: w, name: name, system: system{locking: locking, booted: w.images[0]}}
	m.truth.ran = map[v1alpha1.Boot]*image{}
	w.machines = append(w.machines, m)
	w.addActor(name, m.systemDue, m.systemStep)
	w.addActor(name+" kubelet", m.reportDue, m.report)
	w.addActor(name+" pods", func() instant { return when(m.podsLag()) }, m.syncPods)
	w.take(name, m.comeUp)
	return m
}

func (w *world) machine(name string) *machine {
	return w.machines[slices.IndexFunc(w.machines, func(m *machine) bool { return m.name == name })]
}

// register makes a new Node. Any pod of an earlier one has gone by then.
func (m *machine) register(pool string) {
	m.killDaemon()
	m.hasPod, m.hasWorkload = false, false
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: m.name, Labels: map[string]string{poolLabel: pool, zoneLabel: pick(m.w, "east", "west")}}}
	if m.w.chance(4) {
		node.Labels[corev1.LabelNodeExcludeBalancers] = "true"
	}
	if m.controlPlane {
		node.Labels["node-role.kubernetes.io/control-plane"] = ""
	}
	node.Status.NodeInfo.Architecture = architecture
	node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionFalse}}
	m.truth.registered(node)
	m.w.logf("%s registers, for pool %q", m.name, pool)
	m.w.nodes.put(node)
}

func (m *machine) editNode(edit func(*corev1.Node)) {
	node := m.node.DeepCopy()
	edit(node)
	m.w.nodes.put(node)
}

func (m *machine) startKubelet() {
	m.kubelet, m.beatAt = decide.Service{Running: true, StartedAt: m.w.now()}, atOnce
}

func (m *machine) kubeletRuns() bool { return m.power <= stopping && m.kubelet.Running }

// readiness is what the Node's Ready condition should say.
func (m *machine) readiness() corev1.ConditionStatus {
	switch {
	case !m.kubeletRuns():
		return corev1.ConditionUnknown
	case m.unready || m.booted.defect == neverReady:
		return corev1.ConditionFalse
	default:
		return corev1.ConditionTrue
	}
}

func readyStatus(node *corev1.Node) corev1.ConditionStatus { return node.Status.Conditions[0].Status }

func (m *machine) reportDue() instant {
	switch {
	case m.node == nil:
		return never
	case m.kubeletRuns():
		return min(m.beatAt, when(readyStatus(m.node) != m.readiness()))
	case readyStatus(m.node) != corev1.ConditionUnknown:
		return m.silentSince + gracePeriod
	default:
		return never
	}
}

// report also plays the controller that notices a silent kubelet.
func (m *machine) report() {
	now, status := metav1.NewTime(m.w.second()), m.readiness()
	if status != readyStatus(m.node) || m.node.Status.NodeInfo.BootID != m.boot.ID && m.kubeletRuns() {
		m.w.logf("Ready is %s in %s", status, m.boot.ID)
	}
	if p := m.truth.outage; p != nil && p.Boot != m.boot.Boot && status == corev1.ConditionTrue {
		m.truth.outage = nil
	}
	m.editNode(func(node *corev1.Node) {
		ready := &node.Status.Conditions[0]
		if ready.Status != status {
			ready.Status, ready.LastTransitionTime = status, now
		}
		if m.kubeletRuns() {
			ready.LastHeartbeatTime, node.Status.NodeInfo.BootID = now, m.boot.ID
		}
	})
	if first := m.beatAt == atOnce; first {
		m.beatAt = m.w.clock + secondBeat
	} else if m.beatAt <= m.w.clock {
		m.beatAt = never
	}
}

func (m *machine) wantsDaemon() bool { return m.node != nil && m.truth.labelled }

func (m *machine) wantsWorkload() bool {
	return m.node != nil && !m.node.Spec.Unschedulable && readyStatus(m.node) == corev1.ConditionTrue
}

func (m *machine) podsLag() bool {
	wanted := m.wantsDaemon()
	return m.power == running && m.kubelet.Running &&
		(wanted != (m.daemon != nil) || wanted != m.hasPod || !m.hasWorkload && m.wantsWorkload())
}

// syncPods plays the scheduler, the DaemonSet and the kubelet.
func (m *machine) syncPods() {
	wanted := m.wantsDaemon()
	switch {
	case !wanted:
		m.killDaemon()
	case m.daemon == nil:
		m.startDaemon()
	}
	if m.hasPod != wanted {
		m.hasPod = wanted
		m.w.wakeLeaders()
	}
	if !m.hasWorkload && m.wantsWorkload() {
		m.hasWorkload = true
		m.w.podsChanged()
	}
}

// faulty reports whether anything about the machine may keep a rollout waiting.
func (m *machine) faulty() bool {
	return m.power != running || m.readiness() != corev1.ConditionTrue || m.rebootFault != rebootsWell ||
		m.downloadsFail || m.armingFails || m.kubeletCrashes || m.drainBlocked
}

// mend is an administrator who repairs the machine, and lifts any hold.
func (m *machine) mend() {
	m.rebootFault, m.downloadsFail, m.armingFails, m.kubeletCrashes = rebootsWell, false, false, false
	m.unready, m.drainBlocked = false, false
	m.w.podsChanged()
	if m.power == dead {
		m.power, m.soft, m.changeAt = booting, false, m.w.clock
	}
	if m.power == running && !m.kubelet.Running {
		m.startKubelet()
	}
	if m.node != nil && held(m.node) {
		m.editNode(func(node *corev1.Node) { delete(node.Annotations, v1alpha1.HoldAnnotation) })
	}
}

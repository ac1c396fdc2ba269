package simulation

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

const (
	appNamespace = "apps"
	appLabel     = "app"
)

// app is an owner of pods.
type app struct {
	name string
	// kind is that of the controller. A static pod's is its Node, and a bare pod has none.
	kind string
	// tolerant pods tolerate every taint, and return to the node that they were on.
	tolerant bool
	// minAvailable, unless zero, is that of a disruption budget.
	minAvailable int
	// broken pods fail on every node.
	broken bool
}

func (a *app) static() bool { return a.kind == "Node" }

// bound reports whether the app has a pod on a node whatever its state.
func (a *app) bound() bool { return a.static() || a.kind == "DaemonSet" }

// drawApps gives each machine a pod that a drain must evict, and the cluster any of the other kinds.
func (w *world) drawApps() {
	var etcd *app
	if !w.chance(4) { // k3s has no static pods.
		etcd = &app{name: "etcd", kind: "Node"}
	}
	w.daemonSet = pick(w, nil, &app{name: "csi", kind: "DaemonSet"}, &app{name: "csi", kind: "DaemonSet"})
	for _, m := range w.machines {
		m.database = &app{name: "db-" + m.name, kind: "StatefulSet"}
		if w.addPod(m.database, m); etcd != nil && m.role != "" {
			w.addPod(etcd, m)
		}
		if w.daemonSet != nil {
			w.addPod(w.daemonSet, m)
		}
	}
	if w.chance(3) {
		web := &app{name: "web", kind: "ReplicaSet", minAvailable: pick(w, 0, 1)}
		w.addPod(web, nil)
		w.addPod(web, nil)
	}
	if w.chance(4) {
		w.addPod(&app{name: "operator", kind: "ReplicaSet", tolerant: true}, nil)
	}
	if w.chance(10) {
		w.addPod(&app{name: "debug"}, pick(w, w.machines...))
	}
	w.addActor("scheduler", func() instant { return when(slices.ContainsFunc(w.pods, (*pod).schedulable)) }, w.schedule)
}

func (w *world) addPod(owner *app, home *machine) {
	w.pods = append(w.pods, &pod{w: w, app: owner, home: home})
}

// fixApps mends them, ends their budgets, and deletes bare pods.
func (w *world) fixApps() {
	for _, p := range slices.Clone(w.pods) {
		if p.app.broken, p.app.minAvailable = false, 0; p.app.kind == "" && p.on != nil {
			p.remove()
		}
	}
	w.pods = slices.DeleteFunc(w.pods, func(p *pod) bool { return p.app.kind == "" })
	w.podsChanged()
}

func (p *pod) schedulable() bool { return p.on == nil && slices.ContainsFunc(p.w.machines, p.fits) }

func (p *pod) fits(m *machine) bool {
	if p.home != nil && p.home != m {
		return false
	}
	node := m.node()
	switch {
	case node == nil:
		return false
	case p.app.bound(), p.app.kind == "":
		return true
	default:
		return readyStatus(node) == corev1.ConditionTrue && (p.app.tolerant || !node.Spec.Unschedulable && len(node.Spec.Taints) == 0)
	}
}

// schedule is the pods' owners and the scheduler in one. A pod that no node can take is not stored, since nobody reads it.
func (w *world) schedule() {
	for _, p := range w.pods {
		if !p.schedulable() {
			continue
		}
		m := pick(w, slices.DeleteFunc(slices.Clone(w.machines), func(m *machine) bool { return !p.fits(m) })...)
		if p.app.tolerant && p.last != nil && p.fits(p.last) {
			m = p.last
		}
		p.on, p.last, p.shown = m, m, podState{}
		p.start()
		p.store(p.app.newPod(m.name, w.unique("pod")))
	}
}

func (a *app) newPod(node, uid string) *corev1.Pod {
	object := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{
		Namespace: appNamespace, Name: a.name + "-" + uid, UID: types.UID(uid), CreationTimestamp: second(), Labels: map[string]string{appLabel: a.name},
	}}
	object.Spec.NodeName, object.Status.Phase = node, corev1.PodPending
	switch {
	case a.static():
		object.Name, object.Annotations = a.name+"-"+node, map[string]string{corev1.MirrorPodAnnotationKey: "hash"}
	case a.kind != "":
		object.OwnerReferences = []metav1.OwnerReference{{Kind: a.kind, Name: a.name, Controller: new(true)}}
	}
	if a.tolerant {
		object.Spec.Tolerations = []corev1.Toleration{{Operator: corev1.TolerationOpExists}}
	}
	return object
}

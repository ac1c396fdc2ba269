package simulation

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"bootlace/controller/api/v1alpha1"
)

var families = [][]disaster{processDisasters, hostDisasters, nodeDisasters, poolDisasters}

var processDisasters = []disaster{
	{"a leader crashes", false, crashLeader},
	{"a second leader starts", false, addLeader},
	{"a leader freezes", true, freezeLeader},
	{"a leader's watch lags", true, lagWatch},
	{"anything stalls", true, func(w *world) bool { return w.stall(pick(w, w.actors...)) }},
	{"the ledger is lost", false, loseLedger},
	{"a daemon crashes", false, onMachine("loses its daemon", hasDaemon, (*machine).killDaemon)},
}

var hostDisasters = []disaster{
	{"a host will not return", true, onMachine("will not return from a reboot", isUp, func(m *machine) { m.rebootFault = neverReturns })},
	{"a host will fall back", true, onMachine("will fall back", isUp, func(m *machine) { m.rebootFault = fallsBack })},
	{"a host ignores reboots", true, onMachine("ignores reboots", isUp, func(m *machine) { m.rebootFault = ignoresReboots })},
	{"a host cannot unlock", true, onMachine("cannot unlock", isUp, func(m *machine) { m.armingFails = true })},
	{"downloads fail", false, onMachine("cannot download", isUp, func(m *machine) { m.downloadsFail = true })},
	{"a kubelet will crash", true, onMachine("has a kubelet that will not restart", isUp, func(m *machine) { m.kubeletCrashes = true })},
	{"a stray reboot", true, onMachine("is rebooted by someone else", isUp, func(m *machine) { m.shutDown(false) })},
	{"a power cut", true, onMachine("loses power", isUp, func(m *machine) { m.goDown(false) })},
	{"Ready flips", true, onMachine("flips its readiness", isUp, func(m *machine) { m.unready = !m.unready })},
	{"a heartbeat", false, onMachine("has a heartbeat due", isUp, func(m *machine) { m.beatAt = min(m.beatAt, m.w.clock) })},
	{"a drain is blocked", false, onMachine("has a pod that cannot be evicted", hasNode, func(m *machine) { m.drainBlocked = true })},
	{"a host is mended", false, onMachine("is mended", (*machine).faulty, (*machine).mend)},
}

var nodeDisasters = []disaster{
	{"a Node is deleted", true, onMachine("loses its Node", hasNode, (*machine).deleteNode)},
	{"a Node registers anew", true, onMachine("gets a new Node", isUp, (*machine).registerAnew)},
	{"a Node is relabelled", false, onMachine("is relabelled", hasNode, (*machine).relabel)},
	{"a Node is cordoned or uncordoned", false, onMachine("is cordoned or uncordoned by hand", mayToggleCordon, (*machine).toggleCordon)},
	{"a hold is set or lifted", false, onMachine("has its hold toggled", hasNode, (*machine).toggleHold)},
	{"a BootcNode is deleted", true, onMachine("loses its BootcNode", hasBootcNode, (*machine).deleteBootcNode)},
}

var poolDisasters = []disaster{
	{"a new image", false, onPool(func(w *world, pool string) { w.giveImage(pool, w.newImage(sound)) })},
	{"a bad image", true, onPool(func(w *world, pool string) {
		w.giveImage(pool, w.newImage(pick(w, neverBoots, neverReady, doesNotFinalize)))
	})},
	{"an earlier image", false, onPool(func(w *world, pool string) { w.giveImage(pool, pick(w, w.images...)) })},
	{"the image is removed", false, onSpec(func(_ *world, spec *v1alpha1.BootcNodePoolSpec) { spec.Image = nil })},
	{"the budget changes", false, onSpec(func(w *world, spec *v1alpha1.BootcNodePoolSpec) { spec.Rollout.MaxUnavailable = w.drawBudget() })},
	{"a pause begins or ends", false, onSpec(func(_ *world, spec *v1alpha1.BootcNodePoolSpec) { spec.Rollout.Paused = !spec.Rollout.Paused })},
	{"a freeze begins", false, onSpec(func(w *world, spec *v1alpha1.BootcNodePoolSpec) {
		spec.Rollout.Freezes = []v1alpha1.Freeze{{From: metav1.NewTime(w.second()), Until: metav1.NewTime(w.second().Add(time.Minute))}}
	})},
	{"onFailure changes", false, onSpec(func(w *world, spec *v1alpha1.BootcNodePoolSpec) {
		spec.Rollout.OnFailure = pick(w, v1alpha1.Halt, v1alpha1.RollBack)
	})},
	{"the canary changes", false, onSpec(func(w *world, spec *v1alpha1.BootcNodePoolSpec) { spec.Rollout.Canary = w.drawCanary() })},
	{"the windows change", false, onSpec(func(w *world, spec *v1alpha1.BootcNodePoolSpec) { spec.Rollout.Windows = w.drawWindows() })},
	{"the order of pools changes", false, onSpec(func(w *world, spec *v1alpha1.BootcNodePoolSpec) {
		spec.Rollout.After = pick(w, nil, []string{otherPool(spec.NodeSelector.MatchLabels[poolLabel])})
	})},
	{"the reference changes", false, onSpec(func(w *world, spec *v1alpha1.BootcNodePoolSpec) {
		spec.Image = w.drawImageSpec(w.images[len(w.images)-1])
	})},
	{"an approval", false, onPool((*world).approve)},
	{"the registry goes down or returns", false, func(w *world) bool {
		w.setRegistryDown(!w.registryDown)
		return true
	}},
	{"a retry", false, onPool((*world).retry)},
	{"a pool is deleted", false, onPool((*world).deletePool)},
	{"hooks begin or cease to fail", true, func(w *world) bool {
		w.hooksFail = !w.hooksFail
		w.logf("hooks fail: %t", w.hooksFail)
		return true
	}},
	{"the global pull secret changes", false, func(w *world) bool {
		w.logf("the global pull secret changes")
		w.rotateSecret()
		return true
	}},
}

func crashLeader(w *world) bool {
	l := pick(w, w.leaders...)
	w.logf("%s crashes", l.name)
	if l.die(); len(w.leaders) == 0 {
		w.startLeader()
	}
	return true
}

func addLeader(w *world) bool {
	if len(w.leaders) > 1 {
		old := w.leaders[0]
		w.logf("%s notices that it has lost the lease", old.name)
		old.die()
	}
	w.startLeader()
	return true
}

// freezeLeader is how two leaders come about: one stops for longer than its lease, and then goes on.
func freezeLeader(w *world) bool {
	w.stall(w.leaders[len(w.leaders)-1].actor)
	return addLeader(w)
}

func lagWatch(w *world) bool {
	l := pick(w, w.leaders...)
	return w.stall(pick(w, l.pools.watch, l.nodes.watch, l.bootcNodes.watch))
}

func (w *world) stall(a *actor) bool {
	duration := pick(w, time.Second, 5*time.Second, 30*time.Second, 2*time.Minute, rebootTimeout+time.Minute)
	w.logf("%s stalls for %s", a.name, duration)
	a.stalledUntil = w.clock + duration
	return true
}

func loseLedger(w *world) bool {
	w.storeLedger(pick(w, nil, &corev1.ConfigMap{}), nil)
	return true
}

func onMachine(what string, fits func(*machine) bool, strike func(*machine)) func(*world) bool {
	return func(w *world) bool {
		m := pick(w, w.machines...)
		if other := pick(w, w.machines...); other.truth.mark != nil {
			m = other // Most can go wrong with a node that has a slot.
		}
		if !fits(m) {
			return false
		}
		w.logf("%s %s", m.name, what)
		strike(m)
		return true
	}
}

func onPool(strike func(w *world, pool string)) func(*world) bool {
	return func(w *world) bool {
		names := w.pools.names()
		if len(names) > 0 {
			strike(w, pick(w, names...))
		}
		return len(names) > 0
	}
}

func onSpec(edit func(*world, *v1alpha1.BootcNodePoolSpec)) func(*world) bool {
	return onPool(func(w *world, name string) {
		w.editPool(name, func(pool *v1alpha1.BootcNodePool) {
			edit(w, &pool.Spec)
			w.logf("pool %s is edited: %s", name, describeSpec(&pool.Spec))
		})
	})
}

func isUp(m *machine) bool         { return m.power == running }
func hasNode(m *machine) bool      { return m.node != nil }
func hasDaemon(m *machine) bool    { return m.daemon != nil }
func hasBootcNode(m *machine) bool { return m.w.bootcNodes.get(m.name) != nil }

// mayToggleCordon leaves out a Node that Bootlace has cordoned, on which "kubectl cordon" writes nothing.
func mayToggleCordon(m *machine) bool {
	return m.node != nil && m.node.Spec.Unschedulable == m.truth.adminCordon
}

func (m *machine) toggleCordon() {
	m.truth.adminCordon = !m.truth.adminCordon
	m.truth.uncordonedByHand = m.truth.uncordonedByHand || !m.truth.adminCordon && m.truth.mark != nil
	m.editNode(func(node *corev1.Node) { node.Spec.Unschedulable = m.truth.adminCordon })
}

func (m *machine) toggleHold() {
	m.editNode(func(node *corev1.Node) {
		if held(node) {
			delete(node.Annotations, v1alpha1.HoldAnnotation)
		} else {
			metav1.SetMetaDataAnnotation(&node.ObjectMeta, v1alpha1.HoldAnnotation, "true")
		}
	})
}

func (m *machine) relabel() {
	m.editNode(func(node *corev1.Node) { node.Labels[poolLabel] = pick(m.w, poolNames[0], poolNames[1], "none") })
	m.w.logf("%s is now for pool %q", m.name, m.node.Labels[poolLabel])
}

func (m *machine) deleteNode() {
	m.hasWorkload = false
	m.w.nodes.remove(m.name)
}

func (m *machine) registerAnew() {
	if m.node != nil {
		m.deleteNode()
	}
	m.register(pick(m.w, poolNames...))
}

func (m *machine) deleteBootcNode() {
	m.truth.deserted = true
	m.w.bootcNodes.remove(m.name)
}

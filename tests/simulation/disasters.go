package simulation

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"bootlace/controller/api/v1alpha1"
	"bootlace/controller/rollout/ledger"
	"bootlace/tests/framework/fixtures/osimage"
)

var families = [][]disaster{processDisasters, hostDisasters, podDisasters, nodeDisasters, poolDisasters}

var processDisasters = []disaster{
	{"a leader crashes", false, always(crashLeader)},
	{"a second leader starts", false, always(addLeader)},
	{"a leader freezes", true, always(freezeLeader)},
	{"a leader's watch lags", true, always(func(w *world) { w.stall(pick(w, pick(w, w.leaders...).watches...)) })},
	{"anything stalls", true, always(func(w *world) { w.stall(pick(w, w.actors...)) })},
	{"the ledger is lost", false, always(loseLedger)},
	{"a daemon crashes", false, onMachine(hasDaemon, (*machine).killDaemon)},
}

var hostDisasters = []disaster{
	{"a host will not return", true, onHost(func(m *machine) { m.system.FailsToBoot = true })},
	{"a host will fall back", true, onHost(func(m *machine) { m.system.FallsBack = true })},
	{"a host ignores reboots", true, onHost(func(m *machine) { m.system.IgnoresReboot = true })},
	{"a host cannot unlock", true, onHost(func(m *machine) { m.system.ArmingFails = true })},
	{"downloads fail", false, onHost(func(m *machine) { m.downloadsFail = true })},
	{"a kubelet will crash", true, onHost(func(m *machine) { m.kubeletCrashes = true })},
	{"no new daemon can start", true, onHost(func(m *machine) { m.barsDaemon = true })},
	{"a stray reboot", true, onHost((*machine).strayReboot)},
	{"a power cut", true, onHost((*machine).cyclePower)},
	{"Ready flips", true, onHost(func(m *machine) { m.unready = !m.unready })},
	{"a heartbeat", false, onHost(func(m *machine) { m.heartbeatAt = min(m.heartbeatAt, clock()) })},
	{"a host is fixed", false, onMachine((*machine).faulty, (*machine).fix)},
}

var podDisasters = []disaster{
	{"pods will fail after a boot", true, onHost(func(m *machine) { m.podsFailAfter = len(m.boots) })},
	{"a static pod fails", true, onHost(func(m *machine) { m.staticPodFails = true })},
	{"pods' statuses stay stale", true, onHost(func(m *machine) { m.statusesStale = true })},
	{"an image that breaks pods", true, onPool(func(w *world, pool string) {
		w.giveImage(pool, w.newImage(pick(w, breaksDaemonSet, breaksStaticPods, breaksNetwork)))
	})},
	{"a DaemonSet fails everywhere", true, breakDaemonSet},
	{"a budget blocks a drain", false, onMachine(hasNode, func(m *machine) { m.setBudget(1) })},
	{"pods get stuck as they end", false, onMachine(hasNode, func(m *machine) { m.holdsPods = true })},
}

var nodeDisasters = []disaster{
	{"a Node is deleted", true, onMachine(hasNode, (*machine).deleteNode)},
	{"a Node registers anew", true, onMachine((*machine).running, (*machine).registerAnew)},
	{"a Node is relabelled", false, onMachine(hasNode, (*machine).relabel)},
	{"a Node is cordoned or uncordoned", false, onMachine(mayToggleCordon, (*machine).toggleCordon)},
	{"Bootlace's cordon is lifted", false, onMachine((*machine).hasSlot, (*machine).uncordon)},
	{"an autoscaler taints or untaints a Node", false, onMachine(isUp, (*machine).toggleClaim)},
	{"an autoscaler removes a machine", true, onMachine(hasNode, (*machine).scaleDown)},
	{"a machine vanishes", true, onMachine(hasNode, (*machine).vanish)},
	{"a machine dies, and is held", true, onMachine(hasNode, (*machine).die)},
	{"a machine is installed anew", true, onMachine(func(*machine) bool { return true }, (*machine).reinstall)},
	{"a hold is set or lifted", false, onMachine(hasNode, (*machine).toggleHold)},
	{"a reboot is asked for", false, onMachine(hasNode, (*machine).askForReboot)},
	{"all nodes are to reboot", false, always(func(w *world) {
		for _, m := range slices.DeleteFunc(slices.Clone(w.machines), func(m *machine) bool { return !hasNode(m) }) {
			m.askForReboot()
		}
	})},
	{"a request is withdrawn", false, onMachine(hasNode, func(m *machine) {
		m.editNode(func(node *corev1.Node) { delete(node.Annotations, v1alpha1.RebootAnnotation) })
	})},
	{"a BootcNode is deleted", true, onMachine(hasBootcNode, func(m *machine) { m.w.bootcNodes.remove(m.name) })},
}

var poolDisasters = []disaster{
	{"a new image", false, onPool(func(w *world, pool string) { w.giveImage(pool, w.newImage(sound)) })},
	{"a bad image", true, onPool(func(w *world, pool string) {
		w.giveImage(pool, w.newImage(pick(w, osimage.NeverBoots, neverReady, osimage.FallsBack)))
	})},
	{"an earlier image", false, onPool(func(w *world, pool string) { w.giveImage(pool, pick(w, w.images...)) })},
	{"the image is removed", false, onSpec(func(_ *world, spec *v1alpha1.BootcNodePoolSpec) { spec.Image = nil })},
	{"the budget changes", false, onSpec(func(w *world, spec *v1alpha1.BootcNodePoolSpec) { spec.Rollout.MaxUnavailable = w.drawBudget() })},
	{"a pause begins or ends", false, onSpec(func(_ *world, spec *v1alpha1.BootcNodePoolSpec) { spec.Rollout.Paused = !spec.Rollout.Paused })},
	{"a freeze begins", false, onSpec(func(_ *world, spec *v1alpha1.BootcNodePoolSpec) {
		spec.Rollout.Freezes = []v1alpha1.Freeze{{From: second(), Until: metav1.NewTime(second().Add(time.Minute))}}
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
	{"an image that is not signed", false, onPool(func(w *world, pool string) {
		unsigned := w.newImage(sound)
		unsigned.unsigned = true
		w.giveImage(pool, unsigned)
	})},
	{"signatures arrive", false, always((*world).signAll)},
	{"a rejection", false, onPool((*world).reject)},
	{"rejections are lifted", false, onSpec(liftRejections)},
	{"an emergency", false, onPool((*world).expedite)},
	{"an approval", false, onPool((*world).approve)},
	{"the registry goes down or returns", false, always(func(w *world) { w.setRegistryDown(!w.faults.RegistryDown) })},
	{"a refresh", false, onPool((*world).refresh)},
	{"a retry", false, onPool((*world).retry)},
	{"a pool is deleted", false, onPool((*world).deletePool)},
	{"hooks begin or cease to fail", true, always(func(w *world) {
		w.faults.HooksFail = !w.faults.HooksFail
		w.logf("hooks fail: %t", w.faults.HooksFail)
	})},
	{"the global pull secret changes", false, always((*world).rotateSecret)},
}

func crashLeader(w *world) {
	l := pick(w, w.leaders...)
	w.logf("%s crashes", l.name)
	if l.kill(); len(w.leaders) == 0 {
		w.startLeader()
	}
}

func addLeader(w *world) {
	if len(w.leaders) > 1 {
		old := w.leaders[0]
		w.logf("%s notices that it has lost the lease", old.name)
		old.kill()
	}
	w.startLeader()
}

// freezeLeader is how two leaders come about: one stops for longer than its lease, and then goes on.
func freezeLeader(w *world) {
	w.stall(w.leaders[len(w.leaders)-1].actor)
	addLeader(w)
}

func (w *world) stall(a *actor) {
	duration := pick(w, time.Second, 5*time.Second, 30*time.Second, 2*time.Minute, rebootTimeout+time.Minute)
	w.logf("%s stalls for %s", a.name, duration)
	a.stalledUntil = clock() + duration
	if end := time.Now().Add(duration); duration > 5*time.Second && end.After(w.faults.LastStall) {
		w.faults.LastStall = end
	}
}

func breakDaemonSet(w *world) bool {
	if w.daemonSet != nil {
		w.daemonSet.broken = true
	}
	return w.daemonSet != nil
}

func loseLedger(w *world) {
	if w.emptyLedger(); w.chance(2) {
		w.configMaps.remove(ledger.Name)
	}
}

func always(strike func(*world)) func(*world) bool {
	return func(w *world) bool {
		strike(w)
		return true
	}
}

func onMachine(fits func(*machine) bool, strike func(*machine)) func(*world) bool {
	return func(w *world) bool {
		m := pick(w, w.machines...)
		if other := pick(w, w.machines...); other.hasSlot() {
			m = other // Most can go wrong with a node that has a slot.
		}
		if !fits(m) {
			return false
		}
		w.logf("on %s", m.name)
		strike(m)
		return true
	}
}

func onHost(strike func(*machine)) func(*world) bool {
	return onMachine((*machine).running, func(m *machine) {
		m.noteAilments()
		strike(m)
		m.drawDelays()
	})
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
		w.editPool(name, func(pool *v1alpha1.BootcNodePool) { edit(w, &pool.Spec) })
	})
}

func hasNode(m *machine) bool      { return m.node() != nil }
func isUp(m *machine) bool         { return m.node() != nil && !m.off }
func hasDaemon(m *machine) bool    { return m.daemon != nil }
func hasBootcNode(m *machine) bool { return m.w.bootcNodes.get(m.name) != nil }

// mayToggleCordon leaves out a Node that Bootlace has cordoned, on which "kubectl cordon" writes nothing.
func mayToggleCordon(m *machine) bool {
	return m.node() != nil && m.node().Spec.Unschedulable == m.cordonedByHand
}

func (m *machine) toggleCordon() {
	m.cordonedByHand = !m.cordonedByHand
	m.editNode(func(node *corev1.Node) { node.Spec.Unschedulable = m.cordonedByHand })
}

func (m *machine) uncordon() {
	m.cordonedByHand = false
	m.editNode(func(node *corev1.Node) { node.Spec.Unschedulable = false })
}

func (m *machine) setBudget(minAvailable int) {
	m.database.minAvailable = minAvailable
	m.w.podsChanged()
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
}

func (m *machine) askForReboot() {
	m.editNode(func(node *corev1.Node) {
		metav1.SetMetaDataAnnotation(&node.ObjectMeta, v1alpha1.RebootAnnotation, m.w.unique("request")+pick(m.w, "", "", " now:"))
	})
}

package simulation

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"bootlace/tests/framework/invariants"
)

// relookTime is how long after a stuck pod's grace period the leaders look again, in place of their periodic looks.
const relookTime = 62 * time.Second

// pod is one replica of an app, through all the pods that replace each other.
type pod struct {
	w   *world
	app *app
	// home is the only machine that it may run on; nil for any.
	home *machine
	// on is nil while it waits for a node, and last is where it was.
	on, last *machine
	object   *corev1.Pod
	// podState is the truth, and shown what its status says.
	podState
	shown podState
	// startsAt is when its containers will have started, and endsAt when a pod that is deleted will have stopped.
	startsAt, endsAt instant
}

type podState struct {
	containers string
	works      bool
}

// start makes new containers.
func (p *pod) start() {
	p.podState = podState{containers: p.w.unique("c")}
	p.startsAt = clock() + pick(p.w, 0, 0, 5*time.Second, 40*time.Second)
}

func (p *pod) store(object *corev1.Pod) {
	p.object = object
	p.w.checker.Apply(invariants.Change{Seen: time.Now(), Object: object})
	p.w.podsChanged()
}

func (p *pod) remove() {
	w := p.w
	w.checker.Apply(invariants.Change{Seen: time.Now(), Object: p.object, Deleted: true})
	w.podsChanged()
	if p.on, p.object, p.podState = nil, nil, (podState{}); p.app.kind == "" {
		w.pods = slices.DeleteFunc(slices.Clone(w.pods), func(other *pod) bool { return other == p })
	}
}

func (p *pod) terminating() bool { return p.object.DeletionTimestamp != nil }

func (p *pod) show(state podState) {
	object, ready := *p.object, corev1.PodCondition{Type: corev1.PodReady, Status: corev1.ConditionFalse, LastTransitionTime: second()}
	if state.works {
		ready.Status = corev1.ConditionTrue
	}
	if p.app.bound() {
		p.w.logf("pod %s is Ready: %t", object.Name, state.works)
	}
	object.Status = corev1.PodStatus{
		Phase: corev1.PodRunning, Conditions: []corev1.PodCondition{ready}, ContainerStatuses: []corev1.ContainerStatus{{ContainerID: state.containers}},
	}
	p.shown = state
	p.store(&object)
}

// fails reports whether the pod's containers cannot work where they are.
func (p *pod) fails() bool {
	m := p.on
	inBadBoot := m.podsFailAfter > 0 && len(m.boots) > m.podsFailAfter
	switch {
	case p.app.static():
		return m.defect() == breaksStaticPods || inBadBoot || m.staticPodFails
	case p.app.bound():
		return m.defect() == breaksDaemonSet || m.defect() == breaksNetwork || inBadBoot || p.app.broken
	default:
		return m.defect() == breaksNetwork
	}
}

// due is when the kubelet next has something to do for the pod.
func (p *pod) due() instant {
	m, due := p.on, never
	switch {
	case p.terminating():
		if !m.holdsPods {
			return p.endsAt
		}
		if relook := instantOf(p.object.DeletionTimestamp.Add(relookTime)); m.relookedAt < relook {
			return relook
		}
		return never
	case p.works == p.fails():
		due = p.startsAt
	}
	if p.shown != p.podState && !m.statusesStale {
		due = min(due, m.reportsPodsFrom)
	}
	return due
}

func (p *pod) sync() {
	m, now := p.on, clock()
	if p.terminating() {
		if m.relookedAt = now; !m.holdsPods {
			p.remove()
		}
		p.w.podsChanged()
		return
	}
	works := now >= p.startsAt && !p.fails()
	if works && !p.works {
		p.w.checker.PodWorks(p.object)
	}
	if p.works = works; p.shown != p.podState && !m.statusesStale && now >= m.reportsPodsFrom {
		p.show(p.podState)
	}
}

// eachPod visits the pods that the API server has on the machine's Node.
func (m *machine) eachPod(visit func(*pod)) {
	for _, p := range m.w.pods {
		if p.on == m {
			visit(p)
		}
	}
}

func (m *machine) podsDue() instant {
	due := never
	if m.kubeletRuns {
		m.eachPod(func(p *pod) { due = min(due, p.due()) })
	}
	if due != never && !m.running() {
		return never
	}
	return due
}

func (m *machine) syncPods() {
	m.eachPod(func(p *pod) {
		if p.due() <= clock() {
			p.sync()
		}
	})
}

// restartPods follows a boot. Until the kubelet reports them, their statuses are those of the last one.
func (m *machine) restartPods() {
	m.reportsPodsFrom = clock() + pick(m.w, 0, 0, 10*time.Second, 50*time.Second)
	m.eachPod((*pod).start)
}

// terminate gives the pod a grace period.
func (p *pod) terminate() {
	object := *p.object
	p.endsAt = clock() + pick(p.w, 0, 0, 10*time.Second)
	object.DeletionTimestamp = new(metav1.NewTime(second().Add(30 * time.Second)))
	p.store(&object)
}

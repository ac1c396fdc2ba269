package plan

import (
	"cmp"
	"fmt"
	"hash/fnv"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"bootlace/controller/api/v1alpha1"
)

const (
	defaultPodsReady     = 30 * time.Second
	defaultHealthTimeout = 10 * time.Minute
	// replacementTime is how long a DaemonSet has to replace a pod, before that counts as no longer wanted.
	replacementTime = 15 * time.Second
	// siblingsAfter keeps pods that are merely starting from costing a list of their siblings.
	siblingsAfter = 30 * time.Second
)

// Health is how far a node has got through the health gate.
type Health struct {
	// Since is when it was first seen back in service.
	Since metav1.Time `json:"since"`
	// SteadySince is from when all its pods have been Ready, in the state that Fingerprint stands for.
	SteadySince metav1.Time `json:"steadySince,omitzero"`
	Fingerprint string      `json:"fingerprint,omitempty"`
	Passed      bool        `json:"passed,omitempty"`
}

// ailment is something that worked before a reboot, and does not now. The zero value is none.
type ailment struct {
	detail string
	// blameless means that the cause lies outside the host.
	blameless bool
}

// checkup compares a node's pods with its baseline.
type checkup struct {
	ailment
	ready []*Pod
	// absent means that some DaemonSet has no pod there.
	absent bool
}

func (p *pool) gatesPods() bool {
	return p.spec.Rollout.HealthGate.Mode != v1alpha1.HealthGateNodeReady
}

func (p *pool) podsReadyTime() time.Duration {
	if configured := p.spec.Rollout.HealthGate.ReadySeconds; configured != nil {
		return seconds(*configured)
	}
	return defaultPodsReady
}

func (n *node) healthDeadline() time.Time {
	return n.slot.Health.Since.Add(cmp.Or(seconds(n.pool.spec.Rollout.HealthGate.TimeoutSeconds), defaultHealthTimeout) + time.Second)
}

// podsNotBack is the health gate. It runs after the uncordon, since on a small
// cluster these pods need others that must be scheduled first.
func podsNotBack(n *node) (explanation, bool) {
	health := &n.slot.Health
	health.Since = cmp.Or(health.Since, n.pass.now)
	if n.pool.gatesPods() && n.watchRecovery() == nil {
		return n.unseen(), true
	}
	found := n.examine()
	if found.detail != "" {
		health.SteadySince, health.Fingerprint = metav1.Time{}, ""
		if n.pass.reached(n.healthDeadline()) {
			return trouble(found.detail), true
		}
		return explanation{detail: "in service, but " + found.detail, until: n.healthDeadline()}, true
	}
	var length time.Duration
	if len(found.ready) > 0 {
		length = n.pool.podsReadyTime()
	}
	if found.absent {
		length = max(length, replacementTime)
	}
	end, steady := n.steadyFor(length, found.ready)
	health.Passed = health.Passed || steady
	return explanation{detail: "in service, and its pods must stay Ready", until: end}, !health.Passed
}

// steadyFor reports whether the pods have been Ready for that long, and when they will have.
func (n *node) steadyFor(length time.Duration, pods []*Pod) (end time.Time, steady bool) {
	health := &n.slot.Health
	if current := fingerprint(pods); health.Fingerprint != current {
		health.SteadySince, health.Fingerprint = n.pass.now, current
	}
	end = lasted(health.SteadySince, length)
	return end, n.pass.reached(end)
}

// fingerprint changes if a pod restarts or loses Ready, even between two looks.
func fingerprint(pods []*Pod) string {
	hash := fnv.New32()
	for _, pod := range pods {
		_, _ = fmt.Fprintln(hash, pod.Containers, pod.ReadyChangedAt.Unix())
	}
	return fmt.Sprintf("%x", hash.Sum32())
}

// recoveryID is that of the task that follows a node from its uncordon to the end of its slot.
func (n *node) recoveryID() string {
	return fmt.Sprint(n.slot.ID, "/", n.host.Boot.ID, "/", n.host.Boot.SoftReboots)
}

func (n *node) watchRecovery() *PodReport {
	task, health := PodTask{ID: n.recoveryID(), Workloads: n.baseline().Workloads}, &n.slot.Health
	task.Siblings = !health.Passed && (n.pass.reached(health.Since.Add(siblingsAfter)) || n.pass.reached(n.healthDeadline()))
	return n.ask(task)
}

// examine returns the node's first ailment, or else the pods that must stay Ready.
func (n *node) examine() checkup {
	var found checkup
	if n.networkDown() {
		found.detail = "its Node has the condition NetworkUnavailable"
	}
	report := n.podReport(n.recoveryID())
	if report == nil || !n.pool.gatesPods() {
		return found
	}
	if !n.slot.Health.Passed {
		for _, before := range n.baseline().Pods {
			n.examinePod(&found, &before, report)
		}
	}
	if i := slices.IndexFunc(report.Unnetworked, func(pod Pod) bool { return pod.Node == n.Name }); i >= 0 {
		found.add(ailment{detail: report.Unnetworked[i].String() + " gets no network"})
	}
	return found
}

// add keeps the first ailment, unless only a later one can be the host's fault.
func (c *checkup) add(next ailment) {
	if c.detail == "" || c.blameless && !next.blameless {
		c.ailment = next
	}
}

func (n *node) examinePod(found *checkup, before *v1alpha1.BaselinePod, report *PodReport) {
	pod := successor(before, report.Pods)
	switch {
	case pod == nil && !isStatic(*before):
		found.absent = true
	case pod == nil:
		found.add(ailment{detail: "its static pod " + before.Namespace + "/" + before.Name + " is gone"})
	case pod.Ignored, pod.Revision != before.Revision:
	case n.troubleOf(pod) == "":
		found.ready = append(found.ready, pod)
	case !n.failsElsewhere(report.Siblings[pod.PodOwner]):
		found.add(ailment{pod.String() + " " + n.troubleOf(pod), pod.Blameless})
	}
}

// failsElsewhere reports whether most siblings fail on nodes that have not taken this node's image.
func (n *node) failsElsewhere(siblings []Pod) bool {
	failing, working := 0, 0
	for i := range siblings {
		switch other := n.pass.node(siblings[i].Node); {
		case other == nil || other.slot != nil || !other.ready() || other.runsImageOf(n):
		case siblings[i].Trouble == "":
			working++
		case other.host.Booted != nil || other.brokeSince(&siblings[i], n.slot.GrantedAt):
			failing++
		}
	}
	return failing > working
}

// brokeSince reports whether a pod has stopped working on a node that has stayed Ready. On one
// whose image is unknown, any other failure may be the doing of the very image that is on trial.
func (n *node) brokeSince(pod *Pod, since metav1.Time) bool {
	return pod.ReadyChangedAt.After(since.Time) && n.readyCondition().LastTransitionTime.Before(&since)
}

func (n *node) runsImageOf(other *node) bool {
	return other.host.Booted != nil && n.host.Booted.Is(other.host.Booted.ImageDigest, nameDigest(other.host.Booted))
}

// failedHealthGate returns what keeps a node that is on trial from passing, once its time is up.
func (n *node) failedHealthGate() ailment {
	if permit := n.permit(); permit == nil || !n.onTrial(permit) || !n.returned(permit) || n.slot.Removed ||
		n.slot.Health.Since.IsZero() || !n.pass.reached(n.healthDeadline()) {
		return ailment{}
	}
	health, report := &n.slot.Health, n.podReport(n.recoveryID())
	if n.pool.gatesPods() && (report == nil || report.Siblings == nil && !health.Passed) {
		return ailment{}
	}
	found := n.examine()
	if found.detail == "" && len(found.ready) > 0 && health.Fingerprint != "" && health.Fingerprint != fingerprint(found.ready) {
		latest := slices.MaxFunc(found.ready, func(a, b *Pod) int { return a.ReadyChangedAt.Compare(b.ReadyChangedAt) })
		return ailment{detail: latest.String() + " does not stay Ready"}
	}
	return found.ailment
}

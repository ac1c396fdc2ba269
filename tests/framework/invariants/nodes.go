package invariants

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"bootlace/controller/api/v1alpha1"
	"bootlace/controller/plan"
	"bootlace/tests/framework/fakebootc"
)

// node is all that has been seen under one node name.
type node struct {
	name string
	// object and bootc are nil while they do not exist.
	object *corev1.Node
	bootc  *v1alpha1.BootcNode
	// heartbeats holds the latest Ready heartbeat under each boot ID.
	heartbeats map[string]time.Time
	permits    []*permit
	boots      []fakebootc.Boot
	// strayDigest is that of the last image that the host entered with no permit in force.
	strayDigest string
	attempts    []*attempt
	// owed has the owners of the pods that have not worked since a reboot, and its permit.
	owed   map[string]*permit
	outage memberOutage
	// lostInSlot means that its last Node was deleted under a slot, with no notice.
	lostInSlot bool
	// failures are by the owner of the pod.
	failures      map[string]failure
	podsChangedAt time.Time

	// request is the last value of the annotation that asks for a reboot.
	request     string
	requestedAt time.Time
	preDrains   []preDrain

	mark *mark
	// recorded has the ID of every slot that a ledger has held, and ended those that were revoked or unmarked.
	recorded, ended map[string]bool
	// drained has the owners of the pods that have left it under its present mark.
	drained map[string]bool
	// foreign has the marks that are not Bootlace's, as slotMarksOn lists them.
	foreign []string
	// outOfReach means that Bootlace lost the node, or gave up on it, and could not clean the host.
	outOfReach bool
}

// mark is a slot annotation. It is parsed here, since package marks is under test.
type mark struct {
	ID          string                `json:"id"`
	Pool        string                `json:"pool"`
	Digest      string                `json:"digest"`
	Action      v1alpha1.PermitAction `json:"action"`
	Outdated    bool                  `json:"outdated"`
	Repair      bool                  `json:"repair"`
	WasCordoned bool                  `json:"wasCordoned"`
	GrantedAt   time.Time             `json:"grantedAt"`
	CordonedAt  time.Time             `json:"cordonedAt"`
	// late means that a deposed leader made it after the slot had ended.
	late bool
	// uncordonedByHand means that someone lifted the cordon under it.
	uncordonedByHand bool
}

type (
	// nodeWritten is a change that Bootlace made to a Node.
	nodeWritten struct {
		*node
		before *corev1.Node
	}
	// marked is a Node's getting the mark of a slot. In a repair, it had that of another.
	marked struct {
		nodeWritten
		renewed bool
	}
)

func (n *node) subject() string { return n.name }

func (c *Checker) node(name string) *node {
	return record(&c.nodes, name, func() *node {
		return &node{
			name: name, heartbeats: map[string]time.Time{}, owed: map[string]*permit{}, failures: map[string]failure{},
			drained: map[string]bool{}, recorded: map[string]bool{}, ended: map[string]bool{},
		}
	})
}

func (c *Checker) applyNode(object *corev1.Node) {
	n := c.node(object.Name)
	before := n.object
	if c.change.Deleted {
		c.setMark(n, nil)
		n.lostInSlot = c.slotOf(n.name) != nil && !beingRemoved(object)
		n.object, n.foreign, n.outOfReach = nil, nil, true
		if len(n.attempts) > 0 {
			n.attempts[len(n.attempts)-1].vanished = true
		}
		return
	}
	n.object = object
	n.noteRequest(c.change.Seen)
	if condition := readyCondition(object); condition.Status == corev1.ConditionTrue {
		n.heartbeats[object.Status.NodeInfo.BootID] = condition.LastHeartbeatTime.Time
	}
	if before == nil {
		if before = (&corev1.Node{}); object.Annotations[v1alpha1.SlotAnnotation] == "" {
			n.foreign = slotMarksOn(object)
			return
		}
	}
	written, earlier := nodeWritten{n, before}, n.mark
	switch {
	case object.Annotations[v1alpha1.SlotAnnotation] != before.Annotations[v1alpha1.SlotAnnotation]:
		if c.setMark(n, markOf(object)); n.mark != nil && (earlier == nil || earlier.ID != n.mark.ID) {
			c.emit(marked{written, earlier != nil})
		}
	case c.change.Write == nil && managed(object) == managed(before) && soaks(object) == soaks(before):
		n.noteForeignMarks(before)
		return
	}
	c.emit(written)
	n.outOfReach = n.outOfReach || c.change.Write != nil && c.change.Write.Step == plan.StepGiveUp
}

func markOf(object *corev1.Node) *mark {
	text, found := object.Annotations[v1alpha1.SlotAnnotation]
	if !found {
		return nil
	}
	parsed := &mark{}
	_ = json.Unmarshal([]byte(text), parsed) // An unreadable mark still takes a share of the budget.
	return parsed
}

func (c *Checker) setMark(n *node, next *mark) {
	earlier, write := n.mark, c.change.Write
	switch n.mark = next; {
	case earlier != nil && next != nil:
		next.late, next.uncordonedByHand = earlier.late, earlier.uncordonedByHand
	case earlier != nil:
		n.ended[earlier.ID] = true
		clear(n.drained)
	case next != nil && c.allowed.Races && write != nil && write.HadRival && (c.slotOf(n.name) == nil || n.ended[next.ID]):
		next.late = true
		c.LateMarks++
	}
	c.endPermits(n)
}

// noteForeignMarks follows a change by someone else.
func (n *node) noteForeignMarks(before *corev1.Node) {
	had, has := slotMarksOn(before), slotMarksOn(n.object)
	if n.mark != nil && before.Spec.Unschedulable && !n.object.Spec.Unschedulable {
		n.mark.uncordonedByHand = true
	}
	n.foreign = slices.DeleteFunc(n.foreign, func(m string) bool { return !slices.Contains(has, m) })
	for _, m := range has {
		// Where the writer is unknown, a cordon under a reboot's mark may be Bootlace restoring its own.
		if !slices.Contains(had, m) && (m != cordoned || !n.inSlot(forReboot) || n.mark.WasCordoned) {
			n.foreign = append(n.foreign, m)
		}
	}
}

func (c *Checker) onlyOwnMarksChange(e nodeWritten) string {
	has := slotMarksOn(e.object)
	if slices.ContainsFunc(e.foreign, func(m string) bool { return !slices.Contains(has, m) }) || !marksAreDue(e.node, has) {
		return fmt.Sprintf("the Node has %q, and others had given it %q", has, e.foreign)
	}
	return ""
}

// marksAreDue allows any under a slot, and a soaking canary those that keep autoscalers away.
func marksAreDue(n *node, has []string) bool {
	return n.mark != nil || !slices.ContainsFunc(has, func(m string) bool {
		outOfService := m == cordoned || strings.HasPrefix(m, corev1.LabelNodeExcludeBalancers)
		return !slices.Contains(n.foreign, m) && (outOfService || !soaks(n.object))
	})
}

func (c *Checker) givingUpIsLastResort(e nodeWritten) string {
	switch write := c.change.Write; {
	case write == nil || write.Step != plan.StepGiveUp:
	case !c.truth.Faults().Harmed && !c.truth.Host(e.name).Faulty:
		return "nothing kept its daemon from cleaning up"
	case e.released() && c.change.Seen.Sub(e.bootc.Spec.ReleaseRequestedAt.Time) < write.Known.ReleaseTimeout:
		return "its daemon still had time to clean up"
	}
	return ""
}

// cordonIsForAnotherImage allows for a node that is cordoned again, since it has failed on the image of its permit.
func (c *Checker) cordonIsForAnotherImage(e marked) string {
	again := slices.ContainsFunc(e.permits, func(p *permit) bool { return p.ImageDigest == e.mark.Digest && p.Boot != identity(e.boot()) })
	// A node that has failed stays out, even if a new machine has its place and has yet to report.
	unreported := e.mark.Repair && e.bootc != nil && e.bootc.Status.Boot != identity(e.boot())
	if !e.renewed && !again && !unreported && !e.mark.late && !e.before.Spec.Unschedulable && runs(e.boot(), e.mark.Digest) && !e.strayed() && c.truth.Host(e.name).Running {
		return "it is cordoned for " + e.mark.Digest
	}
	return ""
}

const cordoned = "cordoned"

// signals are the marks that go with a cordon, for other controllers to read.
var signals = []string{corev1.LabelNodeExcludeBalancers, "cluster-autoscaler.kubernetes.io/scale-down-disabled", "karpenter.sh/do-not-disrupt"}

// marksOn lists the Node's cordon, and as key=value its signals and Bootlace's own keys.
func marksOn(object *corev1.Node) (marks []string) {
	for _, metadata := range []map[string]string{object.Labels, object.Annotations} {
		for key, value := range metadata {
			if strings.HasPrefix(key, "bootc.dev/") && !steering.MatchString(key) || slices.Contains(signals, key) {
				marks = append(marks, key+"="+value)
			}
		}
	}
	if slices.Sort(marks); object.Spec.Unschedulable {
		marks = append(marks, cordoned)
	}
	return marks
}

// slotMarksOn leaves out the label that a Node has for as long as it is in a pool.
func slotMarksOn(object *corev1.Node) []string {
	return slices.DeleteFunc(marksOn(object), func(m string) bool { return strings.HasPrefix(m, v1alpha1.ManagedLabel+"=") })
}

// Marks lists, in words, what Bootlace may have left on the Nodes. Nothing tells
// whose a bare cordon is, so it is listed unless the node is among cordonedByOthers.
func Marks(nodes []corev1.Node, cordonedByOthers ...string) (marks []string) {
	for _, node := range nodes {
		theirs := slices.Contains(cordonedByOthers, node.Name)
		for _, m := range marksOn(&node) {
			if key, _, _ := strings.Cut(m, "="); key != cordoned || !theirs {
				marks = append(marks, node.Name+": "+key)
			}
		}
		if theirs && !node.Spec.Unschedulable {
			marks = append(marks, node.Name+": someone else's cordon was lifted")
		}
	}
	return marks
}

func (n *node) inSlot(kind purpose) bool {
	return n.mark != nil && (n.mark.Action == v1alpha1.ActionRestartKubelet) == (kind == forRestart)
}

func (n *node) released() bool { return n.bootc != nil && n.bootc.Spec.ReleaseRequestedAt != nil }

func managed(object *corev1.Node) bool { return object.Labels[v1alpha1.ManagedLabel] != "" }

func soaks(object *corev1.Node) bool {
	_, found := object.Annotations[v1alpha1.CanaryAnnotation]
	return found
}

func held(object *corev1.Node) bool {
	hold, found := object.Annotations[v1alpha1.HoldAnnotation]
	return found && hold != "false"
}

func isReady(object *corev1.Node) bool { return readyCondition(object).Status == corev1.ConditionTrue }

func readyCondition(object *corev1.Node) corev1.NodeCondition {
	for _, condition := range object.Status.Conditions {
		if condition.Type == corev1.NodeReady {
			return condition
		}
	}
	return corev1.NodeCondition{}
}

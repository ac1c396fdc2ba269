package integration

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"sync"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"bootlace/controller/api/v1alpha1"
	"bootlace/tests/framework/fakebootc"
	"bootlace/tests/framework/fakenode"
	"bootlace/tests/framework/fixtures"
	"bootlace/tests/framework/invariants"
	"bootlace/tests/framework/sandbox"
)

const authFile = "/run/ostree/auth.json"

// node is a test's handle on a Node, its BootcNode and its host.
type node struct {
	*sandbox.Node
	s *scene
}

// addHost adds a node that the scene's pools select.
func (s *scene) addHost(host fakenode.Config, staticPods ...corev1.Pod) *node {
	s.t.Helper()
	name := fmt.Sprintf("%s-node%d", s.name, len(s.nodes)+1)
	added, err := s.AddNode(s.ctx, sandbox.NodeConfig{Name: name, Labels: s.labels(), Host: host, StaticPods: staticPods})
	require.NoError(s.t, err)
	n := &node{Node: added, s: s}
	s.nodes = append(s.nodes, n)
	return n
}

// addNode adds a sound node that runs oldVersion.
func (s *scene) addNode() *node {
	s.t.Helper()
	return s.addHost(fakenode.Config{})
}

func (s *scene) addNodes(count int) []*node {
	s.t.Helper()
	nodes := make([]*node, count)
	for i := range nodes {
		nodes[i] = s.addNode()
	}
	return nodes
}

func (s *scene) labels() map[string]string { return map[string]string{sceneLabel: s.name} }

// nodesWhere returns the scene's nodes for which a method such as (*node).cordoned is true.
func (s *scene) nodesWhere(holds func(*node) bool) []*node {
	return slices.DeleteFunc(slices.Clone(s.nodes), func(n *node) bool { return !holds(n) })
}

// cordoned returns the scene's cordoned nodes, as of one moment.
func (s *scene) cordoned() []*node {
	s.t.Helper()
	objects := s.nodeObjects()
	return s.nodesWhere(func(n *node) bool {
		return slices.ContainsFunc(objects, func(object corev1.Node) bool { return object.Name == n.Name && object.Spec.Unschedulable })
	})
}

// awaitCordoned waits until exactly so many nodes are cordoned, and returns them.
func (s *scene) awaitCordoned(count int) []*node {
	s.t.Helper()
	var nodes []*node
	s.eventually(fmt.Sprintf("%d nodes are cordoned", count), func() bool {
		nodes = s.cordoned()
		return len(nodes) == count
	})
	return nodes
}

func (s *scene) nodeObjects() []corev1.Node {
	s.t.Helper()
	var nodes corev1.NodeList
	require.NoError(s.t, s.Client.List(s.ctx, &nodes))
	return slices.DeleteFunc(nodes.Items, func(object corev1.Node) bool { return !s.owns(object.Name) })
}

// reboots counts those of all the scene's hosts.
func (s *scene) reboots() int {
	total := 0
	for _, n := range s.nodes {
		total += n.reboots()
	}
	return total
}

// undisturbed reports whether no node is cordoned, and none has rebooted.
func (s *scene) undisturbed() bool { return len(s.cordoned()) == 0 && s.reboots() == 0 }

// holdShutdowns keeps each host that begins to reboot from going down, until release is called.
func (s *scene) holdShutdowns() (release func()) {
	var releases []func()
	for _, n := range s.nodes {
		releases = append(releases, n.Host.HoldShutdown())
	}
	return sync.OnceFunc(func() {
		for _, release := range releases {
			release()
		}
	})
}

// requireOneRebootEach checks on the hosts themselves that all took the version in one reboot, and serve again.
func (s *scene) requireOneRebootEach(version string) {
	s.t.Helper()
	for _, n := range s.nodes {
		require.Equal(s.t, []string{oldVersion, version}, n.versions(), "the boots of %s", n.Name)
	}
	require.Empty(s.t, s.cordoned())
}

func (n *node) String() string { return n.Name }

func (n *node) object() *corev1.Node {
	n.s.t.Helper()
	object := read[corev1.Node](n.s, "", n.Name)
	require.NotNil(n.s.t, object, "Node %s is gone", n.Name)
	return object
}

// bootcNode returns nil if there is none.
func (n *node) bootcNode() *v1alpha1.BootcNode {
	n.s.t.Helper()
	return read[v1alpha1.BootcNode](n.s, "", n.Name)
}

func (n *node) edit(edit func(*corev1.Node)) {
	n.s.t.Helper()
	update(n.s, "", n.Name, edit)
}

func (n *node) setHold(value string) {
	n.s.t.Helper()
	n.edit(func(object *corev1.Node) {
		metav1.SetMetaDataAnnotation(&object.ObjectMeta, v1alpha1.HoldAnnotation, value)
	})
}

func (n *node) cordoned() bool { return n.object().Spec.Unschedulable }

func (n *node) setFaults(faults fakebootc.Faults) {
	n.s.t.Helper()
	require.NoError(n.s.t, n.Host.SetFaults(faults))
}

// setReady changes what the kubelet says, and waits until the Node shows it.
func (n *node) setReady(ready bool) {
	n.s.t.Helper()
	n.SetReady(ready)
	n.s.eventually(fmt.Sprintf("%s has Ready=%t", n.Name, ready), func() bool { return fixtures.IsReady(n.object()) == ready })
}

// strayReboot is a reboot that someone else asks for. It returns once the host has booted.
func (n *node) strayReboot() {
	n.s.t.Helper()
	before := n.reboots()
	n.s.rules.StrayReboots[n.Name]++
	require.NoError(n.s.t, n.Host.StrayReboot())
	n.s.eventually(n.Name+" has rebooted", func() bool { return n.reboots() > before })
}

// powerCycle is what an administrator does to a host that hangs.
func (n *node) powerCycle() {
	n.s.rules.StrayReboots[n.Name]++
	n.Host.PowerOff()
	n.Host.PowerOn()
}

func (n *node) boots() []fakebootc.Boot {
	n.s.t.Helper()
	boots, err := n.Host.Journal()
	require.NoError(n.s.t, err)
	return boots
}

func (n *node) reboots() int { return len(n.boots()) - 1 }

// versions returns the OS version of each of the host's boots.
func (n *node) versions() []string {
	var versions []string
	for _, boot := range n.boots() {
		versions = append(versions, boot.Version)
	}
	return versions
}

// staged returns what is staged on the host itself, or nil.
func (n *node) staged() *fakebootc.Deployment {
	n.s.t.Helper()
	state, err := n.Host.State()
	require.NoError(n.s.t, err)
	return state.Staged
}

// credentials returns the auth.json that Bootlace writes, or "" if the host has none.
func (n *node) credentials() string {
	n.s.t.Helper()
	content, err := n.Host.ReadFile(authFile)
	if !errors.Is(err, fs.ErrNotExist) {
		require.NoError(n.s.t, err)
	}
	return string(content)
}

// condition returns the daemon's answer to the current spec, which is empty until it has given one.
func (n *node) condition(kind string) metav1.Condition {
	n.s.t.Helper()
	if object := n.bootcNode(); object != nil && object.Status.ObservedGeneration == object.Generation {
		if condition := meta.FindStatusCondition(object.Status.Conditions, kind); condition != nil {
			return *condition
		}
	}
	return metav1.Condition{}
}

func (n *node) activity() string { return n.condition(v1alpha1.ConditionIdle).Reason }

func (n *node) awaitActivity(reason string) {
	n.s.t.Helper()
	n.s.eventually(n.Name+" reports "+reason, func() bool { return n.activity() == reason })
}

// awaitDegraded waits for a reason, and returns its message.
func (n *node) awaitDegraded(reason string) string {
	n.s.t.Helper()
	var condition metav1.Condition
	n.s.eventually(n.Name+" reports "+reason, func() bool {
		condition = n.condition(v1alpha1.ConditionDegraded)
		return condition.Reason == reason
	})
	return condition.Message
}

func (n *node) pods() []corev1.Pod {
	n.s.t.Helper()
	var pods corev1.PodList
	require.NoError(n.s.t, n.s.Client.List(n.s.ctx, &pods, client.MatchingFields{"spec.nodeName": n.Name}))
	return pods.Items
}

// marks lists all that Bootlace has on the Node, for it, and on its host.
func (n *node) marks() []string {
	n.s.t.Helper()
	marks := n.Host.Leftovers()
	if n.bootcNode() != nil {
		marks = append(marks, "its BootcNode")
	}
	return append(marks, invariants.Marks([]corev1.Node{*n.object()})...)
}

// requireNoMarks waits for the node to have left, and then for no more: all must be undone by then.
func (n *node) requireNoMarks() {
	n.s.t.Helper()
	n.s.eventually(n.Name+" has no BootcNode", func() bool { return n.bootcNode() == nil })
	require.Empty(n.s.t, n.marks(), "left on %s", n.Name)
}

// awaitDownload waits until a download is running on the host.
func (n *node) awaitDownload() {
	n.s.t.Helper()
	n.s.eventually(n.Name+" downloads", func() bool {
		return slices.ContainsFunc(n.Host.RunningUnits(), func(unit string) bool { return strings.Contains(unit, "download") })
	})
}

// awaitShutdown waits until the host has begun a shutdown that holdShutdowns keeps from ending.
func (n *node) awaitShutdown() {
	n.s.t.Helper()
	n.s.eventually(n.Name+" is shutting down", func() bool {
		boot, err := n.Host.Boot(n.s.ctx)
		return err == nil && boot.Stopping
	})
}

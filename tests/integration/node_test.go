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
	"bootlace/tests/framework/fixtures/osimage"
	"bootlace/tests/framework/invariants"
	"bootlace/tests/framework/sandbox"
)

const authFile = "/run/ostree/auth.json"

// node is a test's handle on a Node, its BootcNode and its host.
type node struct {
	*sandbox.Node
	f *fixture
}

// addHost adds a node that the fixture's pools select.
func (f *fixture) addHost(host fakenode.Config, staticPods ...corev1.Pod) *node {
	f.t.Helper()
	name := fmt.Sprintf("%s-node%d", f.name, len(f.nodes)+1)
	n := &node{Node: f.install(sandbox.NodeConfig{Name: name, Labels: f.labels(), Host: host, StaticPods: staticPods}), f: f}
	f.nodes = append(f.nodes, n)
	return n
}

func (f *fixture) install(config sandbox.NodeConfig) *sandbox.Node {
	f.t.Helper()
	added, err := f.AddNode(f.ctx, config)
	require.NoError(f.t, err)
	return added
}

// runningImage is a host that was installed from an image in the registry.
func runningImage(image osimage.Pushed, version string) fakenode.Config {
	return fakenode.Config{Setup: fakebootc.Setup{Initial: fakebootc.Deployment{Image: image.Reference, Digest: image.Digest, Version: version}}}
}

// addNode adds a sound node that runs oldVersion.
func (f *fixture) addNode() *node {
	f.t.Helper()
	return f.addHost(fakenode.Config{})
}

func (f *fixture) addNodes(count int) []*node {
	f.t.Helper()
	nodes := make([]*node, count)
	for i := range nodes {
		nodes[i] = f.addNode()
	}
	return nodes
}

func (f *fixture) labels() map[string]string { return map[string]string{fixtureLabel: f.name} }

// nodesWhere returns the fixture's nodes for which a method such as (*node).cordoned is true.
func (f *fixture) nodesWhere(holds func(*node) bool) []*node {
	return slices.DeleteFunc(slices.Clone(f.nodes), func(n *node) bool { return !holds(n) })
}

// cordoned returns the fixture's cordoned nodes, as of one moment.
func (f *fixture) cordoned() []*node {
	f.t.Helper()
	objects := f.nodeObjects()
	return f.nodesWhere(func(n *node) bool {
		return slices.ContainsFunc(objects, func(object corev1.Node) bool { return object.Name == n.Name && object.Spec.Unschedulable })
	})
}

// awaitCordoned waits until exactly so many nodes are cordoned, and returns them.
func (f *fixture) awaitCordoned(count int) []*node {
	f.t.Helper()
	var nodes []*node
	f.eventually(fmt.Sprintf("%d nodes are cordoned", count), func() bool {
		nodes = f.cordoned()
		return len(nodes) == count
	})
	return nodes
}

func (f *fixture) nodeObjects() []corev1.Node {
	f.t.Helper()
	var nodes corev1.NodeList
	require.NoError(f.t, f.Client.List(f.ctx, &nodes))
	return slices.DeleteFunc(nodes.Items, func(object corev1.Node) bool { return !f.owns(object.Name) })
}

// reboots counts those of all the fixture's hosts.
func (f *fixture) reboots() int {
	total := 0
	for _, n := range f.nodes {
		total += n.reboots()
	}
	return total
}

// undisturbed reports whether no node is cordoned, and none has rebooted.
func (f *fixture) undisturbed() bool { return len(f.cordoned()) == 0 && f.reboots() == 0 }

// holdShutdowns keeps each host that begins to reboot from going down, until release is called.
func (f *fixture) holdShutdowns() (release func()) {
	var releases []func()
	for _, n := range f.nodes {
		releases = append(releases, n.Host.HoldShutdown())
	}
	return sync.OnceFunc(func() {
		for _, release := range releases {
			release()
		}
	})
}

// requireOneRebootEach checks on the hosts themselves that all took the version in one reboot, and serve again.
func (f *fixture) requireOneRebootEach(version string) {
	f.t.Helper()
	for _, n := range f.nodes {
		require.Equal(f.t, []string{oldVersion, version}, n.versions(), "the boots of %s", n.Name)
	}
	require.Empty(f.t, f.cordoned())
}

func (n *node) String() string { return n.Name }

func (n *node) object() *corev1.Node {
	n.f.t.Helper()
	object := read[corev1.Node](n.f, "", n.Name)
	require.NotNil(n.f.t, object, "Node %s is gone", n.Name)
	return object
}

// bootcNode returns nil if there is none.
func (n *node) bootcNode() *v1alpha1.BootcNode {
	n.f.t.Helper()
	return read[v1alpha1.BootcNode](n.f, "", n.Name)
}

func (n *node) edit(edit func(*corev1.Node)) {
	n.f.t.Helper()
	update(n.f, "", n.Name, edit)
}

func (n *node) setHold(value string) {
	n.f.t.Helper()
	n.edit(func(object *corev1.Node) {
		metav1.SetMetaDataAnnotation(&object.ObjectMeta, v1alpha1.HoldAnnotation, value)
	})
}

func (n *node) setCordon(cordoned bool) {
	n.f.t.Helper()
	n.edit(func(object *corev1.Node) { object.Spec.Unschedulable = cordoned })
}

// hostname is a label that this node alone has.
func (n *node) hostname() map[string]string { return map[string]string{corev1.LabelHostname: n.Name} }

func (n *node) cordoned() bool { return n.object().Spec.Unschedulable }

func (n *node) setFaults(faults fakebootc.Faults) {
	n.f.t.Helper()
	require.NoError(n.f.t, n.Host.SetFaults(faults))
}

// setReady changes what the kubelet says, and waits until the Node shows it.
func (n *node) setReady(ready bool) {
	n.f.t.Helper()
	n.SetReady(ready)
	n.f.eventually(fmt.Sprintf("%s has Ready=%t", n.Name, ready), func() bool { return fixtures.IsReady(n.object()) == ready })
}

// strayReboot is a reboot that someone else asks for. It returns once the host has booted.
func (n *node) strayReboot() {
	n.f.t.Helper()
	before := n.reboots()
	n.f.rules.StrayReboots[n.Name]++
	require.NoError(n.f.t, n.Host.StrayReboot())
	n.f.eventually(n.Name+" has rebooted", func() bool { return n.reboots() > before })
}

// powerCycle is what an administrator does to a host that hangs.
func (n *node) powerCycle() {
	n.f.rules.StrayReboots[n.Name]++
	n.Host.PowerOff()
	n.Host.PowerOn()
}

func (n *node) boots() []fakebootc.Boot {
	n.f.t.Helper()
	boots, err := n.Host.Journal()
	require.NoError(n.f.t, err)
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
	n.f.t.Helper()
	state, err := n.Host.State()
	require.NoError(n.f.t, err)
	return state.Staged
}

// credentials returns the auth.json that Bootlace writes, or "" if the host has none.
func (n *node) credentials() string {
	n.f.t.Helper()
	content, err := n.Host.ReadFile(authFile)
	if !errors.Is(err, fs.ErrNotExist) {
		require.NoError(n.f.t, err)
	}
	return string(content)
}

// condition returns the daemon's answer to the current spec, which is empty until it has given one.
func (n *node) condition(kind string) metav1.Condition {
	n.f.t.Helper()
	if object := n.bootcNode(); object != nil && object.Status.ObservedGeneration == object.Generation {
		if condition := meta.FindStatusCondition(object.Status.Conditions, kind); condition != nil {
			return *condition
		}
	}
	return metav1.Condition{}
}

func (n *node) activity() string { return n.condition(v1alpha1.ConditionIdle).Reason }

func (n *node) awaitActivity(reason string) {
	n.f.t.Helper()
	n.f.eventually(n.Name+" reports "+reason, func() bool { return n.activity() == reason })
}

// awaitDegraded waits for a reason, and returns its message.
func (n *node) awaitDegraded(reason string) string {
	n.f.t.Helper()
	var condition metav1.Condition
	n.f.eventually(n.Name+" reports "+reason, func() bool {
		condition = n.condition(v1alpha1.ConditionDegraded)
		return condition.Reason == reason
	})
	return condition.Message
}

func (n *node) pods() []corev1.Pod {
	n.f.t.Helper()
	var pods corev1.PodList
	require.NoError(n.f.t, n.f.Client.List(n.f.ctx, &pods, client.MatchingFields{"spec.nodeName": n.Name}))
	return pods.Items
}

// leftovers lists all that Bootlace has on the Node, for it, and on its host.
func (n *node) leftovers() []string {
	n.f.t.Helper()
	leftovers := n.Host.Leftovers()
	if n.bootcNode() != nil {
		leftovers = append(leftovers, "its BootcNode")
	}
	return append(leftovers, invariants.Marks([]corev1.Node{*n.object()})...)
}

// requireNoMarks waits for the node to have left, and then for no more: all must be undone by then.
func (n *node) requireNoMarks() {
	n.f.t.Helper()
	n.f.eventually(n.Name+" has no BootcNode", func() bool { return n.bootcNode() == nil })
	require.Empty(n.f.t, n.leftovers(), "left on %s", n.Name)
}

// awaitDownload waits until a download is running on the host.
func (n *node) awaitDownload() {
	n.f.t.Helper()
	n.f.eventually(n.Name+" downloads", func() bool {
		return slices.ContainsFunc(n.Host.RunningUnits(), func(unit string) bool { return strings.Contains(unit, "download") })
	})
}

// awaitShutdown waits until the host has begun a shutdown that holdShutdowns keeps from ending.
func (n *node) awaitShutdown() {
	n.f.t.Helper()
	n.f.eventually(n.Name+" is shutting down", func() bool {
		boot, err := n.Host.Boot(n.f.ctx)
		return err == nil && boot.Stopping
	})
}

func (n *node) hasDesiredImage() bool { return n.bootcNode().Spec.DesiredImage != "" }

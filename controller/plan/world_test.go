package plan_test

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"

	"bootlace/controller/api/v1alpha1"
	"bootlace/controller/dryrun"
	"bootlace/controller/plan"
)

const repository = "registry.example/os"

var (
	oldDigest  = digest("a")
	newDigest  = digest("b")
	nextDigest = digest("c")
)

func digest(letter string) string { return "sha256:" + strings.Repeat(letter, 64) }

// world is a cluster in memory, with a clock that moves only when told to. The
// test acts as the daemons, the kubelets and the drainer.
type world struct {
	t             require.TestingT
	now           time.Time
	version       int
	pools         []*plan.Pool
	nodes         map[string]*plan.Node
	ledger        plan.Ledger
	global        plan.GlobalSecret
	leader        string
	clusterBudget *intstr.IntOrString
	maxRoutine    int
	last          plan.Plan
	// pods and budgets are what pod tasks find, unless a test has given the drain's report.
	pods    []corev1.Pod
	budgets []policyv1.PodDisruptionBudget
	drains  map[string]*plan.PodReport
	// evicted is every pod that was evicted or deleted so far.
	evicted    []string
	shortfalls []plan.Shortfall
	// steps is every change so far, as "node Step".
	steps []string
}

// newWorld has one pool whose target is newDigest, and the nodes n1, n2, ... on
// oldDigest. They have joined and reported.
func newWorld(t require.TestingT, nodes int, edit func(*v1alpha1.BootcNodePoolSpec)) *world {
	w := &world{t: t, now: time.Date(2027, time.March, 1, 12, 0, 0, 0, time.UTC), nodes: map[string]*plan.Node{}, drains: map[string]*plan.PodReport{}}
	pool := w.addPool("workers")
	if edit != nil {
		edit(&pool.Object.Spec)
	}
	for i := range nodes {
		w.addNode(fmt.Sprintf("n%d", i+1))
	}
	w.settle()
	for name := range w.nodes {
		w.report(name, v1alpha1.ReasonIdle, func(status *v1alpha1.BootcNodeStatus) {
			status.Boot, status.Booted = v1alpha1.Boot{ID: "boot-0"}, deployment(oldDigest)
		})
	}
	w.steps = nil
	return w
}

func deployment(digest string) *v1alpha1.Deployment {
	return &v1alpha1.Deployment{Image: repository + "@" + digest, ImageDigest: digest}
}

func (w *world) addPool(name string) *plan.Pool {
	pool := &plan.Pool{
		Object: &v1alpha1.BootcNodePool{
			ObjectMeta: metav1.ObjectMeta{
				Name: name, CreationTimestamp: metav1.NewTime(w.now),
				Annotations: map[string]string{}, Finalizers: []string{v1alpha1.PoolFinalizer},
			},
			Spec: v1alpha1.BootcNodePoolSpec{Image: &v1alpha1.ImageSpec{Ref: repository + ":stable"}},
		},
		Target: plan.Target{Repository: repository, Digest: newDigest},
	}
	w.pools = append(w.pools, pool)
	return pool
}

func (w *world) pool() *plan.Pool { return w.pools[0] }

func (w *world) addNode(name string) {
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, UID: types.UID(w.nextVersion())}}
	node.Status.NodeInfo = corev1.NodeSystemInfo{BootID: "boot-0", MachineID: "machine-" + name, Architecture: "amd64"}
	if w.nodes[name] == nil {
		w.nodes[name] = &plan.Node{Name: name, DaemonRunning: true}
	}
	w.nodes[name].Object = node
	w.setReady(name, true)
}

func (w *world) nextVersion() string {
	w.version++
	return strconv.Itoa(w.version)
}

func (w *world) snapshot() plan.Snapshot {
	snapshot := plan.Snapshot{Now: w.now, Nonce: "slot-" + w.nextVersion(), Ledger: w.ledger, GlobalSecret: w.global, ReleaseTimeout: time.Minute}
	snapshot.HookNamespaces, snapshot.LeaderNode, snapshot.MaxUnavailable = []string{"storage"}, w.leader, w.clusterBudget
	snapshot.MaxRoutine = w.maxRoutine
	for _, pool := range w.pools {
		snapshot.Pools = append(snapshot.Pools, *pool)
	}
	for _, name := range slices.Sorted(maps.Keys(w.nodes)) {
		snapshot.Nodes = append(snapshot.Nodes, *w.nodes[name])
	}
	return snapshot
}

// apply carries out a plan, and reports whether it changed the ledger or a node.
func (w *world) apply(next plan.Plan) bool {
	cluster := w.snapshot()
	done, err := dryrun.Execute(&cluster, &next)
	if err != nil {
		return false // An assumption no longer holds.
	}
	changed := done.Writes() || !cluster.Ledger.Equal(w.ledger)
	changed = dryrun.RunPodTasks(&cluster, next.PodTasks, w.runPodTask) || changed
	w.last, w.ledger = next, cluster.Ledger
	w.shortfalls = append(w.shortfalls, next.Shortfalls...)
	for i, pool := range cluster.Pools {
		*w.pools[i] = pool
	}
	for _, node := range cluster.Nodes {
		*w.nodes[node.Name] = node
	}
	for _, change := range done.Nodes {
		w.steps = append(w.steps, change.Before.Name+" "+string(change.Step))
	}
	for _, change := range done.BootcNodes {
		w.steps = append(w.steps, change.Node+" "+string(change.Step))
	}
	return changed
}

// settle plans until nothing more changes.
func (w *world) settle() {
	for passes := 0; w.apply(plan.Next(w.snapshot())); passes++ {
		require.Less(w.t, passes, 30, "the planner never comes to rest: %v", w.steps)
	}
}

// takeSteps settles, and returns the changes since it was last called.
func (w *world) takeSteps() []string {
	w.settle()
	steps := w.steps
	w.steps = nil
	return steps
}

func (w *world) elapse(duration time.Duration) {
	w.settle()
	w.now = w.now.Add(duration)
	w.settle()
}

func (w *world) state(name string) plan.NodeState {
	w.settle()
	for _, pool := range w.last.Pools {
		for _, node := range pool.Nodes {
			if node.Name == name {
				return node
			}
		}
	}
	return plan.NodeState{}
}

func (w *world) cordoned() []string {
	w.settle()
	var names []string
	for name, node := range w.nodes {
		if node.Object != nil && node.Object.Spec.Unschedulable {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// slots names the nodes that have one in the ledger.
func (w *world) slots() (names []string) {
	for _, slot := range w.ledger.Slots {
		names = append(names, slot.Node)
	}
	return names
}

func (w *world) editNode(name string, edit func(*corev1.Node)) {
	node := w.nodes[name].Object.DeepCopy()
	edit(node)
	node.ResourceVersion = w.nextVersion()
	w.nodes[name].Object = node
}

func (w *world) setReady(name string, ready bool) {
	status := corev1.ConditionUnknown
	if ready {
		status = corev1.ConditionTrue
	}
	w.editNode(name, func(node *corev1.Node) {
		if len(node.Status.Conditions) == 0 || node.Status.Conditions[0].Status != status {
			node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: status, LastTransitionTime: metav1.NewTime(w.now)}}
		}
		node.Status.Conditions[0].LastHeartbeatTime = metav1.NewTime(w.now)
	})
}

func (w *world) setCordon(name string, cordoned bool) {
	w.editNode(name, func(node *corev1.Node) { node.Spec.Unschedulable = cordoned })
}

func (w *world) taint(name, key string) {
	w.editNode(name, func(node *corev1.Node) {
		node.Spec.Taints = append(node.Spec.Taints, corev1.Taint{Key: key, Effect: corev1.TaintEffectNoSchedule})
	})
}

func (w *world) hold(name string) {
	w.editNode(name, func(node *corev1.Node) {
		metav1.SetMetaDataAnnotation(&node.ObjectMeta, v1alpha1.HoldAnnotation, "bad disk")
	})
}

// report is the daemon's answer to the spec as it is now.
func (w *world) report(name, activity string, edit func(*v1alpha1.BootcNodeStatus)) {
	node := w.nodes[name].Bootc.DeepCopy()
	node.Status.ObservedGeneration = node.Generation
	meta.SetStatusCondition(&node.Status.Conditions, metav1.Condition{Type: v1alpha1.ConditionIdle, Reason: activity})
	if edit != nil {
		edit(&node.Status)
	}
	w.nodes[name].Bootc = node
}

// runDaemon has a faultless daemon work until it reports that activity.
func (w *world) runDaemon(name, until string) {
	node := w.nodes[name].Bootc.DeepCopy()
	for changed := dryrun.Report(node, w.now); meta.FindStatusCondition(node.Status.Conditions, v1alpha1.ConditionIdle).Reason != until; changed = dryrun.Report(node, w.now) {
		require.True(w.t, changed, "%s never reported %s: %+v", name, until, node.Spec)
	}
	w.nodes[name].Bootc = node
}

// finishDownloads settles, and has those nodes stage what they were asked for.
func (w *world) finishDownloads(names ...string) {
	for _, name := range names {
		w.settle()
		w.runDaemon(name, v1alpha1.ReasonStaged)
	}
	w.settle()
}

// reportDrain answers the drain that the planner asks for on that node.
func (w *world) reportDrain(name string, report plan.DrainReport) {
	w.settle()
	asked := slices.IndexFunc(w.last.PodTasks, func(task plan.PodTask) bool { return task.Node == name && task.Drain != nil && !task.Drain.Preview })
	require.GreaterOrEqual(w.t, asked, 0, "%s is not being drained", name)
	w.drains[name] = &plan.PodReport{ID: w.last.PodTasks[asked].ID, Drain: report}
}

// permit takes a node that is draining to where its daemon has begun to reboot.
func (w *world) permit(name string) {
	w.reportDrain(name, plan.DrainReport{})
	w.settle()
	w.runDaemon(name, v1alpha1.ReasonRebooting)
}

// hostBoots is the daemon's first report from a new boot.
func (w *world) hostBoots(name, digest string) {
	w.report(name, v1alpha1.ReasonIdle, func(status *v1alpha1.BootcNodeStatus) {
		status.Boot = v1alpha1.Boot{ID: "boot-" + w.nextVersion()}
		if !status.Booted.Is(digest) {
			status.Rollback = status.Booted
		}
		status.Booted, status.Staged = deployment(digest), nil
	})
}

func (w *world) kubeletReports(name string) {
	w.editNode(name, func(node *corev1.Node) { node.Status.NodeInfo.BootID = w.nodes[name].Bootc.Status.Boot.ID })
	w.setReady(name, true)
}

func (w *world) comeBack(name, digest string) {
	w.hostBoots(name, digest)
	w.kubeletReports(name)
}

// rebooting returns a world of staged nodes in which n1 has just begun to reboot.
func rebooting(t require.TestingT, nodes int) *world {
	w := draining(t, nodes)
	w.permit("n1")
	w.takeSteps()
	return w
}

// draining returns a world of staged nodes in which n1 is cordoned.
func draining(t require.TestingT, nodes int) *world {
	w := newWorld(t, nodes, nil)
	w.finishDownloads(slices.Sorted(maps.Keys(w.nodes))...)
	w.takeSteps()
	return w
}

//go:build e2e && linux

package bench

import (
	"encoding/json"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"bootlace/controller/api/v1alpha1"
	"bootlace/daemon/decide"
	"bootlace/tests/framework/invariants"
	"bootlace/tests/framework/lab"
	"bootlace/tests/framework/lab/labtest"
)

// outage is one node's time out of service. All its times are from the machine's one clock.
type outage struct {
	node string
	// hasController is whether the controller went down with the node.
	hasController bool

	cordoned, firstEviction, podsGone, permitted, rebootAsked time.Time
	booted, ready, daemonStarted, uncordoned                  time.Time
}

// phase is a part of an outage.
type phase struct {
	name     string
	ours     bool
	from, to time.Time
}

// phases has no gap and no overlap.
func (o outage) phases() []phase {
	back := later(o.ready, o.daemonStarted)
	return []phase{
		{"cordon to first eviction", true, o.cordoned, o.firstEviction},
		{"pods terminating", false, o.firstEviction, o.podsGone},
		{"last pod gone to permit", true, o.podsGone, o.permitted},
		{"permit to reboot request", true, o.permitted, o.rebootAsked},
		{"shutdown", false, o.rebootAsked, o.booted},
		{"boot, kubelet and container start", false, o.booted, back},
		{"Ready and daemon started to uncordon", true, back, o.uncordoned},
	}
}

// evidence is what the lab has recorded of a rollout in which each node rebooted once.
type evidence struct {
	t       *testing.T
	c       *labtest.Cluster
	writes  []lab.Write
	history invariants.History
}

func gatherEvidence(t *testing.T, c *labtest.Cluster, watcher *invariants.Watcher, since time.Time) evidence {
	t.Helper()
	history, err := watcher.History(t.Context())
	require.NoError(t, err)
	writes, err := c.Writes()
	require.NoError(t, err)
	writes = slices.DeleteFunc(writes, func(w lab.Write) bool { return w.Time.Before(since) || w.Response.Code >= http.StatusMultipleChoices })
	slices.SortFunc(writes, func(a, b lab.Write) int { return a.Time.Compare(b.Time) })
	return evidence{t: t, c: c, writes: writes, history: history}
}

func (e evidence) outageOf(node *lab.Node) outage {
	boots := e.history.Hosts[node.Name].Boots
	require.GreaterOrEqual(e.t, len(boots), 2, "%s has not rebooted", node.Name)
	boot := boots[len(boots)-1]

	o := outage{node: node.Name, booted: boot.Began}
	o.hasController = slices.ContainsFunc(e.c.Pods(e.t, v1alpha1.ComponentController), func(pod corev1.Pod) bool { return pod.Spec.NodeName == node.Name })
	e.readSteps(&o)
	e.readDrain(&o)
	o.rebootAsked = e.rebootAsked(node)
	o.ready = e.readyIn(node, boot.ID)
	o.daemonStarted = e.daemonStarted(node)
	for _, p := range o.phases() {
		require.False(e.t, p.from.IsZero() || p.to.Before(p.from), "%s: %q could not be measured: %+v", node.Name, p.name, o)
	}
	require.False(e.t, o.ready.IsZero(), "%s was not seen Ready in its new boot", node.Name)
	return o
}

// readSteps finds when the API server received the cordon, the permit and the uncordon.
func (e evidence) readSteps(o *outage) {
	for _, write := range e.writes {
		var body struct {
			Spec struct {
				Unschedulable json.RawMessage  `json:"unschedulable"`
				Permit        *v1alpha1.Permit `json:"permit"`
			} `json:"spec"`
		}
		if write.Object.Name != o.node || write.Object.Subresource != "" || json.Unmarshal(write.Body, &body) != nil {
			continue
		}
		switch cordon := string(body.Spec.Unschedulable); {
		case cordon == "true" && o.cordoned.IsZero():
			o.cordoned = write.Time
		case cordon == "null" || cordon == "false":
			o.uncordoned = write.Time
		case body.Spec.Permit != nil && o.permitted.IsZero():
			o.permitted = write.Time
		}
	}
}

// readDrain takes each pod for gone when it has ended, or else when it is deleted: a drain waits no longer.
func (e evidence) readDrain(o *outage) {
	evicted := map[string]bool{}
	for _, write := range e.writes {
		pod := write.Object.Namespace + "/" + write.Object.Name
		switch {
		case write.Object.Resource != "pods" || write.Time.Before(o.cordoned) || write.Time.After(o.permitted):
		case write.Object.Subresource == "eviction":
			if o.firstEviction.IsZero() {
				o.firstEviction = write.Time
			}
			evicted[pod] = true
		case evicted[pod] && endsPod(write):
			delete(evicted, pod)
			o.podsGone = write.Time
		}
	}
	require.Empty(e.t, evicted, "%s: these pods were not seen to end", o.node)
}

func endsPod(write lab.Write) bool {
	var pod corev1.Pod
	_ = json.Unmarshal(write.Body, &pod) // What is no pod has no phase.
	return write.Verb == "delete" || pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

// rebootAsked finds the line that the daemon logs just before it calls systemd.
func (e evidence) rebootAsked(node *lab.Node) time.Time {
	logs, err := e.c.PodLogs(lab.Namespace)
	require.NoError(e.t, err)
	for _, log := range logs {
		for line := range strings.Lines(log.Text) {
			if log.Node == node.Name && strings.HasSuffix(line, " step="+string(decide.Reboot)+"\n") {
				stamp, _, _ := strings.Cut(line, " ")
				at, err := time.Parse(time.RFC3339Nano, stamp)
				require.NoError(e.t, err)
				return at
			}
		}
	}
	return time.Time{}
}

// readyIn finds when a watch first showed the Node as Ready with that boot ID.
func (e evidence) readyIn(node *lab.Node, bootID string) time.Time {
	isReady := func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
	}
	for _, change := range e.history.Changes {
		object, ok := change.Object.(*corev1.Node)
		if ok && object.Name == node.Name && object.Status.NodeInfo.BootID == bootID && slices.ContainsFunc(object.Status.Conditions, isReady) {
			return change.Seen
		}
	}
	return time.Time{}
}

// daemonStarted finds when systemd made the scope of the daemon's container. That
// is before the program runs, so all of its start counts as ours.
func (e evidence) daemonStarted(node *lab.Node) time.Time {
	scope := findDaemon(e.t, node).scope(e.t)
	journal, err := node.Journal(e.t.Context(), "--quiet", "--output=short-unix", "UNIT="+scope)
	require.NoError(e.t, err)
	stamp, _, _ := strings.Cut(journal, " ")
	seconds, err := strconv.ParseFloat(stamp, 64)
	require.NoError(e.t, err, "the journal of %s says nothing of %s", node.Name, scope)
	return time.UnixMicro(int64(seconds * 1e6))
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

package integration

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"bootlace/controller/api/v1alpha1"
	"bootlace/tests/framework/fixtures"
	"bootlace/tests/framework/invariants"
)

// finish makes the checks that hold for every test, explains a failure, and clears the fixture away.
func (f *fixture) finish() {
	defer f.clear()
	assert.Empty(f.t, invariants.Check(f.history(), f.rules), "broken promises")
	for _, n := range f.nodes {
		assert.Empty(f.t, n.Daemon.Refusals(), "the chart's RBAC lacks what the daemon asked for")
	}
	account := f.account()
	for _, password := range f.passwords {
		assert.False(f.t, strings.Contains(account, password) || strings.Contains(account, login(password)), "a credential is in a status, an event or a log")
	}
	if f.t.Failed() {
		f.t.Log(account)
	}
}

// history returns all that has happened to the fixture's nodes and workloads.
func (f *fixture) history() invariants.History {
	f.t.Helper()
	// The hosts come first, so that the API's history has the permit of every reboot.
	hosts := map[string]invariants.HostRecord{}
	for _, n := range f.nodes {
		readAt := time.Now()
		hosts[n.Name] = invariants.HostRecord{Boots: n.boots(), ReadAt: readAt}
	}
	history, err := f.watcher.History(f.ctx)
	require.NoError(f.t, err)
	history.Hosts = hosts
	history.Changes = slices.DeleteFunc(history.Changes, func(change invariants.Change) bool {
		if pod, isPod := change.Object.(*corev1.Pod); isPod {
			return !f.owns(pod.Spec.NodeName)
		}
		return !f.owns(change.Object.GetName())
	})
	return history
}

// account tells all that Bootlace has said about the fixture.
func (f *fixture) account() string {
	var text strings.Builder
	section := func(title, body string) { fmt.Fprintf(&text, "\n=== %s\n%s", title, body) }
	for _, p := range f.pools {
		if object := read[v1alpha1.BootcNodePool](f, "", p.name); object != nil {
			section("pool "+p.name, describe(object))
		}
	}
	for _, n := range f.nodes {
		if object := read[corev1.Node](f, "", n.Name); object != nil {
			section("Node "+n.Name, fmt.Sprintf("ready: %t, cordoned: %t, %v\n", fixtures.IsReady(object), object.Spec.Unschedulable, object.Annotations))
		}
		if object := n.bootcNode(); object != nil {
			section("BootcNode "+n.Name, describe(object))
		}
		section("daemon on "+n.Name, n.Daemon.Log.String())
	}
	section("events", "")
	for _, event := range f.events() {
		fmt.Fprintf(&text, "%s %s %s: %s\n", event.Type, event.Reason, event.InvolvedObject.Name, event.Message)
	}
	section("controller", f.ownLines(f.Controller().Log.String()[f.logStart:]))
	return text.String()
}

func describe(object client.Object) string {
	object.SetManagedFields(nil)
	text, err := yaml.Marshal(object)
	if err != nil {
		return err.Error()
	}
	return string(text)
}

// ownLines leaves out the lines that are about other fixtures alone.
func (f *fixture) ownLines(log string) string {
	var own strings.Builder
	for line := range strings.Lines(log) {
		if strings.Contains(line, f.name) || !fixtureName.MatchString(line) {
			own.WriteString(line)
		}
	}
	return own.String()
}

func (f *fixture) clear() {
	for _, n := range f.nodes {
		assert.NoError(f.t, f.RemoveNode(f.ctx, n.Node))
	}
	for _, object := range slices.Backward(f.objects) {
		assert.NoError(f.t, client.IgnoreNotFound(f.Client.Delete(f.ctx, object, client.GracePeriodSeconds(0), inBackground)))
	}
	for _, p := range f.pools {
		p.awaitGone()
	}
}

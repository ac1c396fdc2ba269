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

// finish makes the checks that hold for every test, explains a failure, and clears the scene away.
func (s *scene) finish() {
	defer s.clear()
	assert.Empty(s.t, invariants.Check(s.history(), s.rules), "broken promises")
	for _, n := range s.nodes {
		assert.Empty(s.t, n.Daemon.Refusals(), "the chart's RBAC lacks what the daemon asked for")
	}
	account := s.account()
	for _, password := range s.passwords {
		assert.False(s.t, strings.Contains(account, password) || strings.Contains(account, login(password)), "a credential is in a status, an event or a log")
	}
	if s.t.Failed() {
		s.t.Log(account)
	}
}

// history returns all that has happened to the scene's nodes and workloads.
func (s *scene) history() invariants.History {
	s.t.Helper()
	// The hosts come first, so that the API's history has the permit of every reboot.
	hosts := map[string]invariants.HostRecord{}
	for _, n := range s.nodes {
		readAt := time.Now()
		hosts[n.Name] = invariants.HostRecord{Boots: n.boots(), ReadAt: readAt}
	}
	history, err := s.watcher.History(s.ctx)
	require.NoError(s.t, err)
	history.Hosts = hosts
	history.Changes = slices.DeleteFunc(history.Changes, func(change invariants.Change) bool {
		if pod, isPod := change.Object.(*corev1.Pod); isPod {
			return !s.owns(pod.Spec.NodeName)
		}
		return !s.owns(change.Object.GetName())
	})
	return history
}

// account tells all that Bootlace has said about the scene.
func (s *scene) account() string {
	var text strings.Builder
	section := func(title, body string) { fmt.Fprintf(&text, "\n=== %s\n%s", title, body) }
	for _, p := range s.pools {
		if object := read[v1alpha1.BootcNodePool](s, "", p.name); object != nil {
			section("pool "+p.name, describe(object))
		}
	}
	for _, n := range s.nodes {
		if object := read[corev1.Node](s, "", n.Name); object != nil {
			section("Node "+n.Name, fmt.Sprintf("ready: %t, cordoned: %t, %v\n", fixtures.IsReady(object), object.Spec.Unschedulable, object.Annotations))
		}
		if object := n.bootcNode(); object != nil {
			section("BootcNode "+n.Name, describe(object))
		}
		section("daemon on "+n.Name, n.Daemon.Log.String())
	}
	section("events", "")
	for _, event := range s.events() {
		fmt.Fprintf(&text, "%s %s %s: %s\n", event.Type, event.Reason, event.InvolvedObject.Name, event.Message)
	}
	section("controller", s.ownLines(s.Controller().Log.String()[s.logStart:]))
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

// ownLines leaves out the lines that are about other scenes alone.
func (s *scene) ownLines(log string) string {
	var own strings.Builder
	for line := range strings.Lines(log) {
		if strings.Contains(line, s.name) || !sceneName.MatchString(line) {
			own.WriteString(line)
		}
	}
	return own.String()
}

func (s *scene) clear() {
	for _, n := range s.nodes {
		assert.NoError(s.t, s.RemoveNode(s.ctx, n.Node))
	}
	for _, object := range slices.Backward(s.objects) {
		assert.NoError(s.t, client.IgnoreNotFound(s.Client.Delete(s.ctx, object, client.GracePeriodSeconds(0), inBackground)))
	}
	for _, p := range s.pools {
		p.awaitGone()
	}
}

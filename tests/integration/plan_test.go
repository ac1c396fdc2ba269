package integration

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"bootlace/controller/api/v1alpha1"
)

var plannedTurn = regexp.MustCompile(`(?m)^ +\d+ +(\S+) \(zone-`)

func (f *fixture) saveFile(text string) string {
	f.t.Helper()
	path := filepath.Join(f.t.TempDir(), "pool.yaml")
	require.NoError(f.t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

// applyPool makes the pool of that name from a file.
func (f *fixture) applyPool(name, file string) *pool {
	f.t.Helper()
	output, err := f.kubectl("apply", "-f", file)
	require.NoError(f.t, err, output)
	p := &pool{name: name, f: f}
	f.pools, f.objects = append(f.pools, p), append(f.objects, p.object())
	return p
}

func TestTheRolloutGoesInTheOrderThatPlanPrinted(t *testing.T) {
	f := newFixture(t)
	nodes := f.addNodes(4)
	for i, zone := range []string{"zone-c", "zone-a", "zone-b", "zone-a"} {
		nodes[i].edit(func(object *corev1.Node) { object.Labels[corev1.LabelTopologyZone] = zone })
	}
	image := f.push("2.0")
	pod := f.runUnownedPod(nodes[2])
	workers := &pool{name: f.name + "-workers", f: f}
	manifest := fmt.Sprintf(`apiVersion: node.bootc.dev/v1alpha1
kind: BootcNodePool
metadata: {name: %s}
spec:
  nodeSelector: {matchLabels: {%s: %s}}
  image: {ref: "%s:stable"}
  pullSecretRef: {namespace: %s, name: %s}
  rollout: {topologyKey: %s}
`, workers.name, fixtureLabel, f.name, f.repository.Name, f.secret.Namespace, f.secret.Name, corev1.LabelTopologyZone)
	file := f.saveFile(manifest)

	printed := f.mustRunPlugin("plan", "-f", file)
	assert.Contains(t, printed, "its digest is unknown")
	assert.Contains(t, unwrapped(printed), "Stuck "+nodes[2].Name+": its drain could not end: pod default/"+pod.Name)
	require.False(t, workers.exists())
	require.Nil(t, f.pod(pod).DeletionTimestamp)

	f.remove(pod)
	f.eventually("the pod is gone", func() bool { return f.pod(pod) == nil })
	printed = f.mustRunPlugin("plan", "-f", file)
	var planned []string
	for _, turn := range plannedTurn.FindAllStringSubmatch(printed, -1) {
		planned = append(planned, turn[1])
	}
	require.Len(t, planned, len(nodes), printed)
	require.False(t, slices.IsSorted(planned))

	f.applyPool(workers.name, file).awaitDeployed(image)
	f.requireOneRebootEach("2.0")
	var rebooted []string
	for _, n := range slices.SortedFunc(slices.Values(nodes), func(a, b *node) int { return a.boots()[0].Ended.Compare(b.boots()[0].Ended) }) {
		rebooted = append(rebooted, n.Name)
	}
	assert.Equal(t, planned, rebooted)

	// As with kubectl apply, a pause that is not from the file stays.
	workers.set(paused)
	generation := workers.object().Generation
	var again struct {
		Pools []struct {
			Image   struct{ Digest string }
			Current []string
			Paused  bool
		}
	}
	require.NoError(t, json.Unmarshal([]byte(f.mustRunPlugin("plan", "-f", file, "-o", "json")), &again))
	require.Len(t, again.Pools, 1)
	assert.Equal(t, image.Digest, again.Pools[0].Image.Digest)
	assert.ElementsMatch(t, planned, again.Pools[0].Current)
	assert.True(t, again.Pools[0].Paused)

	for rollout, complaint := range map[string]string{
		"maxUnavailable: 0":    "spec.rollout.maxUnavailable",
		"maxUnavaliable: 2":    "spec.rollout.maxUnavaliable: this release of Bootlace has no such field",
		"after: [no-such-one]": "there is no pool no-such-one",
	} {
		stdout, stderr, exit := f.plugin("plan", "-f", f.saveFile(strings.Replace(manifest, "rollout: {", "rollout: {"+rollout+", ", 1)))
		assert.Equal(t, 1, exit)
		assert.Contains(t, stdout+stderr, complaint)
	}
	assert.Equal(t, generation, workers.object().Generation)
	workers.awaitState(v1alpha1.ReasonAllUpdated)
}

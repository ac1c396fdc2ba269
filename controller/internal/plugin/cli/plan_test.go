package cli

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"bootlace/controller/internal/plugin/forecast"
	"bootlace/controller/internal/plugin/inspect"
	"bootlace/controller/internal/plugin/view"
)

func samplePools(t *testing.T) string {
	t.Helper()
	text, err := os.ReadFile("testdata/pools.yaml")
	require.NoError(t, err)
	return string(text)
}

func TestPoolsAreReadAsPeopleSaveThem(t *testing.T) {
	const pool = `{"apiVersion": "node.bootc.dev/v1alpha1", "kind": "BootcNodePool", "metadata": {"name": "workers"}, "spec": {
	"nodeSelector": {"matchLabels": {"role": "worker"}}, "image": {"ref": "registry.example\/os:stable"},
	"rollout": {"maxUnavailable": 2, "paused": true, "windows": [{"start": "22:00", "end": "04:00"}]}}}`
	const other = `{"apiVersion": "v1", "kind": "Namespace"}`
	sample := samplePools(t)
	windows := strings.ReplaceAll(sample, "\n", "\r\n")
	powerShell, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(windows)
	require.NoError(t, err)
	for name, text := range map[string]string{
		"plain":           sample,
		"Notepad":         "\ufeff" + windows,
		"classic Mac OS":  strings.ReplaceAll(sample, "\n", "\r"),
		"PowerShell":      powerShell,
		"empty documents": "---\n# Source: none\n---\n" + sample + "--- # end\n",
		"joined files":    "\ufeff" + other + "\n---\n\ufeff" + sample,
		"from kubectl":    strings.Replace(sample, "name: workers", "name: workers\n  resourceVersion: \"7\"", 1) + "status: {nodeCount: 3}\n",
		"JSON":            pool,
		"JSON after ---":  "---\n" + strings.ReplaceAll(pool, `\/`, "/"),
		"from Python":     strings.NewReplacer(": 2,", ": 2.0,", `\/`, "/").Replace(pool),
		"from jq":         other + "\n" + pool,
		"a List":          `{"apiVersion": "v1", "kind": "List", "items": [` + other + "," + pool + "]}",
	} {
		pools, err := readManifests(strings.NewReader(text), name)
		require.NoError(t, err, name)
		got, err := json.Marshal(pools)
		require.NoError(t, err)
		assert.JSONEq(t, "["+pool+"]", string(got), name)
	}
}

func TestAMistakeInAFileIsNamed(t *testing.T) {
	for _, test := range [][3]string{
		{"maxUnavailable", "maxUnavaliable", `pools.yaml: pool workers: spec.rollout.maxUnavaliable: this release of Bootlace has no such field`},
		{"paused", "Paused", `spec.rollout.Paused: this release of Bootlace has no such field`},
		{"paused: true", "paused: true\n    paused: false", `line 20: mapping key "paused" already defined at line 19`},
		{"paused: true", `paused: "true"`, "spec.rollout.paused"},
		{"kind: BootcNodePool", "kind: BootcNodepool", `unknown kind "BootcNodepool"`},
		{"kind: BootcNodePool", "Kind: BootcNodePool", "needs apiVersion and kind"},
		{"node.bootc.dev/", "bootc.dev/", "is node.bootc.dev/v1alpha1, not"},
		{"name: workers", "labels: {}", "no metadata.name"},
		{"---\n", "", "already defined"},
		{"  name: ops", "\tname: ops", "indented with plain spaces"},
		{"kind: Namespace", "kind:\u00a0Namespace", "plain spaces"},
		{"# The", "```yaml\n# The", "Kubernetes objects alone"},
		{"ops", "o\x00p\x00s\x00", "UTF-8"},
	} {
		_, err := readManifests(strings.NewReader(strings.Replace(samplePools(t), test[0], test[1], 1)), "pools.yaml")
		assert.ErrorContains(t, err, test[2])
	}
}

func TestADocumentWithoutAKindIsNotQuoted(t *testing.T) {
	const secret = `{"apiVersion": "v1", "Kind": "Secret", "stringData": {"password": "hunter2"}}`
	for _, text := range []string{secret, `{"apiVersion": "v1", "kind": "List", "items": [` + secret + "]}"} {
		_, err := readManifests(strings.NewReader(text), "secret.json")
		require.ErrorContains(t, err, "kind")
		assert.NotContains(t, err.Error(), "hunter2")
	}
}

func TestPlanText(t *testing.T) {
	berlin, err := time.LoadLocation("Europe/Berlin")
	require.NoError(t, err)
	large := forecast.Pool{Name: "edge", New: true, Image: &forecast.Image{Ref: "registry.example/edge:stable", NeedsApproval: true}, Paused: true}
	for i := range 5000 {
		name := fmt.Sprintf("edge-%04d", i)
		large.Nodes, large.Joining = append(large.Nodes, name), append(large.Joining, name)
		large.Reboots = append(large.Reboots, forecast.Reboot{Node: name, Assumed: true})
		if i < 24 {
			large.Reboots[i].Round = i/12 + 1
		}
	}
	output := planOutput{
		Pools: []forecast.Pool{{
			Name: "workers", Image: &forecast.Image{Ref: imageOf("b"), Digest: digestOf("b"), Pinned: true},
			Nodes: make([]string, 7), Leaving: []string{"worker-9"}, Current: []string{"worker-5"}, Held: []string{"worker-6"},
			Conflicts: []forecast.Conflict{{Node: "gpu-1", Owner: "gpu"}},
			Stuck:     []forecast.Stuck{{Node: "worker-7", Why: "bootc failed\n\x1b[2J  Reboots   none"}},
			Reboots: []forecast.Reboot{
				{Node: "worker-2", Round: 1, Domain: "zone-a", Canary: true},
				{Node: "worker-4", Round: 2, Domain: "zone-a"},
				{Node: "worker-1", Round: 3, Domain: "zone-b"},
				{Node: "worker-3", Round: 3, Domain: "zone-b", Blocked: "pod shop/db-0 is protected by PodDisruptionBudget shop/db"},
			},
			After: []string{"control-plane"}, Window: &forecast.Window{Until: time.Date(2027, time.March, 5, 22, 0, 0, 0, berlin)},
		}, large, {Name: "storage", Problems: []string{"spec.rollout.after: there is no pool worker"}}},
		Unread: []inspect.Unread{{Source: inspect.SourceDrains, Error: "pods is forbidden"}},
	}
	assertGoldenText(t, "plan", func(style view.Style) string { return renderPlan(output, style, noon) })
}

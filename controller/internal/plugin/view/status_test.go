package view

import (
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"
	"unicode"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"pgregory.net/rapid"

	"bootlace/controller/api/v1alpha1"
	"bootlace/controller/internal/plugin/inspect"
	"bootlace/controller/plan"
	"bootlace/controller/plan/status"
)

var (
	update = flag.Bool("update", false, "rewrite the golden files")

	now   = time.Date(2026, time.June, 5, 9, 0, 0, 0, time.UTC)
	paint = regexp.MustCompile("\x1b\\[[0-9]+m")
)

const hostile = "\x1b[2J\x1b]0;title\a\u009b1A\r\n  Updated   9  forged\u202e\x00\xff"

type node = inspect.NodeStatus

// newPool numbers the nodes, and runs 1.0 on those that name no version.
func newPool(name, state string, nodes ...node) inspect.PoolStatus {
	pool := inspect.PoolStatus{
		Name: name, Image: "registry.example/os:stable", TargetDigest: "sha256:" + strings.Repeat("5e", 32), TargetVersion: "2.0",
		NodeCount: len(nodes), MaxUnavailable: 2, Nodes: nodes,
		Conditions: []metav1.Condition{{Type: v1alpha1.ConditionUpToDate, Status: metav1.ConditionFalse, Reason: state}},
	}
	for i := range nodes {
		nodes[i].Name, nodes[i].Version = fmt.Sprintf("worker-%d", i+1), "1.0"
		if nodes[i].Phase == plan.PhaseUpdated {
			nodes[i].Version = "2.0"
			pool.UpdatedCount++
		}
	}
	return pool
}

func degrade(pool *inspect.PoolStatus, reason, message string) {
	pool.Conditions = append(pool.Conditions,
		metav1.Condition{Type: v1alpha1.ConditionDegraded, Status: metav1.ConditionTrue, Reason: reason, Message: message},
		metav1.Condition{Type: v1alpha1.ConditionStalled, Status: metav1.ConditionTrue, Reason: reason})
}

var (
	updated   = node{Phase: plan.PhaseUpdated}
	queued    = node{Phase: plan.PhaseStaged, Wait: plan.WaitBudget, Detail: "staged, waiting for room in maxUnavailable"}
	rebooting = node{Phase: plan.PhaseRebooting, Wait: plan.WaitReboot, Detail: "rebooting", Until: now.Add(28 * time.Minute), Unavailable: true}
	fetching  = node{
		Phase: plan.PhaseStaging, Wait: plan.WaitDownload, Detail: "downloading",
		Download: &v1alpha1.DownloadProgress{Bytes: 300 << 20, TotalBytes: 800 << 20},
	}
)

func blocked(pod string) node {
	return node{
		Phase: plan.PhaseDraining, Wait: plan.WaitDrainBlocked, Since: now.Add(-4 * time.Minute), Unavailable: true,
		Detail: "draining: pod shop/" + pod + " is protected by PodDisruptionBudget shop/db",
	}
}

func rollout() inspect.Status {
	pool := newPool("workers", v1alpha1.ReasonDrainBlocked, updated, updated, blocked("db-0"), rebooting, queued, queued, fetching)
	return inspect.Status{Pools: []inspect.PoolStatus{pool}}
}

func waits(t *testing.T) inspect.Status {
	berlin, err := time.LoadLocation("Europe/Berlin")
	require.NoError(t, err)
	closed := newPool("edge", v1alpha1.ReasonWaitingForWindow, node{Phase: plan.PhaseStaged, Wait: plan.WaitWindow, Detail: "staged, waiting for a window"})
	closed.Window = &inspect.Window{Until: now.Add(11 * time.Hour).In(berlin), TimeZone: berlin.String()}
	closed.Stale, closed.Paused, closed.AvailableDigest = true, true, "sha256:"+strings.Repeat("7a", 32)
	closed.Waiting = []inspect.WaitingImage{{SeenImage: v1alpha1.SeenImage{Digest: closed.AvailableDigest}, Reason: v1alpha1.ReasonAwaitingApproval}}
	refused := newPool("workers", v1alpha1.ReasonTagResolutionError, node{Phase: plan.PhasePending, Wait: plan.WaitPool})
	refused.TargetDigest = ""
	degrade(&refused, v1alpha1.ReasonTagResolutionError, "registry.example refused the credentials for registry.example/os:stable")
	return inspect.Status{
		NoController: "Deployment bootlace/controller has no ready pod", Pools: []inspect.PoolStatus{closed, refused},
		Unread: []inspect.Unread{{Source: inspect.SourceLedger, Error: "forbidden"}},
	}
}

// large has trouble in most phases, and hundreds of causes that differ.
func large() inspect.Status {
	nodes := make([]node, 5000)
	for i := range nodes {
		switch {
		case i == 4321:
			nodes[i] = node{Phase: plan.PhaseFailed, Wait: plan.WaitPool, Problem: "fell back to its old image", Since: now.Add(-time.Hour)}
		case i < 2000:
			nodes[i] = updated
		case i < 2200:
			nodes[i] = blocked(fmt.Sprintf("db-%d", i))
		case i < 2300:
			nodes[i] = rebooting
		case i < 2400:
			nodes[i] = node{Phase: phaseOrder[1+i%(len(phaseOrder)-1)], Wait: plan.WaitHost, Problem: strings.Repeat(fmt.Sprintf("error %d ", i), 40)}
		case i < 3000:
			nodes[i] = fetching
		default:
			nodes[i] = queued
		}
	}
	pool := newPool("workers", v1alpha1.ReasonDrainBlocked, nodes...)
	pool.MaxUnavailable = 300
	degrade(&pool, v1alpha1.ReasonNodeConflict, strings.Repeat("worker-1: selected by pool edge too; ", 20))
	return inspect.Status{Pools: []inspect.PoolStatus{pool}}
}

func tainted(text string) inspect.Status {
	pool := newPool(text, text, node{Phase: plan.PhaseStaging, Wait: plan.WaitHost, Detail: "its daemon reports HostError", Problem: text})
	pool.Image, pool.TargetVersion, pool.Nodes[0].Version, pool.TargetDigest = text, text, text, text
	pool.Window = &inspect.Window{Freeze: &v1alpha1.Freeze{Reason: text}}
	degrade(&pool, v1alpha1.ReasonTagResolutionError, text)
	return inspect.Status{Pools: []inspect.PoolStatus{pool}, Unread: []inspect.Unread{{Source: inspect.SourceLedger, Error: text}}}
}

func render(t require.TestingT, style Style, status inspect.Status) string {
	var out strings.Builder
	require.NoError(t, Screen{Style: style, Now: now}.Status(&out, status))
	return out.String()
}

func assertGolden(t *testing.T, name, got string) {
	t.Helper()
	path := filepath.Join("testdata", name)
	if *update {
		require.NoError(t, os.WriteFile(path, []byte(got), 0o644))
	}
	want, err := os.ReadFile(path)
	require.NoError(t, err)
	assert.Equal(t, string(want), got, "run with -update to accept")
}

func TestStatusMatchesItsGoldenFilesAndFitsOneScreen(t *testing.T) {
	for name, status := range map[string]inspect.Status{
		"empty": {}, "rollout": rollout(), "waits": waits(t), "large": large(), "hostile": tainted(hostile), "stalled": {Pools: waits(t).Pools[1:]}, "many": many(),
	} {
		t.Run(name, func(t *testing.T) {
			plain, coloured := render(t, Style{Width: 80}, status), render(t, Style{Width: 80, Colour: true}, status)
			assertGolden(t, name+".txt", plain)
			assertGolden(t, name+".ansi", coloured)
			assert.Equal(t, plain, paint.ReplaceAllString(coloured, ""))
			assert.Less(t, strings.Count(plain, "\n"), 24)
		})
	}
}

// many has more pools than a screen has lines, and the worst of them last.
func many() (all inspect.Status) {
	for i := range 30 {
		all.Pools = append(all.Pools, newPool(fmt.Sprint("rack-", i), v1alpha1.ReasonAllUpdated))
		all.Pools[i].Verdict = status.UpToDate
	}
	all.Pools[28], all.Pools[29] = newPool("storage", v1alpha1.ReasonPaused), newPool("workers", v1alpha1.ReasonDrainBlocked, blocked("db-0"))
	all.Pools[28].Verdict, all.Pools[29].Verdict = status.Suspended, status.Degraded
	return all
}

func TestStatusKeepsItsJSONFormat(t *testing.T) {
	status := waits(t)
	status.Pools[1] = newPool("workers", v1alpha1.ReasonDrainBlocked, blocked("db-0"), rebooting, fetching)
	text, err := json.MarshalIndent(status, "", "  ")
	require.NoError(t, err)
	assertGolden(t, "status.json", string(text)+"\n")
}

func TestNoTextSteersTheTerminalOrOverrunsItsLine(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		pieces := rapid.OneOf(rapid.String(), rapid.SampledFrom([]string{hostile, strings.Repeat("漢", 60), strings.Repeat(" ", 70)}))
		text, width := strings.Join(rapid.SliceOfN(pieces, 1, 5).Draw(t, "text"), ""), rapid.IntRange(minWidth, 120).Draw(t, "width")
		for line := range strings.SplitSeq(render(t, Style{Width: width}, tainted(text)), "\n") {
			assert.LessOrEqual(t, cells(line), width, line)
			assert.False(t, strings.ContainsFunc(line, func(r rune) bool { return !unicode.IsPrint(r) }), "%q", line)
			assert.False(t, strings.HasPrefix(line, "  Updated "), line)
		}
	})
}

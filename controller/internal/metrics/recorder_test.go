package metrics

import (
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"bootlace/controller/api/v1alpha1"
	"bootlace/controller/plan"
)

func at(second int) time.Time { return time.Unix(int64(1000+second), 0) }

func planOf(report plan.PoolReport) plan.Plan {
	report.Object = &v1alpha1.BootcNodePool{ObjectMeta: metav1.ObjectMeta{Name: "a"}}
	return plan.Plan{Pools: []plan.PoolReport{report}}
}

// scrape returns each series by its name and its labels' values. A histogram gives its sum.
func scrape(t *testing.T, recorder *Recorder) map[string]float64 {
	t.Helper()
	registry := prometheus.NewPedanticRegistry()
	require.NoError(t, registry.Register(recorder))
	families, err := registry.Gather()
	require.NoError(t, err)
	series := map[string]float64{}
	for _, family := range families {
		for _, metric := range family.GetMetric() {
			key := []string{family.GetName()}
			for _, label := range metric.GetLabel() {
				key = append(key, label.GetValue())
			}
			series[strings.Join(key, " ")] = metric.GetGauge().GetValue() + metric.GetCounter().GetValue() + metric.GetHistogram().GetSampleSum()
		}
	}
	return series
}

func nonZero(t *testing.T, recorder *Recorder, prefix string) map[string]float64 {
	t.Helper()
	series := scrape(t, recorder)
	maps.DeleteFunc(series, func(key string, value float64) bool { return value == 0 || !strings.HasPrefix(key, prefix) })
	return series
}

func TestGaugesFollowThePlanAndGoWithTheirPool(t *testing.T) {
	recorder := NewRecorder()
	assert.Equal(t, map[string]float64{"bootlace_controller_active": 0, "bootlace_controller_failing": 0, "bootlace_nodes_uncleaned": 0, "bootlace_notifications_dropped_total": 0}, scrape(t, recorder))

	report := plan.PoolReport{Budget: 3, Halted: true, Rejected: true, Available: "sha256:b", Nodes: []plan.NodeState{
		{Name: "n1", Phase: plan.PhaseRebooting, Wait: plan.WaitNodeDown, UsesBudget: true, Problem: "late", Behind: true},
		{Name: "n2", Phase: plan.PhaseUpdated, HeldSince: at(5), Credentials: plan.CredentialsState{Stale: "unread"}},
		{Name: "n3", Phase: plan.PhaseUpdated, HeldSince: at(3), Credentials: plan.CredentialsState{Stale: "unread"}},
	}}
	report.Target.ResolvedAt, report.WriteError = at(7), "denied"
	failing := planOf(report)
	failing.Failing, failing.Uncleaned, failing.Pools[0].Object.Spec.Rollout.Paused = true, []string{"n4"}, true
	recorder.Observe(failing, at(9))
	assert.Equal(t, map[string]float64{
		"bootlace_controller_active": 1, "bootlace_nodes Rebooting a": 1, "bootlace_nodes Updated a": 2,
		"bootlace_nodes_waiting NodeDown a": 1, "bootlace_nodes_degraded a": 1, "bootlace_nodes_stale_credentials a": 2,
		"bootlace_budget_nodes a": 3, "bootlace_budget_used_nodes a": 1, "bootlace_pool_halted a": 1, "bootlace_pool_rolled_back a": 1,
		"bootlace_last_resolution_timestamp_seconds a": 1007, "bootlace_oldest_hold_timestamp_seconds a": 1003,
		"bootlace_controller_failing": 1, "bootlace_nodes_uncleaned": 1, "bootlace_nodes_behind a": 1,
		"bootlace_pool_paused a": 1, "bootlace_pool_awaiting_approval a": 1, "bootlace_pool_verdict a ControllerError Degraded": 1,
	}, nonZero(t, recorder, ""))

	few := len(scrape(t, recorder))
	for i := range 5000 {
		report.Nodes = append(report.Nodes, plan.NodeState{Name: fmt.Sprint(i), Phase: plan.Phases[i%len(plan.Phases)], Wait: plan.Waits[i%len(plan.Waits)].Wait, GoingBack: true})
	}
	recorder.Observe(planOf(report), at(10))
	assert.Len(t, scrape(t, recorder), few, "series grew with the nodes")
	assert.Empty(t, nonZero(t, recorder, "bootlace_pool_rolled_back"), "nodes have yet to go back")

	recorder.Observe(plan.Plan{}, at(11))
	assert.Equal(t, map[string]float64{"bootlace_controller_active": 1, "bootlace_controller_failing": 0, "bootlace_nodes_uncleaned": 0, "bootlace_notifications_dropped_total": 0}, scrape(t, recorder))
}

func TestOnlyAnUpdatesPhasesThatWereSeenToBeginAreTimed(t *testing.T) {
	recorder := NewRecorder()
	for _, step := range []struct {
		second int
		node   plan.NodeState
	}{
		{0, plan.NodeState{Phase: plan.PhaseRebooting}}, // An earlier leader began this.
		{1, plan.NodeState{Phase: plan.PhaseRebooting}},
		{10, plan.NodeState{Phase: plan.PhaseStaging, Wait: plan.WaitDownload}},
		{20, plan.NodeState{Phase: plan.PhaseStaging, Wait: plan.WaitHost}},
		{40, plan.NodeState{Phase: plan.PhaseStaged}},
		{50, plan.NodeState{Phase: plan.PhaseStaging, Wait: plan.WaitNotReady}},
		{100, plan.NodeState{Phase: plan.PhaseDraining}},
		{107, plan.NodeState{Phase: plan.PhaseRebooting}},
		{197, plan.NodeState{Phase: plan.PhaseUpdated}},
		{200, plan.NodeState{Phase: plan.PhaseRebooting, RestartsKubelet: true}},
		{300, plan.NodeState{Phase: plan.PhaseUpdated}},
	} {
		recorder.Observe(planOf(plan.PoolReport{Nodes: []plan.NodeState{step.node}}), at(step.second))
	}
	const name = "bootlace_phase_duration_seconds"
	assert.Equal(t, map[string]float64{name + " Staging a": 30, name + " Draining a": 7, name + " Rebooting a": 90}, nonZero(t, recorder, name))
}

func TestEachFailureCountsOnceAcrossLeaders(t *testing.T) {
	failure := func(node string, cause plan.FailureCause, second int) plan.Failure {
		return plan.Failure{Node: node, Cause: cause, At: metav1.NewTime(at(second))}
	}
	inherited, first := failure("n1", plan.TimedOut, -5), failure("n2", plan.FellBack, 0)
	halting := first
	halting.Halts = true

	recorder := NewRecorder()
	for second, failures := range [][]plan.Failure{{inherited, first}, {inherited, halting}, nil, {failure("n2", plan.FellBack, 3)}} {
		recorder.Observe(planOf(plan.PoolReport{Failures: failures}), at(second).Add(time.Millisecond))
	}
	assert.Equal(t, map[string]float64{"bootlace_node_failures_total FellBack a": 2}, nonZero(t, recorder, "bootlace_node_failures"))
}

// matches returns the first group of each match in a file.
func matches(t *testing.T, path, pattern string) (found []string) {
	t.Helper()
	content, err := os.ReadFile(path)
	require.NoError(t, err)
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(string(content), -1) {
		found = append(found, match[1])
	}
	require.NotEmpty(t, found, "%s has no %s", path, pattern)
	return found
}

func TestEveryValueOfThePlannersHasADocumentedSeries(t *testing.T) {
	recorder := NewRecorder()
	recorder.Observe(planOf(plan.PoolReport{}), at(0))
	series, documented := scrape(t, recorder), slices.Concat(matches(t, page, "`(\\w+)`"), matches(t, "../../../docs/reference/gates.md", "`(\\w+)`"))
	for metric, values := range map[string][]string{
		"bootlace_nodes":               matches(t, "../../plan/phase.go", ` Phase = "(\w+)"`),
		"bootlace_nodes_waiting":       matches(t, "../../plan/waits.go", ` Wait = "(\w+)"`),
		"bootlace_node_failures_total": matches(t, "../../plan/causes.go", ` FailureCause = "(\w+)"`),
	} {
		assert.Subset(t, documented, values)
		for _, value := range values {
			assert.Contains(t, series, metric+" "+value+" a")
		}
	}
}

const page = "../../../docs/reference/monitoring.md"

func TestDocsListExactlyTheMetrics(t *testing.T) {
	descs := make(chan *prometheus.Desc, 100)
	NewRecorder().Describe(descs)
	close(descs)
	var names []string
	for desc := range descs {
		names = append(names, regexp.MustCompile(`fqName: "(\w+)"`).FindStringSubmatch(desc.String())[1])
	}
	assert.ElementsMatch(t, names, matches(t, page, "(?m)^\\| `(bootlace_\\w+)"))

	// A misspelt name in a query is no error to Prometheus.
	for _, file := range []string{"alerts.yaml", "dashboard.json"} {
		for _, used := range matches(t, "../../../charts/bootlace/files/"+file, `(bootlace_\w+?)(?:_sum|_count|_bucket)?\b`) {
			assert.True(t, slices.Contains(names, used), "%s uses %s", file, used)
		}
	}
}

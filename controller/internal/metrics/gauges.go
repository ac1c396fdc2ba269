package metrics

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"bootlace/controller/plan"
	"bootlace/controller/plan/status"
)

var (
	nodesDesc    = poolDesc("bootlace_nodes", "Nodes in each phase.", "phase")
	waitingDesc  = poolDesc("bootlace_nodes_waiting", "Nodes by what their next step depends on.", "cause")
	verdictDesc  = poolDesc("bootlace_pool_verdict", "1, with the verdict that wait and doctor give, and its reason.", "verdict", "reason")
	heldDesc     = poolDesc("bootlace_oldest_hold_timestamp_seconds", "When the oldest hold on a node of the pool began.")
	resolvedDesc = poolDesc("bootlace_last_resolution_timestamp_seconds", "When the last successful resolution of the pool's image began.")
)

// plainGauges are those with exactly one series for each pool.
var plainGauges = []struct {
	desc  *prometheus.Desc
	value func(*plan.PoolReport) float64
}{
	{
		poolDesc("bootlace_nodes_degraded", "Nodes with a problem that a person should look at."),
		nodesWhere(func(node *plan.NodeState) bool { return node.Problem != "" }),
	},
	{
		poolDesc("bootlace_nodes_stale_credentials", "Nodes that do not use the pool's current credentials."),
		nodesWhere(func(node *plan.NodeState) bool { return node.Credentials.Stale != "" }),
	},
	{
		poolDesc("bootlace_nodes_behind", "Nodes, held ones aside, that have yet to take the target."),
		nodesWhere(func(node *plan.NodeState) bool { return node.Behind }),
	},
	{
		poolDesc("bootlace_pool_paused", "1 while the pool is paused."),
		func(pool *plan.PoolReport) float64 { return oneIf(pool.Object.Spec.Rollout.Paused) },
	},
	{
		poolDesc("bootlace_pool_awaiting_approval", "1 while a digest waits for approval."),
		func(pool *plan.PoolReport) float64 { return oneIf(pool.Available != "") },
	},
	{
		poolDesc("bootlace_budget_nodes", "Nodes that may be out of service at once."),
		func(pool *plan.PoolReport) float64 { return float64(pool.Budget) },
	},
	{
		poolDesc("bootlace_budget_used_nodes", "Nodes that count against the budget."),
		nodesWhere(func(node *plan.NodeState) bool { return node.UsesBudget }),
	},
	{
		poolDesc("bootlace_pool_halted", "1 while failed nodes have stopped the rollout."),
		func(pool *plan.PoolReport) float64 { return oneIf(pool.Halted) },
	},
	{
		poolDesc("bootlace_pool_rolled_back", "1 while the target is rejected, and no node may still run it."),
		func(pool *plan.PoolReport) float64 { return oneIf(pool.Rejected && notBack(pool) == 0) },
	},
}

var notBack = nodesWhere(func(node *plan.NodeState) bool { return node.GoingBack || node.OnRejected })

// poolGauges returns the series that one report decides alone. Every phase and wait has one,
// at zero if no node is in it.
func poolGauges(pool *plan.PoolReport) []prometheus.Metric {
	inPhase, waiting := map[plan.Phase]float64{}, map[plan.Wait]float64{}
	var oldestHold time.Time
	for i := range pool.Nodes {
		if since := pool.Nodes[i].HeldSince; !since.IsZero() && (oldestHold.IsZero() || since.Before(oldestHold)) {
			oldestHold = since
		}
		inPhase[pool.Nodes[i].Phase]++
		waiting[pool.Nodes[i].Wait]++
	}

	var gauges []prometheus.Metric
	name := pool.Object.Name
	for _, phase := range plan.Phases {
		gauges = append(gauges, gauge(nodesDesc, inPhase[phase], name, string(phase)))
	}
	for _, info := range plan.Waits {
		gauges = append(gauges, gauge(waitingDesc, waiting[info.Wait], name, string(info.Wait)))
	}
	for _, plain := range plainGauges {
		gauges = append(gauges, gauge(plain.desc, plain.value(pool), name))
	}
	verdict := status.VerdictOf(pool.Object, pool.WriteError)
	gauges = append(gauges, gauge(verdictDesc, 1, name, string(verdict.Kind), verdict.Reason))
	if !oldestHold.IsZero() {
		gauges = append(gauges, gauge(heldDesc, float64(oldestHold.Unix()), name))
	}
	// A pinned image is not polled, so its time would only look overdue.
	if at := pool.Target.ResolvedAt; !at.IsZero() && !pool.Target.Pinned {
		gauges = append(gauges, gauge(resolvedDesc, float64(at.Unix()), name))
	}
	return gauges
}

func poolDesc(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc(name, help, append([]string{"pool"}, labels...), nil)
}

func gauge(desc *prometheus.Desc, value float64, labels ...string) prometheus.Metric {
	return prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, labels...)
}

func nodesWhere(holds func(*plan.NodeState) bool) func(*plan.PoolReport) float64 {
	return func(pool *plan.PoolReport) (count float64) {
		for i := range pool.Nodes {
			count += oneIf(holds(&pool.Nodes[i]))
		}
		return count
	}
}

func oneIf(holds bool) float64 {
	if holds {
		return 1
	}
	return 0
}

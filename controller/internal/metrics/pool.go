package metrics

import (
	"fmt"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"bootlace/controller/plan"
)

var (
	timedPhases     = []plan.Phase{plan.PhaseStaging, plan.PhaseDraining, plan.PhaseRebooting}
	durationBuckets = []float64{5, 15, 30, 60, 120, 300, 600, 1200, 1800, 3600, 7200, 21600}
)

// poolRecord owns all of one pool's series, so that they go when it does.
type poolRecord struct {
	name      string
	gauges    []prometheus.Metric
	durations *prometheus.HistogramVec
	failures  *prometheus.CounterVec

	stays   map[string]stay
	counted map[string]bool
}

// stay is a node's time in one of timedPhases. Its start is zero if it was not seen.
type stay struct {
	phase plan.Phase
	start time.Time
}

// failureID is the part of a failure that stays the same from plan to plan.
func failureID(failure plan.Failure) string {
	return fmt.Sprint(failure.Node, "/", failure.Cause, "/", failure.At.Unix())
}

func newPoolRecord(name string) *poolRecord {
	record := &poolRecord{
		name: name,
		durations: prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name: "bootlace_phase_duration_seconds", Help: "A histogram of how long nodes spent staging, draining and rebooting.", Buckets: durationBuckets,
		}, []string{"pool", "phase"}),
		failures: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "bootlace_node_failures_total", Help: "Nodes that did not get through an update.",
		}, []string{"pool", "cause"}),
	}
	// Each starts at zero, or increase() would miss its first step.
	for _, phase := range timedPhases {
		record.durations.WithLabelValues(name, string(phase))
	}
	for _, info := range plan.Causes {
		record.failures.WithLabelValues(name, string(info.Cause))
	}
	return record
}

// inherit notes what an earlier leader has counted, or saw begin.
func (r *poolRecord) inherit(report *plan.PoolReport, now time.Time) {
	r.stays, r.counted = map[string]stay{}, map[string]bool{}
	for _, node := range report.Nodes {
		if slices.Contains(timedPhases, node.Phase) {
			r.stays[node.Name] = stay{phase: node.Phase}
		}
	}
	for _, failure := range report.Failures {
		r.counted[failureID(failure)] = failure.At.Unix() < now.Unix()
	}
}

func (r *poolRecord) timePhases(nodes []plan.NodeState, now time.Time) {
	stays := map[string]stay{}
	for i := range nodes {
		node := &nodes[i]
		last, known := r.stays[node.Name]
		if known && last.phase == node.Phase {
			stays[node.Name] = last
			continue
		}
		if !last.start.IsZero() {
			r.durations.WithLabelValues(r.name, string(last.phase)).Observe(now.Sub(last.start).Seconds())
		}
		if startsClock(node) {
			stays[node.Name] = stay{node.Phase, now}
		}
	}
	r.stays = stays
}

// startsClock leaves out what only shares a phase with an update's steps: a
// kubelet's restart, and a staged node that is not Ready for a while.
func startsClock(node *plan.NodeState) bool {
	if node.Phase == plan.PhaseStaging {
		return node.Wait == plan.WaitDownload
	}
	return slices.Contains(timedPhases, node.Phase) && !node.RestartsKubelet
}

func (r *poolRecord) countFailures(failures []plan.Failure) {
	counted := make(map[string]bool, len(failures))
	for _, failure := range failures {
		id := failureID(failure)
		if !r.counted[id] {
			r.failures.WithLabelValues(r.name, string(failure.Cause)).Inc()
		}
		counted[id] = true
	}
	r.counted = counted
}

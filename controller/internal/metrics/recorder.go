// Package metrics turns the planner's plans into Prometheus metrics, and serves them.
package metrics

import (
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"bootlace/controller/plan"
)

// Recorder keeps the metrics of one run of the controller. It is a prometheus.Collector.
type Recorder struct {
	mu sync.Mutex
	// active is whether a plan has been seen, which a standby never does.
	active    bool
	pools     map[string]*poolRecord
	failing   bool
	uncleaned int
	// receivers has whether the last notification to each has failed.
	receivers map[string]bool
	dropped   int
}

// NewRecorder returns a Recorder that has seen no plan.
func NewRecorder() *Recorder { return &Recorder{} }

// Observe takes in the plan of a pass whose ledger was stored or that is Failing, and the
// time of that pass. A nil Recorder records nothing.
func (r *Recorder) Observe(next plan.Plan, now time.Time) {
	if r == nil {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()

	pools := make(map[string]*poolRecord, len(next.Pools))
	for i := range next.Pools {
		report := &next.Pools[i]
		record := r.pools[report.Object.Name]
		if record == nil {
			record = newPoolRecord(report.Object.Name)
		}
		if !r.active {
			record.inherit(report, now)
		}
		record.gauges = poolGauges(report)
		if !next.Failing {
			record.timePhases(report.Nodes, now)
			record.countFailures(report.Failures)
		}
		pools[report.Object.Name] = record
	}
	r.pools, r.active, r.failing, r.uncleaned = pools, true, next.Failing, len(next.Uncleaned)
}

// NotificationsFailing takes, by receiver, whether its last attempt has failed.
func (r *Recorder) NotificationsFailing(receivers map[string]bool) {
	r.change(func() { r.receivers = receivers })
}

// NotificationDropped counts a message that was given up.
func (r *Recorder) NotificationDropped() { r.change(func() { r.dropped++ }) }

func (r *Recorder) change(edit func()) {
	if r != nil {
		r.mu.Lock()
		defer r.mu.Unlock()
		edit()
	}
}

var (
	receiverDesc  = prometheus.NewDesc("bootlace_notifications_failing", "1 while the last attempt to notify a receiver has failed.", []string{"receiver"}, nil)
	droppedDesc   = prometheus.NewDesc("bootlace_notifications_dropped_total", "Notifications that were given up.", nil, nil)
	activeDesc    = prometheus.NewDesc("bootlace_controller_active", "1 on the replica that plans, 0 on a standby.", nil, nil)
	failingDesc   = prometheus.NewDesc("bootlace_controller_failing", "1 while every pass fails, so that no node moves.", nil, nil)
	uncleanedDesc = prometheus.NewDesc("bootlace_nodes_uncleaned", "Nodes that have left their pool, and whose host has yet to be cleaned.", nil, nil)
)

// Describe implements prometheus.Collector.
func (r *Recorder) Describe(out chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{receiverDesc, droppedDesc, activeDesc, failingDesc, uncleanedDesc, nodesDesc, waitingDesc, verdictDesc, heldDesc, resolvedDesc} {
		out <- desc
	}
	for _, plain := range plainGauges {
		out <- plain.desc
	}
	record := newPoolRecord("")
	record.durations.Describe(out)
	record.failures.Describe(out)
}

// Collect implements prometheus.Collector. All that it gives stems from one plan.
func (r *Recorder) Collect(out chan<- prometheus.Metric) {
	r.mu.Lock()
	defer r.mu.Unlock()
	out <- gauge(activeDesc, oneIf(r.active))
	out <- gauge(failingDesc, oneIf(r.failing))
	out <- gauge(uncleanedDesc, float64(r.uncleaned))
	out <- prometheus.MustNewConstMetric(droppedDesc, prometheus.CounterValue, float64(r.dropped))
	for name, failing := range r.receivers {
		out <- gauge(receiverDesc, oneIf(failing), name)
	}
	for _, record := range r.pools {
		for _, metric := range record.gauges {
			out <- metric
		}
		record.durations.Collect(out)
		record.failures.Collect(out)
	}
}

package scale

import (
	"fmt"
	"io"
	"slices"
	"text/tabwriter"
	"time"
)

// Report has the figures of one run.
type Report struct {
	Settings
	Adoption, Idling Cost
	Rounds           []Round
	// PeakMemory is the most bytes that the controller had resident, in any stage.
	PeakMemory uint64
}

// Round is a rollout by the controller, and the floor's right after it.
type Round struct{ Controller, Floor Cost }

// Print writes the figures as a table.
func (r *Report) Print(out io.Writer) error {
	each := func(count int) float64 { return float64(count) / float64(r.Nodes) }
	msEach := func(time time.Duration) float64 { return time.Seconds() * 1000 / float64(r.Nodes) }
	fmt.Fprintf(out, "%d nodes, %d out at once, %d other pods, %d MiB of other Secrets\n\n", r.Nodes, r.budget(), r.Pods, r.SecretsMiB)

	table := tabwriter.NewWriter(out, 0, 0, 3, ' ', 0)
	fmt.Fprintf(table, "Of %d rounds\tMedian\tLeast\tMost\n", len(r.Rounds))
	for _, figure := range []struct {
		name string
		of   func(Round) float64
	}{
		{"Rollout, s", func(r Round) float64 { return r.Controller.Wall.Seconds() }},
		{"Floor, s", func(r Round) float64 { return r.Floor.Wall.Seconds() }},
		{"Rollout over floor", func(r Round) float64 { return r.Controller.Wall.Seconds() / r.Floor.Wall.Seconds() }},
		{"Controller's CPU for each node, ms", func(r Round) float64 { return msEach(r.Controller.CPU) }},
		{"Servers' CPU for each node, ms", func(r Round) float64 { return msEach(r.Controller.ServerCPU) }},
		{"  under the floor", func(r Round) float64 { return msEach(r.Floor.ServerCPU) }},
		{"Controller's CPU over that, %", func(r Round) float64 { return 100 * r.Controller.CPU.Seconds() / r.Floor.ServerCPU.Seconds() }},
		{"Requests for each node", func(r Round) float64 { return each(r.Controller.Requests()) }},
		{"  writes", func(r Round) float64 { return each(r.Controller.Writes.Own()) }},
		{"  events", func(r Round) float64 { return each(r.Controller.Writes.Events) }},
		{"  evictions", func(r Round) float64 { return each(r.Controller.Writes.Evictions) }},
		{"  lists of pods", func(r Round) float64 { return each(r.Controller.Reads.Pods) }},
		{"  other reads", func(r Round) float64 { return each(r.Controller.Reads.Other) }},
		{"The floor's requests", func(r Round) float64 { return each(r.Floor.Requests()) }},
	} {
		var values []float64
		for _, round := range r.Rounds {
			values = append(values, figure.of(round))
		}
		slices.Sort(values)
		last := len(values) - 1
		fmt.Fprintf(table, "%s\t%.2f\t%.2f\t%.2f\n", figure.name, (values[last/2]+values[(last+1)/2])/2, values[0], values[last])
	}

	fmt.Fprintf(table, "\nPeak memory: %.0f MiB\n", float64(r.PeakMemory)/(1<<20))
	fmt.Fprintf(table, "Adoption: %.1f s; for each node %.2f ms of CPU and %.2f requests\n", r.Adoption.Wall.Seconds(), msEach(r.Adoption.CPU), each(r.Adoption.Requests()))
	if idle := r.Idling; r.Idle > 0 {
		fmt.Fprintf(table, "Idle for %s: %d writes, the lease aside; %.0f millicores\n",
			r.Idle, idle.Writes.Own()+idle.Writes.Events+idle.Writes.Evictions, idle.CPU.Seconds()*1000/idle.Wall.Seconds())
	}
	return table.Flush()
}

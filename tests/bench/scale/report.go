package scale

import (
	"fmt"
	"io"
	"text/tabwriter"
	"time"
)

// Report has the figures of one run.
type Report struct {
	Settings
	Adoption, Rollout, Idling, Baseline Cost
	// PeakMemory is the most bytes that the controller had resident, in any stage.
	PeakMemory uint64
}

// Print writes the figures as a table.
func (r *Report) Print(out io.Writer) error {
	table := tabwriter.NewWriter(out, 0, 0, 3, ' ', 0)
	each := func(count int) float64 { return float64(count) / float64(r.Nodes) }
	cpuEach := func(cpu time.Duration) float64 { return cpu.Seconds() * 1000 / float64(r.Nodes) }
	writes := r.Rollout.Writes

	fmt.Fprintf(table, "Cluster\t%d nodes, %d out at once, %d other pods, %d MiB of other Secrets\n", r.Nodes, r.budget(), r.Pods, r.SecretsMiB)
	fmt.Fprintf(table, "Rollout\t%.1f s, or %.2f times the baseline\n", r.Rollout.Wall.Seconds(), r.Rollout.Wall.Seconds()/r.Baseline.Wall.Seconds())
	fmt.Fprintf(table, "Baseline\t%.1f s, with %.2f writes for each node\n", r.Baseline.Wall.Seconds(), each(r.Baseline.Writes.Own()))
	fmt.Fprintf(table, "CPU for each node\t%.2f ms\n", cpuEach(r.Rollout.CPU))
	fmt.Fprintf(table, "The same, of the servers\t%.1f ms, and %.1f ms under the baseline\n", cpuEach(r.Rollout.ServerCPU), cpuEach(r.Baseline.ServerCPU))
	fmt.Fprintf(table, "Peak memory\t%.0f MiB\n", float64(r.PeakMemory)/(1<<20))
	fmt.Fprintf(table, "Writes for each node\t%.2f: Node %.2f, BootcNode %.2f, ledger %.2f, status %.2f, other %.2f\n",
		each(writes.Own()), each(writes.Nodes), each(writes.BootcNodes), each(writes.Ledger), each(writes.Status), each(writes.Other))
	fmt.Fprintf(table, "Beside those\t%.2f events and %.2f evictions for each node; %d of all writes were refused\n",
		each(writes.Events), each(writes.Evictions), writes.Refused)
	fmt.Fprintf(table, "Adoption\t%.1f s; for each node %.2f ms of CPU, %.2f writes and %.2f events\n",
		r.Adoption.Wall.Seconds(), cpuEach(r.Adoption.CPU), each(r.Adoption.Writes.Own()), each(r.Adoption.Writes.Events))
	if idle := r.Idling; r.Idle > 0 {
		fmt.Fprintf(table, "Idle for %s\t%d writes, the lease aside; %.0f millicores\n",
			r.Idle, idle.Writes.Own()+idle.Writes.Events+idle.Writes.Evictions, idle.CPU.Seconds()*1000/idle.Wall.Seconds())
	}
	return table.Flush()
}

package dryrun

import (
	"reflect"

	"bootlace/controller/plan"
)

// RunPodTasks stands for the controller's worker: it gives each task's node the report that run
// returns, and takes the reports of all other nodes away. It reports whether any has changed.
func RunPodTasks(cluster *plan.Snapshot, tasks []plan.PodTask, run func(plan.PodTask) *plan.PodReport) (changed bool) {
	reports := make(map[string]*plan.PodReport, len(tasks))
	for _, task := range tasks {
		reports[task.Node] = run(task)
	}
	for i := range cluster.Nodes {
		node := &cluster.Nodes[i]
		if report := reports[node.Name]; report != node.Pods && !reflect.DeepEqual(report, node.Pods) {
			node.Pods, changed = report, true
		}
	}
	return changed
}

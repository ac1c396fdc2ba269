// Package forecast predicts what applying some pools would do. It runs the
// controller's planner against hosts that do at once whatever they are asked.
package forecast

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"

	"bootlace/controller/api/v1alpha1"
	"bootlace/controller/plan"
	"bootlace/controller/plan/status"
	"bootlace/controller/plan/window"
	"bootlace/controller/pods"
)

// Cluster is the present. A forecast changes none of it.
type Cluster struct {
	Snapshot plan.Snapshot
	// Namespace is the controller's.
	Namespace string
	// SecretNamespaces are those that pools may take Secrets from; nil if not known.
	SecretNamespaces []string
	// HookProblems say why the hooks of a proposed pool cannot run, by its name.
	HookProblems map[string]string
	Pods         []corev1.Pod
	Budgets      []policyv1.PodDisruptionBudget
}

// Pool is the forecast for one pool.
type Pool struct {
	Name string `json:"name"`
	New  bool   `json:"new"`
	// Image is nil for a pool that manages none.
	Image *Image `json:"image,omitempty"`
	// Problems are what would stop the pool.
	Problems []string `json:"problems,omitempty"`

	// Warnings are what may not be meant.
	Warnings []string `json:"warnings,omitempty"`
	// Nodes are all that the pool would have. Joining are new to it, and Leaving would go.
	Nodes     []string   `json:"nodes"`
	Joining   []string   `json:"joining,omitempty"`
	Leaving   []string   `json:"leaving,omitempty"`
	Conflicts []Conflict `json:"conflicts,omitempty"`
	// Current already run the image.
	Current []string `json:"current,omitempty"`
	Held    []string `json:"held,omitempty"`
	// Stuck would not get the image, as things stand.
	Stuck []Stuck `json:"stuck,omitempty"`

	// Reboots are in order. They start once the pool is not Paused, its Image is
	// approved, its Window is open and the pools that it comes After are up to date.
	Reboots []Reboot `json:"reboots"`
	Paused  bool     `json:"paused,omitempty"`
	After   []string `json:"after,omitempty"`
	// Window is nil if drains may start at any time.
	Window *Window `json:"window,omitempty"`
}

// Conflict is a node that the pool selects, but another pool would have.
type Conflict struct {
	Node  string `json:"node"`
	Owner string `json:"owner"`
}

// Stuck is a node that would be left behind.
type Stuck struct {
	Node string `json:"node"`
	Why  string `json:"why"`
}

// Reboot is one node's turn.
type Reboot struct {
	Node string `json:"node"`
	// Round is shared by nodes that may be out together, and counts from 1. It is
	// zero for the late turns of a large cluster, of which only the order is worked out.
	Round int `json:"round,omitempty"`
	// Domain is the node's value for the pool's topologyKey.
	Domain string `json:"domain,omitempty"`
	Canary bool   `json:"canary,omitempty"`
	// Assumed means that its host has not said what it runs, and may have the image already.
	Assumed bool `json:"assumed,omitempty"`
	// Blocked is what would block its drain now.
	Blocked string `json:"blocked,omitempty"`
}

// Window is the first time in which drains may start.
type Window struct {
	Open bool `json:"open"`
	// Until is when a closed one opens, or an open one closes; zero for never.
	Until  time.Time        `json:"until,omitzero"`
	Freeze *v1alpha1.Freeze `json:"freeze,omitempty"`
}

// Of forecasts the pools, given as the API server would store them, in their order.
func Of(cluster Cluster, pools []*v1alpha1.BootcNodePool) []Pool {
	w := newWorld(cluster.Snapshot)
	w.pods = pods.Runner{Reader: pods.NewListed(cluster.Pods, cluster.Budgets), Namespace: cluster.Namespace}
	forecasts := make([]Pool, len(pools))
	for i, object := range pools {
		object = object.Steered()
		forecasts[i] = w.propose(object, cluster.SecretNamespaces)
		w.snapshot.Pool(object.Name).Hooks.Problem = cluster.HookProblems[object.Name]
		forecasts[i].readGates(&object.Spec.Rollout, cluster.Snapshot.Now)
	}
	w.run()

	for i, object := range pools {
		forecast := &forecasts[i]
		forecast.readOutcome(w, cluster.Snapshot.Nodes)
		for j := range forecast.Reboots {
			reboot := &forecast.Reboots[j]
			reboot.Domain = w.snapshot.Node(reboot.Node).Object.Labels[object.Spec.Rollout.TopologyKey]
			reboot.Canary, reboot.Assumed = w.canaries[reboot.Node], w.assumed[reboot.Node]
			drain := plan.NewDrain(&object.Spec)
			if report := w.pods.Run(context.Background(), plan.PodTask{Node: reboot.Node, Drain: &drain}, cluster.Snapshot.Now).Drain; report.Blocked {
				reboot.Blocked = report.Detail
			}
		}
	}
	return forecasts
}

func (p *Pool) readGates(rollout *v1alpha1.RolloutSpec, now time.Time) {
	p.Paused, p.After = rollout.Paused, rollout.After
	state := window.At(rollout.Windows, rollout.Freezes, now)
	if !state.Open || !state.Until.IsZero() {
		p.Window = &Window{Open: state.Open, Until: state.Until, Freeze: state.Freeze}
	}
	if state.Problem != "" {
		p.Problems = append(p.Problems, state.Problem)
	}
}

// readOutcome compares the world at its end with the nodes as they were before.
func (p *Pool) readOutcome(w *world, before []plan.Node) {
	report := w.reports[p.Name]
	if report.Fault != nil {
		p.Problems = append(p.Problems, report.Fault.Message)
	}
	switch {
	case report.Waiting.Reason == v1alpha1.ReasonDigestRejected:
		p.Problems = append(p.Problems, "this digest "+report.Waiting.Detail)
	case report.Withheld != plan.Hold{}:
		p.Problems = append(p.Problems, "this digest "+report.Withheld.Detail)
	case report.Rejected:
		p.Problems = append(p.Problems, "this digest was rejected, and is not tried again until that is lifted")
	case report.Halted:
		p.Problems = append(p.Problems, "the rollout of this digest is halted until a retry")
	}
	if len(report.Nodes)+len(report.Conflicts)+report.Unclaimed == 0 {
		p.Warnings = append(p.Warnings, status.NothingSelected(report.NearLabels))
	}
	for _, conflict := range report.Conflicts {
		if conflict.Rival == p.Name {
			p.Conflicts = append(p.Conflicts, Conflict{Node: conflict.Node, Owner: conflict.Owner})
		}
	}
	p.Nodes, p.Reboots = []string{}, append([]Reboot{}, w.reboots[p.Name]...)
	for _, node := range before {
		was, is := poolOf(&node) == p.Name, poolOf(w.snapshot.Node(node.Name)) == p.Name
		if is {
			p.Nodes = append(p.Nodes, node.Name)
		}
		switch {
		case is && !was:
			p.Joining = append(p.Joining, node.Name)
		case was && !is:
			p.Leaving = append(p.Leaving, node.Name)
		}
	}
	for i := range report.Nodes {
		if state := &report.Nodes[i]; !w.rebooted[state.Name] {
			p.place(state, w.cutShort)
		}
	}
	slices.Sort(p.Current)
	slices.Sort(p.Held)
}

// place accounts for a node that was not rebooted.
func (p *Pool) place(state *plan.NodeState, cutShort bool) {
	unfit := state.Problem != "" || state.Wait == plan.WaitPool || state.Wait.Info().Class == plan.Unfit
	switch {
	case state.Phase == plan.PhaseHeld:
		p.Held = append(p.Held, state.Name)
	case state.Phase == plan.PhaseUpdated, state.Phase == plan.PhaseSoaking:
		p.Current = append(p.Current, state.Name)
	case !state.Behind:
	case cutShort && !unfit:
		p.Reboots = append(p.Reboots, Reboot{Node: state.Name})
	case state.Problem != "":
		p.Stuck = append(p.Stuck, Stuck{state.Name, state.Problem})
	case state.Wait == plan.WaitPool:
		p.Stuck = append(p.Stuck, Stuck{state.Name, "the pool is stopped"})
	default:
		p.Stuck = append(p.Stuck, Stuck{state.Name, state.Detail})
	}
}

func poolOf(node *plan.Node) string {
	if node.Bootc == nil || node.Bootc.Spec.ReleaseRequestedAt != nil {
		return ""
	}
	return node.Bootc.Spec.Pool
}

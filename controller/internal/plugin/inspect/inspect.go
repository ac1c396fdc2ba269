// Package inspect reads a cluster from outside, as the plugin does, and rebuilds
// what the controller's planner sees. It changes nothing, and reads no Secret's content.
package inspect

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"bootlace/controller/api/v1alpha1"
	"bootlace/controller/plan"
	"bootlace/controller/rollout/ledger"
)

const pageSize = 500

// ErrNotInstalled means that the API server does not know what a pool is.
var ErrNotInstalled = errors.New("this cluster has no BootcNodePool CRD: install Bootlace, or choose another cluster with --context")

// NotInstalled reports whether an error about a pool or a BootcNode means that it has no CRD.
func NotInstalled(err error) bool { return meta.IsNoMatchError(err) }

// Cluster is what could be read of a cluster.
type Cluster struct {
	// Controller is nil if it has no Deployment, or SourceController is unread.
	Controller *Controller
	// Daemons are the daemon's pods, in any phase.
	Daemons  []corev1.Pod
	Snapshot plan.Snapshot
	// Unread lists the sources that failed. Snapshot does without them.
	Unread []Unread
}

// Source is one kind of thing that Read reads.
type Source string

// The sources that Read can do without.
const (
	SourceNodes      Source = "Nodes"
	SourceBootcNodes Source = "BootcNodes"
	SourceController Source = "the controller's Deployment"
	SourceArguments  Source = "the controller's arguments"
	SourceLeader     Source = "the controller's leader"
	SourceDaemons    Source = "the daemon's pods"
	SourceHooks      Source = "the hooks' CronJobs"
	SourceLedger     Source = "the ledger"
	SourceDrains     Source = "what blocks drains"
)

// Unread is a source that failed, and why.
type Unread struct {
	Source Source `json:"source"`
	Error  string `json:"error"`
}

// Has reports whether a source was read without an error.
func (c *Cluster) Has(source Source) bool {
	for _, unread := range c.Unread {
		if unread.Source == source {
			return false
		}
	}
	return true
}

// note records a source's first error, and reports whether err is nil.
func (c *Cluster) note(source Source, err error) bool {
	if err != nil && c.Has(source) {
		c.Unread = append(c.Unread, Unread{source, err.Error()})
	}
	return err == nil
}

// Read fails only if it cannot list the pools.
func Read(ctx context.Context, api client.Reader) (*Cluster, error) {
	var found objects
	err := eachPage(ctx, api, func(page *v1alpha1.BootcNodePoolList) { found.pools = append(found.pools, page.Items...) })
	if NotInstalled(err) {
		return nil, ErrNotInstalled
	} else if err != nil {
		return nil, fmt.Errorf("listing pools: %w", err)
	}

	c := &Cluster{}
	c.readController(ctx, api)
	c.note(SourceNodes, eachPage(ctx, api, func(page *corev1.NodeList) { found.nodes = append(found.nodes, page.Items...) }))
	c.note(SourceBootcNodes, eachPage(ctx, api, func(page *v1alpha1.BootcNodeList) {
		found.bootcNodes = append(found.bootcNodes, page.Items...)
	}))
	found.ledger = c.readLedger(ctx, api, found.nodes)

	var daemonNamespace string // All, unless the controller says which.
	if c.Controller != nil && c.Has(SourceArguments) {
		daemonNamespace = c.Controller.Options.DaemonNamespace
	}
	c.note(SourceDaemons, eachPage(ctx, api, func(page *corev1.PodList) { c.Daemons = append(c.Daemons, page.Items...) },
		client.InNamespace(daemonNamespace), client.MatchingLabels{v1alpha1.ComponentLabel: v1alpha1.ComponentDaemon}))

	c.Snapshot = c.snapshot(&found, time.Now())
	return c, ctx.Err()
}

// readLedger falls back, as the controller does, on the marks that Nodes carry.
func (c *Cluster) readLedger(ctx context.Context, api client.Reader, nodes []corev1.Node) plan.Ledger {
	if c.Controller != nil {
		var object corev1.ConfigMap
		err := api.Get(ctx, client.ObjectKey{Namespace: c.Controller.Options.Namespace, Name: ledger.Name}, &object)
		c.note(SourceLedger, client.IgnoreNotFound(err))
		if stored, err := ledger.Decode(&object); err == nil {
			return stored
		}
	}
	var rebuilt plan.Ledger
	for i := range nodes {
		if slot, marked := plan.MarkedSlot(&nodes[i]); marked {
			rebuilt.Slots = append(rebuilt.Slots, slot)
		}
	}
	return rebuilt
}

// listOf is a pointer to an API list.
type listOf[T any] interface {
	*T
	client.ObjectList
}

func eachPage[T any, L listOf[T]](ctx context.Context, api client.Reader, take func(L), filters ...client.ListOption) error {
	for next := ""; ; {
		page := L(new(T))
		if err := api.List(ctx, page, append([]client.ListOption{client.Limit(pageSize), client.Continue(next)}, filters...)...); err != nil {
			return err
		}
		take(page)
		if next = page.GetContinue(); next == "" {
			return nil
		}
	}
}

// Package sandbox is a cluster that needs no root and no container engine. etcd,
// the API server, Helm, the registry, the controller and the daemons are real;
// this package simulates the rest of Kubernetes, on fake hosts.
package sandbox

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"sync"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/klog/v2"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"

	"bootlace/controller/process"
	"bootlace/tests/framework/apiserver"
)

// Cluster is a running sandbox. Its methods are safe for concurrent use.
type Cluster struct {
	*apiserver.ControlPlane
	Registry *Registry
	// Log has the complaints of the simulated parts of Kubernetes.
	Log *Log

	dir  string
	view *view
	// life ends at Close, and all of loops with it.
	life  context.Context
	end   context.CancelFunc
	loops sync.WaitGroup

	mu       sync.Mutex
	nodes    map[string]*Node
	replicas []*Program
}

// The programs log through loggers of their own. What libraries write to the
// global ones cannot be told apart, and would spoil the terminal.
var silenceGlobalLoggers = sync.OnceFunc(func() {
	klog.SetLogger(logr.Discard())
	ctrllog.SetLogger(logr.Discard())
})

// Start brings up a cluster with no Nodes and no chart, which keeps its files in
// the empty folder dir. ctx bounds the start alone; the cluster runs until Close.
func Start(ctx context.Context, dir string) (*Cluster, error) {
	c, err := StartBare(ctx, dir, apiserver.Options{})
	if err != nil {
		return nil, err
	}
	defer context.AfterFunc(ctx, c.end)()
	if err := c.simulateKubernetes(c.life); err != nil {
		return nil, errors.Join(err, c.Close())
	}
	return c, nil
}

// StartBare is Start with the real servers alone. Nothing is simulated, so it runs no
// controller and takes no AddNode.
func StartBare(ctx context.Context, dir string, options apiserver.Options) (_ *Cluster, err error) {
	silenceGlobalLoggers()
	c := &Cluster{dir: dir, Log: &Log{Path: filepath.Join(dir, "sandbox.log")}, nodes: map[string]*Node{}}
	options.APIServerFlags = append(options.APIServerFlags, "--enable-admission-plugins=OwnerReferencesPermissionEnforcement")
	if c.ControlPlane, err = apiserver.StartControlPlane(ctx, dir, options); err != nil {
		return nil, err
	}
	if c.Registry, err = startRegistry(); err != nil {
		c.Stop()
		return nil, err
	}
	c.life, c.end = context.WithCancel(context.WithoutCancel(ctx))
	return c, nil
}

func (c *Cluster) simulateKubernetes(ctx context.Context) (err error) {
	controller := &controllerRunner{cluster: c}
	passes := map[process.Wakeup]func(context.Context) error{
		process.NewWakeup(): controller.sync,
		process.NewWakeup(): c.syncWorkloads,
		process.NewWakeup(): c.syncJobs,
		process.NewWakeup(): c.schedule,
		process.NewWakeup(): (&taintEvictor{cluster: c}).sync,
		process.NewWakeup(): c.syncBudgets,
	}
	c.view, err = startView(ctx, c.Config, func(pod *corev1.Pod) {
		for woken := range passes {
			woken.Notify()
		}
		if pod != nil {
			if node, err := c.Node(pod.Spec.NodeName); err == nil {
				node.kubelet.wake.Notify()
			}
		}
	})
	if err != nil {
		return err
	}
	var running sync.WaitGroup
	for woken, pass := range passes {
		running.Go(func() { loop(ctx, woken, c.Log, pass) })
	}
	c.loops.Go(func() {
		running.Wait()
		controller.scaleDown(0)
	})
	return nil
}

// Close stops every process. The caller removes the folder.
func (c *Cluster) Close() error {
	c.end()
	var errs []error
	for _, node := range c.Nodes() {
		errs = append(errs, node.close())
	}
	c.loops.Wait()
	c.Registry.stop()
	c.Stop()
	return errors.Join(errs...)
}

// Node returns the node of that name.
func (c *Cluster) Node(name string) (*Node, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if node := c.nodes[name]; node != nil {
		return node, nil
	}
	return nil, fmt.Errorf("the sandbox has no node %q", name)
}

// Nodes returns all nodes, in order of name.
func (c *Cluster) Nodes() []*Node {
	c.mu.Lock()
	defer c.mu.Unlock()
	var nodes []*Node
	for _, name := range slices.Sorted(maps.Keys(c.nodes)) {
		nodes = append(nodes, c.nodes[name])
	}
	return nodes
}

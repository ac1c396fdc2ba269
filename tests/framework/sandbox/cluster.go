// Package sandbox is a cluster that needs no root and no container engine. etcd,
// the API server, Helm, the registry, the controller and the daemons are real;
// this package plays the rest of Kubernetes, on fake hosts. It is no library for others.
package sandbox

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"

	"bootlace/controller/api/v1alpha1"
	"bootlace/controller/process"
	"bootlace/hack/tools"
)

// Cluster is a running sandbox. Its methods are safe for concurrent use.
type Cluster struct {
	// Config and Client are an administrator's. The client has no cache.
	Config   *rest.Config
	Client   client.Client
	Registry *Registry
	// Log has the complaints of the played parts of Kubernetes.
	Log *Log

	dir   string
	plane *controlPlane
	view  *view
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
	return open(ctx, dir, func(c *Cluster) error {
		if err := c.startServers(c.life, Servers{}); err != nil {
			return err
		}
		return c.playKubernetes(c.life)
	})
}

// StartBare is Start with the real servers alone. Nothing is played, so it runs no
// controller and takes no AddNode.
func StartBare(ctx context.Context, dir string, servers Servers) (*Cluster, error) {
	return open(ctx, dir, func(c *Cluster) error { return c.startServers(c.life, servers) })
}

func open(ctx context.Context, dir string, start func(*Cluster) error) (*Cluster, error) {
	silenceGlobalLoggers()
	c := &Cluster{dir: dir, Log: &Log{Path: filepath.Join(dir, "sandbox.log")}, nodes: map[string]*Node{}}
	c.life, c.end = context.WithCancel(context.WithoutCancel(ctx))
	defer context.AfterFunc(ctx, c.end)()
	if err := start(c); err != nil {
		return nil, errors.Join(err, c.Close())
	}
	return c, nil
}

func (c *Cluster) startServers(ctx context.Context, servers Servers) error {
	bin, err := tools.ControlPlane(ctx)
	if err != nil {
		return err
	}
	if c.plane, err = startControlPlane(ctx, bin, c.dir, servers); err != nil {
		return err
	}
	c.Config = c.plane.config
	kinds := runtime.NewScheme()
	if err := errors.Join(scheme.AddToScheme(kinds), v1alpha1.AddToScheme(kinds)); err != nil {
		return err
	}
	if c.Client, err = client.New(c.Config, client.Options{Scheme: kinds}); err != nil {
		return err
	}
	c.Registry, err = startRegistry()
	return err
}

func (c *Cluster) playKubernetes(ctx context.Context) (err error) {
	controller := &controllerRunner{cluster: c}
	passes := map[process.Wakeup]func(context.Context) error{
		process.NewWakeup(): controller.sync,
		process.NewWakeup(): c.syncWorkloads,
		process.NewWakeup(): c.schedule,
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
	if c.Registry != nil {
		c.Registry.stop()
	}
	if c.plane != nil {
		c.plane.stop()
	}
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

// Kubeconfig returns the path of an administrator's kubeconfig.
func (c *Cluster) Kubeconfig() string { return c.plane.kubeconfigPath() }

// KubectlPath returns the path of a kubectl that matches the API server.
func (c *Cluster) KubectlPath() string { return filepath.Join(c.plane.bin, "kubectl") }

// Kubectl returns a kubectl command for this cluster.
func (c *Cluster) Kubectl(ctx context.Context, args ...string) *exec.Cmd {
	flags := []string{"--kubeconfig", c.Kubeconfig(), "--cache-dir", filepath.Join(c.dir, "kubectl-cache")}
	return exec.CommandContext(ctx, c.KubectlPath(), append(flags, args...)...)
}

// ServerPIDs returns the process IDs of etcd and the API server.
func (c *Cluster) ServerPIDs() []int {
	var pids []int
	for _, server := range c.plane.servers {
		pids = append(pids, server.pid)
	}
	return pids
}

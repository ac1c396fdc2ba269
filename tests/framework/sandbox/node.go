package sandbox

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"bootlace/controller/process"
	"bootlace/tests/framework/fakebootc"
	"bootlace/tests/framework/fakenode"
	"bootlace/tests/framework/fixtures"
)

// NodeConfig describes a node to add.
type NodeConfig struct {
	Name   string
	Labels map[string]string
	// StaticPods are what the kubelet finds in its folder of manifests.
	StaticPods []corev1.Pod
	// Host says what kind of machine it is. The sandbox sets its Root, Puller and hooks.
	Host fakenode.Config
}

// Node is a fake host with a simulated kubelet.
type Node struct {
	Name   string
	Host   *fakenode.Host
	Daemon *Program

	kubelet *kubelet
	end     context.CancelFunc
	ended   chan struct{}
}

// AddNode installs and boots a host, and returns once its Node is Ready. After RemoveNode,
// the same name is a machine that has been reinstalled, and has a new machine ID.
func (c *Cluster) AddNode(ctx context.Context, config NodeConfig) (*Node, error) {
	architecture := cmp.Or(config.Host.Setup.Architecture, runtime.GOARCH)
	labels := map[string]string{corev1.LabelHostname: config.Name, corev1.LabelOSStable: "linux", corev1.LabelArchStable: architecture}
	maps.Copy(labels, config.Labels)

	dir := c.nodeDir(config.Name)
	node := &Node{Name: config.Name, Daemon: &Program{Log: &Log{Path: filepath.Join(dir, "daemon.log")}}, ended: make(chan struct{})}
	k := &kubelet{
		cluster: c, node: node, dir: dir, labels: labels, machineID: randomID(16), staticPods: config.StaticPods,
		runs: map[string]podRun{}, wake: process.NewWakeup(),
	}
	if _, err := k.register(ctx); err != nil {
		return nil, err
	}
	node.kubelet = k
	machine := config.Host
	machine.Root, machine.Puller, machine.OnUp, machine.OnDown = filepath.Join(dir, "root"), puller{}, k.hostUp, k.hostDown
	machine.OnKubeletRestart = func(fakenode.KubeletStart) { k.wake.Notify() }
	err := os.MkdirAll(machine.Root, 0o755)
	if err == nil {
		node.Host, err = fakenode.New(machine)
	}
	if err != nil {
		return nil, fmt.Errorf("installing %s: %w", config.Name, err)
	}

	life, end := context.WithCancel(c.life)
	node.end = end
	c.mu.Lock()
	c.nodes[node.Name] = node
	c.mu.Unlock()
	go func() {
		defer close(node.ended)
		loop(life, k.wake, c.Log, k.sync)
	}()
	return node, await(ctx, node.Name+" to be Ready", func(context.Context) (bool, error) {
		object := c.view.node(node.Name)
		return object != nil && fixtures.IsReady(object), nil
	})
}

// RemoveNode powers a host off for good, and deletes its Node and its files.
func (c *Cluster) RemoveNode(ctx context.Context, node *Node) error {
	c.mu.Lock()
	delete(c.nodes, node.Name)
	c.mu.Unlock()
	return errors.Join(
		node.close(),
		client.IgnoreNotFound(c.Client.Delete(ctx, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: node.Name}})),
		os.RemoveAll(c.nodeDir(node.Name)),
	)
}

// puller does not look up the registry of the image with which hosts are installed, since its name is made up.
type puller struct{ fakebootc.RegistryPuller }

func (p puller) Pull(ctx context.Context, request fakebootc.PullRequest) (fakebootc.Image, error) {
	if registry, _, _ := strings.Cut(fakebootc.InitialImage, "/"); strings.HasPrefix(request.Reference, registry+"/") {
		return fakebootc.Image{}, fmt.Errorf("pinging container registry %s: no such host", registry)
	}
	return p.RegistryPuller.Pull(ctx, request)
}

func randomID(bytes int) string {
	id := make([]byte, bytes)
	rand.Read(id)
	return hex.EncodeToString(id)
}

func (c *Cluster) nodeDir(name string) string { return filepath.Join(c.dir, "nodes", name) }

func (n *Node) close() error {
	n.end()
	<-n.ended
	return n.Host.Close()
}

// SetReady sets what the kubelet says of itself, from now on. Its pods run either way.
func (n *Node) SetReady(ready bool) {
	n.kubelet.change(func(k *kubelet) { k.notReady = !ready })
}

// DelayStatus keeps the Node's status as it is, even through a reboot, until
// release is called. So does a real one stay for most of a minute if its kubelet is late.
func (n *Node) DelayStatus() (release func()) {
	n.kubelet.change(func(k *kubelet) { k.delayed = true })
	return func() { n.kubelet.change(func(k *kubelet) { k.delayed = false }) }
}

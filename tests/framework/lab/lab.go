//go:build linux

package lab

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"golang.org/x/sync/errgroup"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"bootlace/hack/tools"
	"bootlace/tests/framework/fakebootc"
	"bootlace/tests/framework/fixtures/pki"
	"bootlace/tests/framework/lab/labinit"
)

// releases has one entry for each node: the three ways in which bootc's releases lock a staged image.
var releases = []fakebootc.Release{fakebootc.ReleaseOstreeLock, fakebootc.ReleaseUpgradeLock, fakebootc.ReleaseSwitchLock}

// programs are what the lab needs on PATH, each with its Debian package.
var programs = [][2]string{
	{"mmdebstrap", "mmdebstrap"}, {"docker-registry", "docker-registry"}, {"tinyproxy", "tinyproxy-bin"},
	{"ip", "iproute2"}, {"iptables", "iptables"}, {"nsenter", "util-linux"},
}

// Option changes what Start builds.
type Option func(*Lab)

// ForChaos readies a lab for StopAPIServer and Fill. Config then leads to the
// witness: a second API server on the same etcd, which nothing within the lab uses
// and which is never stopped. An API server that restarts forgets its history, so
// no watch of the first could be without gaps.
func ForChaos(l *Lab) { l.chaos = true }

// Lab is a running cluster.
type Lab struct {
	// Config reaches the API server, through loopback, as an administrator.
	Config *rest.Config
	Nodes  []*Node

	// OSRegistry wants a password, and nothing in the lab trusts its CA.
	OSRegistry *Registry
	// PublicRegistry has the pause and workload images. containerd trusts its CA.
	PublicRegistry *Registry
	// PrivateRegistry wants a password. containerd trusts its CA.
	PrivateRegistry *Registry
	// Proxies are two ways to OSRegistry, each with its own password and log.
	Proxies []*Proxy

	id        string
	chaos     bool
	dir       labinit.Dir
	bin       string
	source    string
	progress  io.Writer
	clusterCA *pki.CA
	client    kubernetes.Interface
	lock      *machineLock
	keeper    *keeperProcess
	services  []labinit.Service
	addNodes  func(context.Context, *labinit.Plan) error
}

// Start returns a lab whose nodes are Ready, once no other lab runs on the
// machine. It empties dir, and keeps its logs there. The lab runs until Close, or
// until this process ends.
func Start(ctx context.Context, dir string, progress io.Writer, options ...Option) (*Lab, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	if err := checkMachine(dir); err != nil {
		return nil, err
	}
	cgroups, err := labinit.FindCgroups()
	if err != nil {
		return nil, err
	}
	l := &Lab{id: rand.Text(), dir: labinit.Dir(dir), progress: progress}
	l.addNodes = l.addContainers
	for _, option := range options {
		option(l)
	}
	if l.lock, err = lockMachine(ctx, lockPath, lockRecord{PID: os.Getpid(), Dir: l.dir, Cgroups: cgroups}, progress); err != nil {
		return nil, err
	}
	if err := l.start(ctx, cgroups); err != nil {
		return nil, errors.Join(err, l.Close())
	}
	return l, nil
}

func checkMachine(dir string) error {
	if os.Geteuid() != 0 {
		return errors.New("the lab needs root, to make namespaces; the sandbox does not")
	}
	if strings.ContainsAny(dir, ":,") {
		return fmt.Errorf("the lab cannot run in %s: an overlay mount takes no path with a colon or comma", dir)
	}
	var errs []error
	for _, need := range programs {
		if _, err := exec.LookPath(need[0]); err != nil {
			errs = append(errs, fmt.Errorf("the lab needs %s on PATH, from the Debian package %s", need[0], need[1]))
		}
	}
	return errors.Join(errs...)
}

func (l *Lab) start(ctx context.Context, cgroups labinit.Cgroups) error {
	plan, err := l.prepare(ctx)
	if err != nil {
		return err
	}
	plan.Cgroups = cgroups

	fmt.Fprintf(l.progress, "Booting %d nodes; logs are in %s\n", len(l.Nodes), l.dir)
	if l.keeper, err = startKeeper(l.keeperProgram(), plan, l.lock.file); err != nil {
		return err
	}
	for _, registry := range l.registries() {
		registry.loopback = l.keeper.loopback[registry.address()]
	}
	if err := l.connect(); err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return l.pushWorkload(ctx) })
	group.Go(func() error { return l.AwaitNodes(ctx) })
	return group.Wait()
}

// prepare fetches, builds and writes all that the keeper needs.
func (l *Lab) prepare(ctx context.Context) (plan labinit.Plan, err error) {
	if l.source, err = tools.Root(); err != nil {
		return plan, err
	}
	if l.bin, err = Programs(ctx); err != nil {
		return plan, err
	}
	plan = labinit.Plan{Dir: l.dir, Forwards: l.apiAddresses(), SmallDisks: l.chaos}
	if err := errors.Join(os.RemoveAll(string(l.dir)), os.MkdirAll(l.dir.Path("logs"), 0o700), l.makeAuthorities()); err != nil {
		return plan, err
	}
	if err := l.build(ctx, "./tests/cmd/lab-init", l.keeperProgram()); err != nil {
		return plan, err
	}
	if plan.Services, err = l.controlPlane(); err != nil {
		return plan, err
	}
	for _, registry := range l.registries() {
		service, err := registry.service(l.dir)
		if err != nil {
			return plan, err
		}
		plan.Services, plan.Forwards = append(plan.Services, service), append(plan.Forwards, registry.address())
	}
	plan.Names = l.proxiedNames()
	l.Proxies = []*Proxy{newProxy(l.dir, 1), newProxy(l.dir, 2)}
	for _, proxy := range l.Proxies {
		service, err := proxy.service()
		if err != nil {
			return plan, err
		}
		plan.Services = append(plan.Services, service)
	}
	err = l.addNodes(ctx, &plan)
	l.services = plan.Services
	return plan, err
}

// Programs returns the folder with the control plane's programs, the kubelet and kubectl.
func Programs(ctx context.Context) (string, error) {
	return tools.Conda(ctx, tools.Etcd, tools.KubernetesServer, tools.KubernetesNode, tools.KubernetesClient)
}

func (l *Lab) addNode() *Node {
	number := len(l.Nodes) + 1
	node := &Node{Node: labinit.Node{Name: fmt.Sprintf("node-%d", number), Number: number}, lab: l}
	l.Nodes = append(l.Nodes, node)
	return node
}

func (l *Lab) makeAuthorities() error {
	cluster, clusterErr := pki.NewCA("lab cluster")
	system, systemErr := pki.NewCA("lab OS registry")
	containers, containersErr := pki.NewCA("lab container registries")
	l.clusterCA = cluster
	l.OSRegistry = newRegistry(l.dir, "os", 5000, system)
	l.PublicRegistry = newRegistry(l.dir, "public", 5001, containers)
	l.PublicRegistry.anonymous = true
	l.PrivateRegistry = newRegistry(l.dir, "private", 5002, containers)
	return errors.Join(clusterErr, systemErr, containersErr)
}

func (l *Lab) registries() []*Registry {
	return []*Registry{l.OSRegistry, l.PublicRegistry, l.PrivateRegistry}
}

func (l *Lab) connect() (err error) {
	if err := writeKubeconfig(l.Kubeconfig(), l.keeper.loopback[l.apiAddresses()[0]], l.clusterCA, "admin", "system:masters"); err != nil {
		return err
	}
	if l.Config, err = clientcmd.BuildConfigFromFlags("", l.Kubeconfig()); err != nil {
		return err
	}
	l.Config.QPS = -1
	l.client, err = kubernetes.NewForConfig(l.Config)
	return err
}

// Close ends every process of the lab, and so its namespaces and mounts, and
// removes its cgroups. The logs stay.
func (l *Lab) Close() error {
	if l.keeper != nil {
		l.keeper.stop()
	}
	return l.lock.release()
}

// Node returns the node with that name.
func (l *Lab) Node(name string) (*Node, error) {
	var names []string
	for _, node := range l.Nodes {
		if node.Name == name {
			return node, nil
		}
		names = append(names, node.Name)
	}
	return nil, fmt.Errorf("the lab has no node %q, only %s", name, strings.Join(names, ", "))
}

// Dir returns the folder with the lab's logs.
func (l *Lab) Dir() string { return string(l.dir) }

// Kubeconfig returns the path of an administrator's kubeconfig.
func (l *Lab) Kubeconfig() string { return l.dir.Path("kubeconfig") }

// Kubectl returns the path of a kubectl of the cluster's version.
func (l *Lab) Kubectl() string { return filepath.Join(l.bin, "kubectl") }

// AuditLog returns the path of the API server's record of requests, one JSON event a line.
func (l *Lab) AuditLog() string { return l.dir.Log("audit") }

func (l *Lab) keeperProgram() string { return l.dir.Path("keeper") }

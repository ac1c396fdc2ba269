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

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"golang.org/x/sync/errgroup"

	"bootlace/hack/tools"
	"bootlace/tests/framework/apiserver"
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
	// Admin reaches the API server through loopback.
	apiserver.Admin
	Nodes []*Node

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
	lock      *machineLock
	labInit   *initProcess
	services  []labinit.Service
	addNodes  func(context.Context, *labinit.Plan) error
	// The two images are built once, however often they are pushed.
	workload, bootlace v1.Image
}

// Start returns a lab whose nodes are Ready, once no other lab runs on the
// machine. It empties dir, and keeps its logs there. The lab runs until Close, or
// until this process ends.
func Start(ctx context.Context, dir string, progress io.Writer, options ...Option) (*Lab, error) {
	dir, err := resolve(dir)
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

// resolve makes the folder, and returns its path without links. The nodes' files are read
// through /proc/PID/root, where an absolute link would lead back out of the lab's mounts.
func resolve(dir string) (string, error) {
	dir, err := filepath.Abs(dir)
	if err := errors.Join(err, os.MkdirAll(dir, 0o700)); err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(dir)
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
	if l.labInit, err = startInit(l.initProgram(), plan, l.lock.file); err != nil {
		return err
	}
	for _, registry := range l.registries() {
		registry.loopback = l.Loopback(registry.address())
	}
	if l.Admin, err = apiserver.NewAdmin(l.dir.Path("kubeconfig"), l.Loopback(l.apiAddresses()[0]), l.clusterCA, l.bin); err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return l.fillPublicRegistry(ctx) })
	for _, node := range l.Nodes {
		group.Go(func() error { return node.AwaitReady(ctx) })
	}
	return group.Wait()
}

// prepare fetches, builds and writes all that the lab init needs.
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
	if err := l.build(ctx, "./tests/cmd/lab-init", l.initProgram()); err != nil {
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

// Close ends every process of the lab, and so its namespaces and mounts, and
// removes its cgroups. The logs stay.
func (l *Lab) Close() error {
	if l.labInit != nil {
		l.labInit.stop()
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

// AuditLog returns the path of the API server's record of requests, one JSON event a line.
func (l *Lab) AuditLog() string { return l.dir.Log("audit") }

func (l *Lab) initProgram() string { return l.dir.Path("lab-init") }

//go:build linux

package lab

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"

	"bootlace/tests/framework/fixtures/pki"
	"bootlace/tests/framework/lab/labinit"
)

// ErrNotRunning means that there was no process to kill.
var ErrNotRunning = errors.New("it is not running")

var errNoChaos = errors.New("the lab was not started with ForChaos")

// Kill sends SIGKILL to the node's process that was started as program, such as
// "/daemon", and waits until it has ended.
func (n *Node) Kill(ctx context.Context, program string) error {
	first, err := n.init()
	if err != nil {
		return err
	}
	defer first.Close()
	err = n.lab.kill(ctx, func(p process) bool { return p.arguments()[0] == program && p.descendsFrom(first) })
	if err != nil {
		return fmt.Errorf("killing %s on %s: %w", program, n.Name, err)
	}
	return nil
}

// StopAPIServer kills the cluster's API server, and keeps it down until StartAPIServer.
func (l *Lab) StopAPIServer(ctx context.Context) error {
	if !l.chaos {
		return errNoChaos
	}
	return l.stopService(ctx, apiServerName)
}

// StartAPIServer returns once the cluster's API server is ready again.
func (l *Lab) StartAPIServer(ctx context.Context) error {
	return l.startService(ctx, apiServerName, l.PingAPIServer)
}

// StopRegistry kills a registry, and keeps it down until StartRegistry. Its images stay.
func (l *Lab) StopRegistry(ctx context.Context, registry *Registry) error {
	return l.stopService(ctx, registry.name)
}

// StartRegistry returns once the registry answers again.
func (l *Lab) StartRegistry(ctx context.Context, registry *Registry) error {
	return l.startService(ctx, registry.name, registry.ping)
}

// RotateOSRegistryCA restarts OSRegistry with a certificate from a new CA, which nothing trusts yet.
func (l *Lab) RotateOSRegistryCA(ctx context.Context) (err error) {
	registry := l.OSRegistry
	if registry.CA, err = pki.NewCA("lab OS registry " + rand.Text()[:4]); err != nil {
		return err
	}
	return errors.Join(l.StopRegistry(ctx, registry), registry.writeCertificate(), l.StartRegistry(ctx, registry))
}

func (l *Lab) stopService(ctx context.Context, name string) error {
	if err := os.WriteFile(l.dir.Stopped(name), nil, 0o600); err != nil {
		return err
	}
	return l.KillService(ctx, name)
}

func (l *Lab) startService(ctx context.Context, name string, ping func(context.Context) error) error {
	if err := os.Remove(l.dir.Stopped(name)); err != nil {
		return err
	}
	return l.await(ctx, ping)
}

// PingAPIServer fails unless the cluster's API server, which is never the witness, is ready.
func (l *Lab) PingAPIServer(ctx context.Context) error {
	config := rest.CopyConfig(l.Config)
	config.Host = "https://" + l.Loopback(apiAddress)
	api, err := discovery.NewDiscoveryClientForConfig(config)
	if err != nil {
		return err
	}
	return api.RESTClient().Get().AbsPath("/readyz").MaxRetries(0).Do(ctx).Error()
}

// KillService kills one of the lab init's services. The lab init starts it again.
func (l *Lab) KillService(ctx context.Context, name string) error {
	i := slices.IndexFunc(l.services, func(service labinit.Service) bool { return service.Name == name })
	if i < 0 {
		return fmt.Errorf("the lab has no service %q", name)
	}
	cmdline := strings.Join(l.services[i].Command, "\x00") + "\x00"
	if err := l.kill(ctx, func(p process) bool { return p.isChildOf(l.labInit.process.Pid) && p.read("cmdline") == cmdline }); err != nil {
		return fmt.Errorf("killing %s: %w", name, err)
	}
	return nil
}

func (l *Lab) kill(ctx context.Context, wanted func(process) bool) error {
	victim, found := findProcess(wanted)
	if !found {
		return ErrNotRunning
	}
	defer victim.Close()
	if err := victim.kill(); err != nil {
		return fmt.Errorf("%w: %w", ErrNotRunning, err)
	}
	return l.await(ctx, func(context.Context) error {
		if victim.read("cmdline") != "" {
			return errors.New("it still runs")
		}
		return nil
	})
}

// arguments has at least one element.
func (p process) arguments() []string { return strings.Split(p.read("cmdline"), "\x00") }

func (p process) descendsFrom(ancestor process) bool {
	parent := parentLine.FindStringSubmatch(p.read("status"))
	if parent == nil {
		return false
	}
	dir := "/proc/" + parent[1]
	if dir == ancestor.Name() {
		return ancestor.read("status") != "" // or the number may be another's by now
	}
	file, err := os.Open(dir)
	if err != nil {
		return false
	}
	defer file.Close()
	return process{file}.descendsFrom(ancestor)
}

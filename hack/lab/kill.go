//go:build linux

package lab

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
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
	if err := os.WriteFile(l.dir.Stopped(apiServerName), nil, 0o600); err != nil {
		return err
	}
	if err := l.killService(ctx, apiPortFlag); err != nil {
		return fmt.Errorf("stopping the API server: %w", err)
	}
	return nil
}

// StartAPIServer returns once the cluster's API server is ready again.
func (l *Lab) StartAPIServer(ctx context.Context) error {
	if err := os.Remove(l.dir.Stopped(apiServerName)); err != nil {
		return err
	}
	return l.await(ctx, l.PingAPIServer)
}

// PingAPIServer fails unless the cluster's API server, which is never the witness, is ready.
func (l *Lab) PingAPIServer(ctx context.Context) error {
	config := rest.CopyConfig(l.Config)
	config.Host = "https://" + l.keeper.loopback[apiAddress]
	client, err := kubernetes.NewForConfig(config)
	if err != nil {
		return err
	}
	return client.RESTClient().Get().AbsPath("/readyz").MaxRetries(0).Do(ctx).Error()
}

// killService kills the keeper's service that has this argument.
func (l *Lab) killService(ctx context.Context, argument string) error {
	return l.kill(ctx, func(p process) bool {
		return p.isChildOf(l.keeper.process.Pid) && slices.Contains(p.arguments(), argument)
	})
}

func (l *Lab) kill(ctx context.Context, wanted func(process) bool) error {
	victim, found, err := findProcess(wanted)
	if err != nil {
		return err
	}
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

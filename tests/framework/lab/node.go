//go:build linux

package lab

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"bootlace/tests/framework/fakebootc"
	"bootlace/tests/framework/lab/labinit"
)

// Node is one of the lab's machines.
type Node struct {
	labinit.Node
	Machine
	// Release is that of a container's fake bootc.
	Release fakebootc.Release

	lab *Lab
}

// Machine is what a node runs on. Node's own methods for its files, its power and
// its faults are for the lab's containers alone.
type Machine interface {
	// Run runs a command as root. A command that fails is a Result, not an error.
	Run(ctx context.Context, argv ...string) (Result, error)
	// Journal returns what journalctl prints with these arguments, of all boots.
	Journal(ctx context.Context, args ...string) (string, error)
	// Boots returns the machine's boots, oldest first, even while it is down.
	Boots() ([]fakebootc.Boot, error)
}

// container is a Machine that is a set of namespaces.
type container struct{ *Node }

func (n container) Boots() ([]fakebootc.Boot, error) { return n.Host().Journal() }

// Host returns the node's bootc. Its Root has the node's /run and /var and nothing
// else, and can be read while the node is down.
func (n *Node) Host() fakebootc.Host {
	return fakebootc.Host{Root: fmt.Sprintf("/proc/%d/root%s", n.lab.labInit.process.Pid, n.lab.dir.Memory(n.Name))}
}

// KubeletCredentials returns the path, from outside the node, of its kubelet's config.json.
func (n *Node) KubeletCredentials() string { return n.Host().Root + "/var/lib/kubelet/config.json" }

func (n *Node) token() string { return n.lab.id + "/" + n.Name }

func (n *Node) init() (process, error) {
	found, err := findInit(n.lab.labInit.process.Pid, n.token())
	if err != nil {
		return found, fmt.Errorf("%s: %w", n.Name, err)
	}
	return found, nil
}

// Result is the outcome of a command on a node.
type Result struct {
	Stdout, Stderr []byte
	ExitCode       int
}

func (n container) Run(ctx context.Context, argv ...string) (Result, error) {
	if len(argv) == 0 {
		return Result{}, errors.New("no command to run")
	}
	target, err := n.init()
	if err != nil {
		return Result{}, err
	}
	defer target.Close()
	return target.run(ctx, nodeNamespaces, argv...)
}

// Output runs a command that must succeed, and returns its trimmed output.
func (n *Node) Output(ctx context.Context, argv ...string) (string, error) {
	result, err := n.Run(ctx, argv...)
	return result.output(n.Name, argv, err)
}

func (r Result) output(where string, argv []string, err error) (string, error) {
	if err == nil && r.ExitCode != 0 {
		err = fmt.Errorf("%s: %q exited with %d: %s", where, argv, r.ExitCode, bytes.TrimSpace(r.Stderr))
	}
	return strings.TrimSpace(string(r.Stdout)), err
}

// PowerOff cuts the node's power: nothing shuts down, and nothing is finalized.
func (n *Node) PowerOff(ctx context.Context) error {
	off := n.lab.dir.PowerOff(n.Name)
	if _, err := os.Stat(off); err == nil {
		return nil
	}
	// A node that is between two boots is about to have an init again.
	var target process
	err := n.lab.await(ctx, func(context.Context) (err error) {
		target, err = n.init()
		return err
	})
	if err != nil {
		return err
	}
	defer target.Close()
	if err := os.WriteFile(off, nil, 0o600); err != nil {
		return err
	}
	if err := target.kill(); err != nil {
		return fmt.Errorf("powering off %s: %w", n.Name, err)
	}
	return n.Host().Crash(ctx)
}

// PowerOn lets a node that is off boot. It does not wait for that.
func (n *Node) PowerOn() error { return os.RemoveAll(n.lab.dir.PowerOff(n.Name)) }

// Journal works while the node is down.
func (n container) Journal(ctx context.Context, args ...string) (string, error) {
	output, err := labinit.JournalCommand(ctx, n.lab.initProgram(), n.lab.dir, n.Name, args...).CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("reading the journal of %s: %w: %s", n.Name, err, output)
	}
	return string(output), nil
}

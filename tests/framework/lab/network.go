//go:build linux

package lab

import (
	"context"
	"fmt"
	"os"
	"regexp"
	"strconv"
)

// CutNetwork drops, without a word, all that passes between the node or its pods
// and the control plane, the registries or other nodes' pods. Reboots do not undo it.
func (n *Node) CutNetwork(ctx context.Context) error { return n.dropRules(ctx, "--append") }

// RestoreNetwork undoes CutNetwork.
func (n *Node) RestoreNetwork(ctx context.Context) error { return n.dropRules(ctx, "--delete") }

func (n *Node) dropRules(ctx context.Context, verb string) error {
	for _, rule := range []struct{ chain, side string }{
		{"INPUT", "--source"}, {"OUTPUT", "--destination"}, {"FORWARD", "--source"}, {"FORWARD", "--destination"},
	} {
		if _, err := n.lab.iptables(ctx, verb, rule.chain, rule.side, n.Address()+","+n.PodRange(), "--jump", "DROP"); err != nil {
			return err
		}
	}
	return nil
}

// Stall drops all that the node sends to a registry, so that a pull hangs, until resume is called.
func (n *Node) Stall(ctx context.Context, registry *Registry) (resume func(context.Context) error, err error) {
	rule := func(ctx context.Context, verb string) error {
		_, err := n.lab.iptables(ctx, verb, "INPUT", "--source", n.Address(),
			"--protocol", "tcp", "--destination-port", strconv.Itoa(registry.port), "--jump", "DROP")
		return err
	}
	return func(ctx context.Context) error { return rule(ctx, "--delete") }, rule(ctx, "--append")
}

// LostPackets reports whether the present cut has dropped anything that the node sent.
func (n *Node) LostPackets(ctx context.Context) (bool, error) {
	rules, err := n.lab.iptables(ctx, "--list-rules", "INPUT", "--verbose")
	return regexp.MustCompile(`-s ` + regexp.QuoteMeta(n.Address()) + `/32 .*-c [1-9]`).MatchString(rules), err
}

// iptables runs in the lab init's network namespace.
func (l *Lab) iptables(ctx context.Context, args ...string) (string, error) {
	dir, err := os.Open(fmt.Sprintf("/proc/%d", l.labInit.process.Pid))
	if err != nil {
		return "", err
	}
	defer dir.Close()
	result, err := process{dir}.run(ctx, []string{"net"}, append([]string{"iptables"}, args...)...)
	return result.output("the lab's firewall", args, err)
}

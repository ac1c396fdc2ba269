//go:build linux

package labtest

import (
	"fmt"
	"strings"
	"time"
)

const tailLines = 60

// reportFailure prints what is needed to understand a failed test, once.
func (c *Cluster) reportFailure() {
	if !c.t.Failed() {
		return
	}
	c.reported.Do(func() {
		c.printKubectl("get", "bootcnodepools,bootcnodes", "--output=yaml")
		c.printKubectl("get", "nodes,pods,jobs,poddisruptionbudgets", "--all-namespaces", "--output=wide")
		c.printKubectl("events", "--all-namespaces", "--types=Warning")
		c.printPodLogs()
		for _, node := range c.nodes {
			journal, err := node.Journal(c.ctx, fmt.Sprintf("--since=@%d", c.began.Unix()), "--output=short-precise")
			c.print("journal of "+node.Name, tail(journal), err)
		}
		c.t.Logf("All logs, the API's audit log among them, are in %s", c.Dir())
	})
}

func (c *Cluster) printKubectl(args ...string) {
	output, err := c.Kubectl(c.ctx, append(args, "--request-timeout=30s")...)
	c.print("kubectl "+strings.Join(args, " "), output, err)
}

// printPodLogs leaves out containers that have said nothing since the test began.
func (c *Cluster) printPodLogs() {
	logs, err := c.PodLogs("")
	if err != nil {
		c.print("pod logs", "", err)
	}
	began := c.began.UTC().Format(time.RFC3339Nano)
	for _, log := range logs {
		lines := strings.Split(strings.TrimSpace(log.Text), "\n")
		if lines[len(lines)-1] >= began {
			c.print(log.Name+" on "+log.Node, tail(log.Text), nil)
		}
	}
}

func (c *Cluster) print(title, text string, err error) {
	fmt.Fprintf(c.t.Output(), "\n===== %s\n%s\n", title, text)
	if err != nil {
		fmt.Fprintln(c.t.Output(), err)
	}
}

func tail(text string) string {
	lines := strings.Split(strings.TrimSpace(text), "\n")
	return strings.Join(lines[max(0, len(lines)-tailLines):], "\n")
}

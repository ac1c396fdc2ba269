//go:build e2e && linux

package bench

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"bootlace/tests/framework/lab"
	"bootlace/tests/framework/lab/labtest"
)

const (
	memoryGoal mebibytes = 18
	memoryPoll           = 50 * time.Millisecond
)

type mebibytes float64

// memory is a process's resident set, as its kernel counts it.
type memory struct {
	peak, current mebibytes
	// private is the part of current that is not pages of the program's file.
	private mebibytes
}

func (m memory) String() string {
	return fmt.Sprintf("%.1f / %.1f / %.1f", m.peak, m.current, m.private)
}

// daemon is the folder in /proc of a node's daemon.
type daemon struct{ proc *os.Root }

// findDaemon waits until the node has a daemon. It is read from outside, since
// entering the node would take time from what is being timed.
func findDaemon(t *testing.T, node *lab.Node) (found daemon) {
	t.Helper()
	command := []byte("/daemon\x00--node-name=" + node.Name + "\x00")
	require.EventuallyWithT(t, func(t *assert.CollectT) {
		files, err := filepath.Glob("/proc/[0-9]*/cmdline")
		require.NoError(t, err)
		for _, file := range files {
			if line, _ := os.ReadFile(file); bytes.HasPrefix(line, command) {
				found.proc, err = os.OpenRoot(filepath.Dir(file))
				require.NoError(t, err)
				return
			}
		}
		t.Errorf("%s has no daemon", node.Name)
	}, time.Minute, memoryPoll)
	t.Cleanup(func() { found.proc.Close() })
	return found
}

var containerScope = regexp.MustCompile(`cri-containerd-[0-9a-f]+\.scope`)

// scope returns the systemd unit of the daemon's container.
func (d daemon) scope(t *testing.T) string {
	t.Helper()
	cgroups, err := d.proc.ReadFile("cgroup")
	require.NoError(t, err)
	require.Regexp(t, containerScope, string(cgroups))
	return string(containerScope.Find(cgroups))
}

var memoryLines = regexp.MustCompile(`(?s)VmHWM:\s+(\d+) kB.*VmRSS:\s+(\d+) kB.*RssAnon:\s+(\d+) kB`)

// memory reports false once the process has ended.
func (d daemon) memory() (_ memory, running bool) {
	status, _ := d.proc.ReadFile("status")
	found := memoryLines.FindSubmatch(status)
	if found == nil {
		return memory{}, false
	}
	size := func(kibibytes []byte) mebibytes {
		n, _ := strconv.Atoi(string(kibibytes))
		return mebibytes(n) / 1024
	}
	return memory{peak: size(found[1]), current: size(found[2]), private: size(found[3])}, true
}

// lastMemory samples the process until it ends, or ctx does.
func (d daemon) lastMemory(ctx context.Context) (last memory) {
	for ctx.Err() == nil {
		sample, running := d.memory()
		if !running {
			break
		}
		last = sample
		time.Sleep(memoryPoll)
	}
	return last
}

// memoryLog has each node's memory at some moments.
type memoryLog struct {
	t       *testing.T
	nodes   []*lab.Node
	rows    [][]string
	highest mebibytes
}

func newMemoryLog(t *testing.T, c *labtest.Cluster) *memoryLog {
	heading := []string{"Daemon's memory, MiB: peak / current / private"}
	for _, node := range c.Nodes {
		heading = append(heading, node.Name)
	}
	return &memoryLog{t: t, nodes: c.Nodes, rows: [][]string{heading}}
}

func (l *memoryLog) sample(moment string) {
	l.t.Helper()
	var samples []memory
	for _, node := range l.nodes {
		sample, _ := findDaemon(l.t, node).memory()
		samples = append(samples, sample)
	}
	l.add(moment, samples)
}

// follow watches the present daemons. The function that it returns waits for them to end.
func (l *memoryLog) follow(moment string) (await func()) {
	l.t.Helper()
	var lasts []chan memory
	for _, node := range l.nodes {
		found, last := findDaemon(l.t, node), make(chan memory, 1)
		go func() { last <- found.lastMemory(l.t.Context()) }()
		lasts = append(lasts, last)
	}
	return func() {
		var samples []memory
		for _, last := range lasts {
			samples = append(samples, <-last)
		}
		l.add(moment, samples)
	}
}

func (l *memoryLog) add(moment string, samples []memory) {
	l.t.Helper()
	row := []string{moment}
	for i, sample := range samples {
		require.Positive(l.t, sample.peak, "%s's daemon could not be measured: %s", l.nodes[i].Name, moment)
		row, l.highest = append(row, sample.String()), max(l.highest, sample.peak)
	}
	l.rows = append(l.rows, row)
}

func (l *memoryLog) report() {
	l.t.Helper()
	l.t.Logf("\n%sHighest peak: %.1f MiB; the goal is at most %.0f MiB", table(l.rows), l.highest, memoryGoal)
}

//go:build linux

// Package labtest is the harness of test packages that run in the lab: one lab
// for the package, waits that say what they saw, and an account of the cluster
// when a test fails.
package labtest

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"

	"bootlace/hack/chart"
	"bootlace/hack/tools"
	"bootlace/tests/framework/fakebootc"
	"bootlace/tests/framework/invariants"
	"bootlace/tests/framework/lab"
)

const (
	// timeout bounds each wait. The longest is for a whole rollout.
	timeout      = 4 * time.Minute
	pollInterval = 300 * time.Millisecond
)

// shared is the lab of the package under test.
var shared *lab.Lab

// Step is something done before or after all of a package's tests.
type Step func(context.Context, *lab.Lab) error

// Main is a package's TestMain. It starts a lab with its logs in .cache/NAME,
// calls setup, runs the tests and then the final checks, and ends the lab, at an
// interrupt too.
func Main(m *testing.M, name string, setup Step, final ...Step) {
	MainWith(m, name, nil, setup, final...)
}

// MainWith is Main, with options for the lab.
func MainWith(m *testing.M, name string, options []lab.Option, setup Step, final ...Step) {
	if err := run(m, name, options, setup, final); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(m *testing.M, name string, options []lab.Option, setup Step, final []Step) (err error) {
	ctrllog.SetLogger(logr.Discard())
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	dir, err := tools.CachePath(name)
	if err != nil {
		return err
	}
	if shared, err = lab.Start(ctx, dir, os.Stderr, options...); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, shared.Close()) }()
	if err := setup(ctx, shared); err != nil {
		return err
	}

	finished := make(chan int)
	go func() { finished <- m.Run() }()
	select {
	case <-finished:
		for _, check := range final {
			err = errors.Join(err, check(ctx, shared))
		}
		return err // if nil, the test binary exits with the code of m.Run
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// NoPasswordLeaked is a final Step. It searches all that the tests left behind.
func NoPasswordLeaked(ctx context.Context, l *lab.Lab) error {
	passwords := l.Passwords()
	places, err := l.Search(ctx, passwords...)
	if err != nil {
		return err
	}
	if len(places) > 0 {
		return fmt.Errorf("FAIL: a password has leaked, into: %s", strings.Join(places, "; "))
	}
	fmt.Printf("No log, journal, event or status has any of the %d passwords\n", len(passwords))
	return nil
}

// Cluster is one test's hold on the lab. Its methods fail that test.
type Cluster struct {
	*lab.Lab
	// Timeout bounds each Await.
	Timeout time.Duration

	nodes    []*lab.Node
	t        *testing.T
	ctx      context.Context
	began    time.Time
	reported sync.Once
}

// Use gives the test the lab, once all its nodes are Ready. Such tests take turns.
func Use(t *testing.T) *Cluster {
	t.Helper()
	return UseOnly(t, shared.Nodes...)
}

// UseOnly is Use for a test that leaves the other nodes to other tests.
func UseOnly(t *testing.T, nodes ...*lab.Node) *Cluster {
	t.Helper()
	c := &Cluster{Lab: shared, Timeout: timeout, nodes: nodes, t: t, ctx: context.WithoutCancel(t.Context()), began: time.Now()}
	t.Cleanup(c.reportFailure)
	for _, node := range nodes {
		require.NoError(t, node.AwaitReady(c.ctx))
	}
	return c
}

// Taken returns the nodes that the test has to itself.
func (c *Cluster) Taken() []*lab.Node { return c.nodes }

// Context lasts through the test's cleanups, unlike the test's own.
func (c *Cluster) Context() context.Context { return c.ctx }

// Cleanup is the test's Cleanup, but a failure is reported before undo changes the cluster.
func (c *Cluster) Cleanup(undo func(ctx context.Context)) {
	c.t.Cleanup(func() {
		c.reportFailure()
		undo(c.ctx)
	})
}

// Await ends the test unless all of check's assertions come to hold together.
func (c *Cluster) Await(what string, check func(t *assert.CollectT)) {
	c.t.Helper()
	require.EventuallyWithT(c.t, check, c.Timeout, pollInterval, "waiting until %s", what)
	c.Say(what)
}

// Say adds a line to the test's timeline.
func (c *Cluster) Say(what string) {
	fmt.Fprintf(c.t.Output(), "%4.0f s: %s\n", time.Since(c.began).Seconds(), what)
}

// KeepPromises watches the hosts and the API until the test ends, and fails it for each broken promise.
func (c *Cluster) KeepPromises(rules invariants.Rules) *invariants.Watcher {
	c.t.Helper()
	hosts := map[string]invariants.Host{}
	for _, node := range c.nodes {
		hosts[node.Name] = bootLog{node}
	}
	watcher, err := invariants.Watch(c.ctx, c.Config, hosts, rules)
	require.NoError(c.t, err)
	c.Cleanup(func(ctx context.Context) {
		defer watcher.Stop()
		assert.NoError(c.t, watcher.Verify(ctx))
	})
	return watcher
}

// bootLog is an invariants.Host.
type bootLog struct{ lab.Machine }

func (m bootLog) Journal() ([]fakebootc.Boot, error) { return m.Boots() }

// Upgrade gives the lab's release these values, or installs it, and waits for the controller that has them.
func (c *Cluster) Upgrade(values chart.Values) {
	c.t.Helper()
	require.NoError(c.t, c.Apply(c.ctx, values))
	require.NoError(c.t, c.AwaitController(c.ctx))
	c.Say("the release has its values")
}

// Output runs a command on a node, where it must succeed.
func (c *Cluster) Output(node *lab.Node, argv ...string) string {
	c.t.Helper()
	output, err := node.Output(c.ctx, argv...)
	require.NoError(c.t, err)
	return output
}

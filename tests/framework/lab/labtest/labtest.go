//go:build linux

package labtest

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/controller-runtime/pkg/client"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"

	"bootlace/controller/api/v1alpha1"
	"bootlace/hack/tools"
	"bootlace/tests/framework/fakebootc"
	"bootlace/tests/framework/invariants"
	"bootlace/tests/framework/lab"
)

const (
	// patience bounds each wait. The longest is for a whole rollout.
	patience     = 4 * time.Minute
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

// Cluster is one test's hold on the lab. Its methods fail that test.
type Cluster struct {
	*lab.Lab
	Client client.Client
	// Patience bounds each Await.
	Patience time.Duration

	nodes    []*lab.Node
	t        *testing.T
	ctx      context.Context
	began    time.Time
	reported sync.Once
}

// Use gives the test the lab, once all its nodes are Ready. Tests take turns.
func Use(t *testing.T) *Cluster {
	t.Helper()
	return UseOnly(t, shared.Nodes...)
}

// UseOnly is Use for a test that leaves the other nodes to other tests.
func UseOnly(t *testing.T, nodes ...*lab.Node) *Cluster {
	t.Helper()
	scheme := runtime.NewScheme()
	require.NoError(t, clientgoscheme.AddToScheme(scheme))
	require.NoError(t, v1alpha1.AddToScheme(scheme))
	api, err := client.New(shared.Config, client.Options{Scheme: scheme})
	require.NoError(t, err)

	c := &Cluster{Lab: shared, Client: api, Patience: patience, nodes: nodes, t: t, ctx: context.WithoutCancel(t.Context()), began: time.Now()}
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

// Cleanup is the test's Cleanup, but a failure is reported before undo changes the scene.
func (c *Cluster) Cleanup(undo func(ctx context.Context)) {
	c.t.Cleanup(func() {
		c.reportFailure()
		undo(c.ctx)
	})
}

// Await ends the test unless all of check's assertions come to hold together.
func (c *Cluster) Await(what string, check func(t *assert.CollectT)) {
	c.t.Helper()
	require.EventuallyWithT(c.t, check, c.Patience, pollInterval, "waiting until %s", what)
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

// bootLog is a promises.Host.
type bootLog struct{ lab.Machine }

func (m bootLog) Journal() ([]fakebootc.Boot, error) { return m.Boots() }

// Output runs a command on a node, where it must succeed.
func (c *Cluster) Output(node *lab.Node, argv ...string) string {
	c.t.Helper()
	output, err := node.Output(c.ctx, argv...)
	require.NoError(c.t, err)
	return output
}

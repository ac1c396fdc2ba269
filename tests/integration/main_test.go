// Package integration tests the controller, the daemon and the chart together, in the sandbox.
package integration

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"runtime/debug"
	"sync"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"bootlace/hack/chart"
	"bootlace/tests/framework/invariants"
	"bootlace/tests/framework/sandbox"
)

const (
	// sharedFixtures is how many tests run at once in the shared cluster. More would
	// only queue for two cores, and use up each other's timeouts.
	sharedFixtures = 6
	// privateClusters is how many clusters are lent to tests that disturb the controller.
	privateClusters = 3

	allowedNamespace = sandbox.TeamNamespace
)

// cluster is a sandbox with the chart installed. It starts when a test first needs it.
type cluster struct {
	*sandbox.Cluster
	values  chart.Values
	watcher *invariants.Watcher

	once sync.Once
	err  error
}

var (
	workDir  string
	clusters []*cluster
	// A test takes a cluster from one of these, and gives it back when it ends.
	shared  = make(chan *cluster, sharedFixtures)
	private = make(chan *cluster, privateClusters)
)

func TestMain(m *testing.M) {
	// The two channels bound the load. A test that waits at one must not keep others from the other.
	if err := flag.Set("test.parallel", "1000"); err != nil {
		panic(err)
	}
	// Processor time is scarcer than memory.
	debug.SetGCPercent(400)
	os.Exit(run(m))
}

func run(m *testing.M) int {
	var err error
	if workDir, err = os.MkdirTemp("", "bootlace-test-"); err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	common := newCluster()
	for range sharedFixtures {
		shared <- common
	}
	for range privateClusters {
		// A killed leader would keep its successor waiting for the lease.
		private <- newCluster("--leader-elect=false")
	}

	interrupted, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	finished := make(chan int, 1)
	go func() { finished <- m.Run() }()
	code := 1
	select {
	case code = <-finished:
	case <-interrupted.Done():
	}
	if err := closeClusters(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	return code
}

func newCluster(controllerArgs ...string) *cluster {
	c := &cluster{values: chart.Values{
		PullSecretNamespaces: []string{allowedNamespace},
		TrustedCA:            chart.TrustedCA{ConfigMap: sandbox.RegistryCA},
		Controller:           chart.Component{ExtraArgs: controllerArgs},
	}}
	clusters = append(clusters, c)
	return c
}

func (c *cluster) start(ctx context.Context) error {
	dir, err := os.MkdirTemp(workDir, "")
	if err != nil {
		return err
	}
	if c.Cluster, err = sandbox.Start(ctx, dir); err != nil {
		return err
	}
	if err := c.Install(ctx, c.values); err != nil {
		return err
	}
	c.watcher, err = invariants.Watch(ctx, c.Config, nil, invariants.Rules{})
	return err
}

// takeCluster gives the test a cluster until it ends.
func takeCluster(t *testing.T, idle chan *cluster) *cluster {
	t.Helper()
	c := <-idle
	t.Cleanup(func() { idle <- c })
	c.once.Do(func() { c.err = c.start(context.WithoutCancel(t.Context())) })
	require.NoError(t, c.err, "starting the sandbox")
	return c
}

func closeClusters() error {
	var errs []error
	for _, c := range clusters {
		c.once.Do(func() { c.err = errors.New("the tests were interrupted") })
		if c.watcher != nil {
			c.watcher.Stop()
		}
		if c.Cluster != nil {
			errs = append(errs, c.Close())
		}
	}
	return errors.Join(append(errs, os.RemoveAll(workDir))...)
}

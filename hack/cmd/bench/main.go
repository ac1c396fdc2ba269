// Command bench measures what one rollout costs in a cluster of simulated nodes.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"bootlace/hack/scale"
)

func main() {
	settings := scale.Settings{Progress: os.Stderr}
	flag.IntVar(&settings.Nodes, "nodes", 1000, "simulated nodes")
	flag.IntVar(&settings.Pods, "pods", 0, "pods beside the daemons, which the rollout evicts")
	flag.IntVar(&settings.SecretsMiB, "secrets-mib", 0, "MiB of unrelated Secrets in an allowed namespace")
	flag.DurationVar(&settings.Idle, "idle", 10*time.Second, "how long to watch the idle controller")
	flag.BoolVar(&settings.OldEtcd, "old-etcd", false, "use the sandbox's etcd 3.4, with which the API server answers no current list from its cache")
	flag.StringVar(&settings.Profiles, "profiles", "", "`folder` for the controller's profiles of the rollout")
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, settings)
	if ctx.Err() != nil {
		err = errors.New("interrupted; the cluster is removed")
	}
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, settings scale.Settings) (err error) {
	dir, err := os.MkdirTemp("", "bootlace-bench-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	report, err := scale.Measure(ctx, dir, settings)
	if err != nil {
		return err
	}
	return report.Print(os.Stdout)
}

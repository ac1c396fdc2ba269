// Command bench measures what one rollout costs in a cluster of simulated nodes.
package main

import (
	"context"
	"flag"
	"os"
	"time"

	"k8s.io/apimachinery/pkg/util/intstr"

	"bootlace/tests/bench/scale"
	"bootlace/tests/framework/scratch"
)

func main() {
	settings := scale.Settings{Progress: os.Stderr}
	flag.IntVar(&settings.Nodes, "nodes", 1000, "simulated nodes")
	budget := flag.String("budget", "5%", "the pool's maxUnavailable")
	flag.IntVar(&settings.Rounds, "rounds", 3, "how often the controller and the floor take turns")
	flag.IntVar(&settings.Pods, "pods", 0, "pods beside the daemons, which the rollout evicts")
	flag.IntVar(&settings.SecretsMiB, "secrets-mib", 0, "MiB of unrelated Secrets in an allowed namespace")
	flag.DurationVar(&settings.Idle, "idle", 10*time.Second, "how long to watch the idle controller")
	flag.BoolVar(&settings.OldEtcd, "old-etcd", false, "use the sandbox's etcd 3.4, with which the API server answers no current list from its cache")
	flag.StringVar(&settings.Profiles, "profiles", "", "`folder` for the controller's profiles of the rollout")
	fanOut := flag.Bool("fan-out", false, "measure no rollout, but what 500 pools cost a registry, and 5,000 watchers a rotation")
	flag.Parse()
	settings.Budget = intstr.Parse(*budget)

	scratch.Main("bench", func(ctx context.Context, dir string) error {
		if *fanOut {
			figures := scale.FanOut{Pools: 500, Watchers: 5000, Window: 30 * time.Second}
			err := figures.Measure(ctx, dir, os.Stderr)
			if err == nil {
				figures.Print(os.Stdout)
			}
			return err
		}
		report, err := scale.Measure(ctx, dir, settings)
		if err != nil {
			return err
		}
		return report.Print(os.Stdout)
	})
}

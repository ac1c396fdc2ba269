// Command bench measures what one rollout costs in a cluster of simulated nodes.
package main

import (
	"context"
	"flag"
	"os"
	"time"

	"bootlace/tests/bench/scale"
	"bootlace/tests/framework/scratch"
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

	scratch.Main("bench", func(ctx context.Context, dir string) error {
		report, err := scale.Measure(ctx, dir, settings)
		if err != nil {
			return err
		}
		return report.Print(os.Stdout)
	})
}

// Command tools fetches or builds the programs that `make test` runs, which the
// tests would otherwise do on first use.
package main

import (
	"context"
	"errors"
	"fmt"

	"bootlace/hack/tools"
)

func main() { tools.Main("tools", run) }

func run(ctx context.Context) error {
	return errors.Join(
		printPath(tools.ControlPlane(ctx)),
		printPath(tools.CurrentEtcd(ctx)),
		printPath(tools.Conda(ctx, tools.Prometheus)),
		printPath(tools.Promtool(ctx)),
		printPath(tools.Conda(ctx, tools.Cosign2)),
		printPath(tools.Conda(ctx, tools.Cosign3)),
	)
}

func printPath(path string, err error) error {
	if err == nil {
		fmt.Println(path)
	}
	return err
}

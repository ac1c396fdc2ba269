// Command tools fetches or builds the programs that `make test` runs, which the
// tests would otherwise do on first use.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"

	"bootlace/hack/tools"
)

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "tools:", err)
		os.Exit(1)
	}
}

func run() error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()

	return errors.Join(
		printPath(tools.ControlPlane(ctx)),
		printPath(tools.CurrentEtcd(ctx)),
		printPath(tools.Conda(ctx, tools.Prometheus)),
		printPath(tools.Promtool(ctx)),
	)
}

func printPath(path string, err error) error {
	if err == nil {
		fmt.Println(path)
	}
	return err
}

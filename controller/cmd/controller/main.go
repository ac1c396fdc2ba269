// Command controller rolls bootc images out to pools of nodes.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"

	"bootlace/controller/api/proxy"
	"bootlace/controller/app"
	"bootlace/controller/options"
	"bootlace/controller/process"
)

// gcPercent is low because most of the heap is the copy of the cluster, which the default would double.
const gcPercent = 70

func main() {
	process.TuneRuntime(gcPercent)
	if err := run(); err != nil && !errors.Is(err, flag.ErrHelp) {
		fmt.Fprintln(os.Stderr, "controller:", err)
		os.Exit(1)
	}
}

func run() error {
	opts, err := options.Parse(os.Args[1:], os.Stderr)
	if err != nil {
		return err
	}
	opts.EnvironmentProxy = proxy.FromEnvironment(os.Getenv)
	config, err := process.RESTConfig(opts.Kubeconfig)
	if err != nil {
		return err
	}
	log := process.Log(opts.Verbosity)
	ctrllog.SetLogger(log)

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	return app.Run(ctx, config, opts, log)
}

// Command controller rolls bootc images out to pools of nodes.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	stdlog "log"
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	"github.com/go-logr/logr"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"

	"bootlace/controller/api/proxy"
	"bootlace/controller/app"
	"bootlace/controller/options"
	"bootlace/controller/process"
)

// gcPercent is low because most of the heap is the copy of the cluster, which the default would double.
const gcPercent = 50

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
	// net/http logs each failed handshake there, and anyone can make one with the metrics server fail.
	stdlog.SetFlags(0)
	stdlog.SetOutput(slog.NewLogLogger(logr.ToSlogHandler(log.V(1)), slog.LevelInfo).Writer())

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	return app.Run(ctx, config, opts, log)
}

// Command daemon runs on each managed node. It stages images and reboots as its
// BootcNode says, and keeps the host's registry credentials current.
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

	"bootlace/controller/process"
	"bootlace/daemon/agent"
	"bootlace/daemon/host"
	"bootlace/daemon/internal/systemd"
	"bootlace/daemon/options"
)

const (
	// undoTimeout is well within a pod's grace period.
	undoTimeout = 5 * time.Second
	// gcPercent also scales the heap at which Go first collects, from 4 MB to 1 MB.
	// The daemon keeps little and mostly sleeps, so collecting often costs it little.
	gcPercent = 25
)

func main() {
	process.TuneRuntime(gcPercent)
	if err := run(os.Args[1:]); err != nil && !errors.Is(err, flag.ErrHelp) {
		fmt.Fprintln(os.Stderr, "daemon:", err)
		os.Exit(1)
	}
}

func run(args []string) error {
	opts, err := options.Parse(args, os.Stderr)
	if err != nil {
		return err
	}
	log := process.Log(opts.Verbosity)

	machine, err := systemd.New(opts.HostRoot)
	if err != nil {
		return err
	}
	defer machine.Close()
	api, err := process.RESTConfig(opts.Kubeconfig)
	if err != nil {
		return err
	}
	opts.Direct(api)
	config := agent.Config{Options: opts, Host: machine, Pod: host.Dir("/"), Log: log}

	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, os.Interrupt)
	defer stop()
	log.Info("Starting", "node", opts.NodeName)
	if err := agent.Run(ctx, api, config); err != nil {
		return err
	}

	ctx, cancel := context.WithTimeout(context.Background(), undoTimeout)
	defer cancel()
	if err := agent.ScheduleUndo(ctx, config); err != nil {
		log.Error(err, "If no daemon follows this one, the pool's credentials stay on the host until it reboots")
	}
	return nil
}

// Command controller rolls bootc images out to pools of nodes.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"os/signal"
	"runtime"
	"runtime/debug"
	"syscall"

	"github.com/go-logr/logr"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/klog/v2"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"

	"bootlace/controller/api/proxy"
	"bootlace/controller/app"
	"bootlace/controller/options"
)

func main() {
	tuneRuntime()
	if err := run(); err != nil && !errors.Is(err, flag.ErrHelp) {
		fmt.Fprintln(os.Stderr, "controller:", err)
		os.Exit(1)
	}
}

// tuneRuntime yields to Go's own variables, where they are set.
func tuneRuntime() {
	// A rollout of thousands of nodes needs a fraction of one processor. More would
	// only spin, and make the cost depend on the size of the machine.
	if os.Getenv("GOMAXPROCS") == "" {
		runtime.GOMAXPROCS(1)
	}
	// Most of the heap is the copy of the cluster, which the default would double.
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(70)
	}
}

func run() error {
	opts, err := options.Parse(os.Args[1:], os.Stderr)
	if err != nil {
		return err
	}
	opts.EnvironmentProxy = proxy.FromEnvironment(os.Getenv)
	config, err := restConfig(opts.Kubeconfig)
	if err != nil {
		return fmt.Errorf("finding the API server: %w", err)
	}
	log := logr.FromSlogHandler(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.Level(-opts.Verbosity)}))
	ctrllog.SetLogger(log)
	klog.SetLogger(log)

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	return app.Run(ctx, config, opts, log)
}

// restConfig never looks for a kubeconfig by itself: a program that reboots nodes
// should not find a cluster by accident.
func restConfig(kubeconfig string) (config *rest.Config, err error) {
	if kubeconfig == "" {
		config, err = rest.InClusterConfig()
	} else {
		config, err = clientcmd.BuildConfigFromFlags("", kubeconfig)
	}
	if err != nil {
		return nil, err
	}
	// Left unset, client-go would follow HTTPS_PROXY, which is meant for registries.
	config.Proxy = http.ProxyURL(nil)
	return config, nil
}

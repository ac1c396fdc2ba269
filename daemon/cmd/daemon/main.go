// Command daemon runs on each managed node. It stages images and reboots as its
// BootcNode says, and keeps the host's registry credentials current.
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
	"syscall"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/klog/v2"

	"bootlace/controller/api/cabundle"
	"bootlace/controller/api/proxy"
	"bootlace/controller/api/pullsecret"
	"bootlace/daemon/agent"
	"bootlace/daemon/internal/systemd"
	"bootlace/daemon/options"
)

// partingTimeout is well within a pod's grace period.
const partingTimeout = 5 * time.Second

func main() {
	saveMemory()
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
	log := logr.FromSlogHandler(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.Level(-opts.Verbosity)}))
	klog.SetLogger(log)

	host, err := systemd.New(opts.HostRoot)
	if err != nil {
		return err
	}
	defer host.Close()
	api, err := restConfig(opts.Kubeconfig)
	if err != nil {
		return err
	}
	config := agent.Config{
		REST: api, Options: opts, Host: host, Log: log,
		PullSecretsDir: pullsecret.MountPath, GlobalSecretDir: pullsecret.GlobalMountPath, TrustedCADir: cabundle.MountPath,
		ProxyDir: proxy.MountPath,
	}

	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, os.Interrupt)
	defer stop()
	log.Info("Starting", "node", opts.NodeName)
	if err := agent.Run(ctx, config); err != nil {
		return err
	}

	ctx, cancel := context.WithTimeout(context.Background(), partingTimeout)
	defer cancel()
	if err := agent.ScheduleUndo(ctx, config, host); err != nil {
		log.Error(err, "If no daemon follows this one, the pool's credentials stay on the host until it reboots")
	}
	return nil
}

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

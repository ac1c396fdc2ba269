// Package process has what the controller and the daemon share: how they start, what time it is, and how their loops are woken.
package process

import (
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"runtime"
	"runtime/debug"

	"github.com/go-logr/logr"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/klog/v2"
)

// TuneRuntime yields to GOGC and GOMAXPROCS, where they are set.
func TuneRuntime(gcPercent int) {
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(gcPercent)
	}
	// Neither program fills one processor. More would only spin and keep caches of
	// memory, so that the cost would grow with the size of the machine.
	if os.Getenv("GOMAXPROCS") == "" {
		runtime.GOMAXPROCS(1)
	}
}

// Log returns the program's log, and sends client-go's there too.
func Log(verbosity int) logr.Logger {
	log := logr.FromSlogHandler(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.Level(-verbosity)}))
	klog.SetLogger(log)
	return log
}

// RESTConfig never looks for a kubeconfig by itself: a program that reboots nodes
// should not find a cluster by accident.
func RESTConfig(kubeconfig string) (config *rest.Config, err error) {
	if kubeconfig == "" {
		config, err = rest.InClusterConfig()
	} else {
		config, err = clientcmd.BuildConfigFromFlags("", kubeconfig)
	}
	if err != nil {
		return nil, fmt.Errorf("finding the API server: %w", err)
	}
	// Left unset, client-go would follow HTTPS_PROXY, which is meant for registries.
	config.Proxy = http.ProxyURL(nil)
	return config, nil
}

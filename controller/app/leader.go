package app

import (
	"os"

	"github.com/go-logr/logr"
	"k8s.io/client-go/kubernetes"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"bootlace/controller/internal/distribute"
	"bootlace/controller/internal/drain"
	"bootlace/controller/internal/hooks"
	"bootlace/controller/internal/metrics"
	"bootlace/controller/internal/registry"
	"bootlace/controller/internal/tell"
	"bootlace/controller/options"
	"bootlace/controller/process"
	"bootlace/controller/rollout"
	"bootlace/controller/rollout/ledger"
)

// addLeaderWork adds all that runs only while this process holds the lease.
func addLeaderWork(mgr manager.Manager, api kubernetes.Interface, recorder *metrics.Recorder, opts options.Options, log logr.Logger) error {
	loop := newLoop(api, opts, log)
	loop.Metrics = recorder
	hostname, err := os.Hostname()
	if err != nil {
		return err
	}
	loop.Events = tell.New(api.EventsV1(), hostname)

	// The manager's own client would cache, cluster-wide, every kind that it reads.
	loop.Client, err = client.New(mgr.GetConfig(), client.Options{Scheme: mgr.GetScheme(), HTTPClient: mgr.GetHTTPClient(), Mapper: mgr.GetRESTMapper()})
	if err != nil {
		return err
	}
	loop.Cluster, err = rollout.NewCluster(mgr.GetConfig(), mgr.GetScheme(), api.CoreV1(), opts.DaemonNamespace, loop.Trigger.Notify)
	if err != nil {
		return err
	}
	for _, part := range []manager.Runnable{
		loop.Cluster, loop.Drainer, loop.Distributor, loop.Resolver, loop.Hooks, loop.Events, loop,
	} {
		if err := mgr.Add(part); err != nil {
			return err
		}
	}
	return nil
}

// newLoop makes the rollout loop, and the parts that work beside it and wake it.
func newLoop(api kubernetes.Interface, opts options.Options, log logr.Logger) *rollout.Loop {
	loop := &rollout.Loop{
		Trigger: process.NewWakeup(), Ledger: ledger.NewStore(api, opts.Namespace),
		ReleaseTimeout: opts.ReleaseTimeout, HookNamespaces: opts.HookNamespaces,
		MaxUnavailable: opts.MaxUnavailable, NodeName: opts.NodeName,
	}
	changed := loop.Trigger.Notify

	loop.Drainer = drain.New(api, opts.Namespace, changed)
	loop.Distributor = distribute.New(api, log, opts, changed)
	loop.Resolver = registry.New(log.WithName("resolve"), resolveOptions(opts), changed)
	loop.Hooks = hooks.New(api, log.WithName("hooks"), hooks.Options{Namespaces: opts.HookNamespaces, Copies: loop.Distributor.Copier}, changed)
	return loop
}

func resolveOptions(opts options.Options) registry.Options {
	resolving := registry.Options{
		Interval: opts.TagResolutionInterval, AllowInsecure: opts.AllowInsecureRegistry, InsecureHosts: opts.InsecureRegistries,
	}
	for _, mirror := range opts.RegistryMirrors {
		resolving.Mirrors = append(resolving.Mirrors, registry.Mirror(mirror))
	}
	return resolving
}

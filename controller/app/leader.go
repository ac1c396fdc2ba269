package app

import (
	"os"

	"github.com/go-logr/logr"
	"k8s.io/client-go/kubernetes"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"bootlace/controller/internal/copies"
	"bootlace/controller/internal/credentials"
	"bootlace/controller/internal/drain"
	"bootlace/controller/internal/egress"
	"bootlace/controller/internal/hooks"
	"bootlace/controller/internal/metrics"
	"bootlace/controller/internal/registry"
	"bootlace/controller/internal/tell"
	"bootlace/controller/internal/trust"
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
		loop.Cluster, loop.Drainer, loop.Secrets, loop.Global, loop.Trust, loop.Proxy, loop.Resolver, loop.Copies, loop.Hooks, loop.Events, loop,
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
	changed, daemons, owner := loop.Trigger.Notify, opts.DaemonNamespace, opts.DaemonServiceAccount

	loop.Drainer = drain.New(api, opts.Namespace, changed)
	loop.Secrets = credentials.New(api, log.WithName("credentials"), credentials.Options{
		Namespace: daemons, DaemonServiceAccount: owner, AllowedNamespaces: opts.PullSecretNamespaces,
	}, changed)
	loop.Global = credentials.NewGlobal(api, log.WithName("global"), credentials.GlobalOptions{
		Namespace: daemons, DaemonServiceAccount: owner, Platform: opts.GlobalPullSecret, Additional: opts.AdditionalPullSecret,
	}, changed)
	loop.Trust = trust.New(api, log.WithName("trust"), trust.Options{
		Namespace: opts.Namespace, DaemonNamespace: daemons, DaemonServiceAccount: owner,
		ConfigMap: opts.TrustedCAConfigMap, Key: opts.TrustedCAKey, InjectedConfigMap: opts.InjectedCAConfigMap,
	}, changed)
	loop.Proxy = egress.New(api, log.WithName("proxy"), egress.Options{
		Namespace: opts.Namespace, DaemonNamespace: daemons, DaemonServiceAccount: owner,
		Secret: opts.ProxySecret, Environment: opts.EnvironmentProxy,
	}, changed)
	loop.Resolver = registry.New(log.WithName("resolve"), resolveOptions(opts), changed)
	loop.Copies = copies.New(api, log.WithName("copies"), copies.Options{
		Namespace: opts.Namespace, DaemonNamespace: daemons, DaemonServiceAccount: owner,
		ImagePullSecrets: opts.ImagePullSecrets, HookNamespaces: opts.HookNamespaces,
	}, changed)
	loop.Hooks = hooks.New(api, log.WithName("hooks"), hooks.Options{Namespaces: opts.HookNamespaces, Copies: loop.Copies}, changed)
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

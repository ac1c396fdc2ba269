package app

import (
	"context"
	"os"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/client-go/kubernetes"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"bootlace/controller/api/v1alpha1"
	"bootlace/controller/internal/cluster"
	"bootlace/controller/internal/distribute"
	"bootlace/controller/internal/events"
	"bootlace/controller/internal/hooks"
	"bootlace/controller/internal/metrics"
	"bootlace/controller/internal/podworker"
	"bootlace/controller/internal/registry"
	"bootlace/controller/internal/signature"
	"bootlace/controller/options"
	"bootlace/controller/plan"
	"bootlace/controller/process"
	"bootlace/controller/rollout"
	"bootlace/controller/rollout/ledger"
)

// addLeaderWork adds all that runs only while this process holds the lease.
func addLeaderWork(mgr manager.Manager, api kubernetes.Interface, clock *process.Clock, recorder *metrics.Recorder, opts options.Options, log logr.Logger) error {
	hostname, err := os.Hostname()
	if err != nil {
		return err
	}
	store, err := cluster.NewStore(mgr.GetConfig(), mgr.GetScheme(), opts.Namespace, opts.DaemonNamespace)
	if err != nil {
		return err
	}
	wakeup := process.NewWakeup()
	distributor := distribute.New(api, log, opts, resolveOptions(opts).TryLogins, wakeup.Notify)
	resolver := registry.New(log.WithName("resolve"), resolveOptions(opts), wakeup.Notify)
	verifier := &signature.Verifier{Program: opts.Verifier, TrustedRoot: opts.TrustedRoot}
	inspector := registry.NewInspector(resolveOptions(opts), verifier.Verify, wakeup.Notify)
	pods := podworker.New(api, opts.Namespace, clock.Now, wakeup.Notify)
	runner := hooks.New(api, log.WithName("hooks"), opts.HookNamespaces, distributor.Copier, clock.Now, wakeup.Notify)
	checker := hooks.NewChecker(api.BatchV1(), opts.HookNamespaces, wakeup.Notify)
	emitter := events.NewRecorder(api.EventsV1(), hostname)
	parts := []manager.Runnable{distributor, resolver, inspector, pods, runner, checker, emitter}
	var listener rollout.Events = emitter
	if opts.NotificationSecret.Name != "" {
		notifier := newNotifier(api, distributor, recorder, opts, log.WithName("notify"))
		parts, listener = append(parts, notifier), announcer{emitter, notifier}
	}
	loop := &rollout.Loop{
		Executor: rollout.NewExecutor(store, ledger.NewWriter(store, opts.Namespace), listener, clock.Now),
		Plan:     plan.Next, Sources: &sources{opts: opts, distributor: distributor, resolver: resolver, inspector: inspector, hooks: checker, clock: clock},
		Daemons: daemons{store, clock}, Pods: pods, Hooks: runner, Metrics: recorder.Observe,
		Guard: func(ctx context.Context, inUse bool) time.Time { return clock.FromLocal(store.Guard(ctx, inUse)) },
	}
	rollOut := manager.RunnableFunc(func(ctx context.Context) error {
		store.Watch(ctx, &loop.Caches, wakeup.Notify, func() { loop.Run(ctx, wakeup) })
		return nil
	})
	for _, part := range append(parts, rollOut) {
		if err := mgr.Add(part); err != nil {
			return err
		}
	}
	return nil
}

// daemons gives the loop its time by the API server's clock.
type daemons struct {
	*cluster.Store
	clock *process.Clock
}

func (d daemons) RefreshMounts(ctx context.Context, nodes map[string]*v1alpha1.BootcNode) time.Time {
	return d.clock.FromLocal(d.Store.RefreshMounts(ctx, nodes))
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

// Package distribute brings registry credentials, CA certificates and proxy settings
// from the administrator's objects to those that daemons and hook Jobs mount. It is
// the only writer of the latter. While a source is broken, its last good content stays.
package distribute

import (
	"context"
	"sync"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/client-go/kubernetes"

	"bootlace/controller/api/proxy"
	"bootlace/controller/api/v1alpha1"
	"bootlace/controller/internal/registry"
	"bootlace/controller/options"
	"bootlace/controller/plan"
	"bootlace/controller/process"
)

// Distributor publishes all those objects. It is safe for concurrent use, and
// callers must not modify what it returns.
type Distributor struct {
	Copier *Copier

	*pullSecrets
	global *globalMount
	ca     *caMount
	proxy  *proxyMount
}

// env is what each part of a Distributor works with.
type env struct {
	api     kubernetes.Interface
	log     logr.Logger
	options options.Options
	try     TryLogins
	changed func()
}

// New returns a Distributor that calls changed, which must not block, after any of its answers changes.
func New(api kubernetes.Interface, log logr.Logger, opts options.Options, try TryLogins, changed func()) *Distributor {
	d := &Distributor{}
	// The lock keeps an older pair of states from overtaking a newer one.
	var copying sync.Mutex
	copyToHooks := func() {
		copying.Lock()
		defer copying.Unlock()
		if settings, ca := d.Proxy(), d.TrustedCA(); !settings.Pending && !ca.Pending {
			d.Copier.setSources(settings.Value, ca.Value)
		}
		changed()
	}
	tryOnRoute := d.onRoute(try)
	d.pullSecrets = newPullSecrets(env{api, log.WithName("credentials"), opts, tryOnRoute, changed})
	d.global = newGlobalMount(env{api, log.WithName("global"), opts, tryOnRoute, changed})
	d.ca = newCAMount(env{api, log.WithName("trust"), opts, tryOnRoute, copyToHooks})
	d.proxy = newProxyMount(env{api, log.WithName("proxy"), opts, tryOnRoute, copyToHooks})
	d.Copier = newCopier(env{api, log.WithName("copies"), opts, tryOnRoute, changed})
	return d
}

// onRoute has logins tried through the proxy, and with the CA bundle, once those have been read.
func (d *Distributor) onRoute(try TryLogins) TryLogins {
	const poll = 50 * time.Millisecond
	unread := func(delivery plan.Delivery) bool { return delivery.Pending && delivery.Problem == "" }
	return func(ctx context.Context, change registry.Change) registry.Finding {
		settings, ca := d.Proxy(), d.TrustedCA()
		for (unread(settings.Delivery) || unread(ca.Delivery)) && process.Sleep(ctx, poll) {
			settings, ca = d.Proxy(), d.TrustedCA()
		}
		if settings.Problem != "" && settings.Hash == "" {
			return registry.Finding{Untried: []string{"its new logins could not be tried, since the proxy settings are unknown"}}
		}
		change.CABundle, change.Proxy = ca.Value, settings.Value
		return try(ctx, change)
	}
}

// SetPools gives all pools, the oldest first.
func (d *Distributor) SetPools(pools []*v1alpha1.BootcNodePool) {
	var references []v1alpha1.SecretReference
	own, global, globalInUse := map[v1alpha1.SecretReference][]string{}, []string(nil), false
	for _, pool := range pools {
		var image []string
		if pool.Spec.Image != nil {
			image = []string{pool.Spec.Image.Ref}
		}
		if ref := pool.Spec.PullSecretRef; ref != nil {
			references, own[*ref] = append(references, *ref), append(own[*ref], image...)
		} else if pool.Spec.GlobalPullSecret.Enabled {
			global = append(global, image...)
		}
		globalInUse = globalInUse || pool.Spec.GlobalPullSecret.Enabled
	}
	d.trials.setImages(own)
	d.SetReferences(references)
	d.global.trials.setImages(map[v1alpha1.SecretReference][]string{{}: global})
	d.global.setInUse(globalInUse)
}

// Start publishes until ctx ends. Only the leader may call it, once.
func (d *Distributor) Start(ctx context.Context) error {
	var parts sync.WaitGroup
	for _, run := range []func(context.Context){d.pullSecrets.run, d.global.run, d.ca.run, d.proxy.run, d.Copier.run} { //nolint:staticcheck // d.run would seem to run all parts.
		parts.Go(func() { run(ctx) })
	}
	parts.Wait()
	return nil
}

// GlobalSecret returns the state of the credentials for kubelets.
func (d *Distributor) GlobalSecret() GlobalSecret { return d.global.current() }

// TrustedCA returns the state of the CA bundle, which is PEM.
func (d *Distributor) TrustedCA() State[[]byte] { return d.ca.current() }

// Proxy returns the state of the proxy settings. If they are empty beside a Problem,
// the way to a registry is unknown, and a direct connection might bypass a proxy.
func (d *Distributor) Proxy() State[proxy.Settings] { return d.proxy.current() }

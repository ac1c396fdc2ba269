package distribute

import (
	"cmp"
	"context"
	"maps"
	"reflect"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"bootlace/controller/api/proxy"
)

// ImagePullSecretName is the copy of the chart's imagePullSecrets, merged.
const ImagePullSecretName = "bootc-image-pull" //nolint:gosec // A name, not a credential.

// Needs says which copies a pod uses: Secret ImagePullSecretName, Secret proxy.SecretName
// and ConfigMap cabundle.ConfigMapName. A copy goes when its value is unset, so a
// pod should refer to it as optional.
type Needs struct{ PullSecret, Proxy, CA bool }

// Consumer is a Job that uses copies, and so owns them.
type Consumer struct {
	Owner metav1.OwnerReference
	Needs Needs
	// Images are those of its pods. Its namespace gets no login for any other.
	Images []string
}

// CopyState says whether a Consumer's pods may start.
type CopyState struct {
	// Ready means that each copy that it needs is there, and owned by it.
	Ready bool
	// Problem says why not, unless the copy is about to be written.
	Problem string
}

// Copier copies the pull secrets of Bootlace's own image to the daemon's namespace, and
// those, the proxy settings and the CA bundle to where hook Jobs run. It is safe for concurrent use.
type Copier struct {
	env
	replicas map[place]*replica
	// consumersKnown is closed by the first SetConsumers.
	consumersKnown chan struct{}
	firstConsumers sync.Once

	mu        sync.Mutex
	sources   copySources
	consumers map[string][]Consumer
}

func newCopier(e env) *Copier {
	c := &Copier{env: e, replicas: map[place]*replica{}, consumersKnown: make(chan struct{})}
	c.sources.pullSecrets = make([]imagePullSource, len(e.options.ImagePullSecrets))
	for _, namespace := range e.options.HookNamespaces {
		for _, kind := range copyKinds {
			// In the daemon's namespace, Jobs use the proxy settings and the CA bundle that the daemons mount.
			if at := (place{namespace, kind}); namespace != e.options.DaemonNamespace || kind == imagePullCopy {
				c.replicas[at] = c.newReplica(at, func() []metav1.OwnerReference { return c.owners(at) })
			}
		}
	}
	if e.options.DaemonNamespace != e.options.Namespace && len(e.options.ImagePullSecrets) > 0 {
		c.replicas[c.daemonsCopy()] = c.newReplica(c.daemonsCopy(), nil)
	}
	return c
}

func (c *Copier) daemonsCopy() place { return place{c.options.DaemonNamespace, imagePullCopy} }

func (c *Copier) run(ctx context.Context) {
	var running sync.WaitGroup
	defer running.Wait()
	for i, name := range c.options.ImagePullSecrets {
		from := c.store(secretKind, c.options.Namespace, name)
		running.Go(func() { watch(ctx, c.log, from, func(seen *object, err error) { c.observe(i, from, seen, err) }) })
	}
	for _, r := range c.replicas {
		running.Go(func() { r.run(ctx) })
	}
	if at := c.daemonsCopy(); c.replicas[at] == nil || len(c.options.ImagePullSecrets) == 0 {
		// An earlier configuration may have left a copy, whose owner lives on.
		c.newReplica(at, func() []metav1.OwnerReference { return nil }).idle(ctx)
	}
}

func (c *Copier) observe(i int, from store, seen *object, err error) {
	c.mu.Lock()
	c.sources.pullSecrets[i] = c.sources.pullSecrets[i].next(from.String(), seen, err)
	_, conflicts := c.sources.merged()
	c.mu.Unlock()
	if len(conflicts) > 0 {
		c.log.Info("Several imagePullSecrets have a login for the same registry; copies hold the first", "registries", conflicts)
	}
	c.wakeAll()
	c.changed()
}

func (c *Copier) setSources(settings proxy.Settings, caBundle []byte) {
	c.mu.Lock()
	c.sources.set, c.sources.proxy, c.sources.caBundle = true, settings, caBundle
	c.mu.Unlock()
	c.wakeAll()
}

func (c *Copier) wakeAll() {
	for _, r := range c.replicas {
		r.wake.Notify()
	}
}

// SetConsumers gives all the consumers, by namespace. Copies that have none are
// deleted, so the first call must wait until the Jobs have been listed. The caller
// must not modify the slices afterwards.
func (c *Copier) SetConsumers(consumers map[string][]Consumer) {
	c.mu.Lock()
	before := c.consumers
	c.consumers = maps.Clone(consumers)
	c.mu.Unlock()
	c.firstConsumers.Do(func() { close(c.consumersKnown) })
	for at, r := range c.replicas {
		if r.jobs != nil && !reflect.DeepEqual(before[at.namespace], consumers[at.namespace]) {
			r.wake.Notify()
		}
	}
}

func (c *Copier) owners(at place) []metav1.OwnerReference {
	c.mu.Lock()
	defer c.mu.Unlock()
	return ownersOf(c.consumers[at.namespace], at.kind)
}

// Needs returns the copies that a pod should be given. Until the sources have been read, known is false.
func (c *Copier) Needs(pod corev1.PodSpec) (needs Needs, known bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.sources.needs(pod)
}

// State returns the state of the consumer with that UID.
func (c *Copier) State(namespace string, owner types.UID) CopyState {
	c.mu.Lock()
	defer c.mu.Unlock()
	i := slices.IndexFunc(c.consumers[namespace], func(consumer Consumer) bool { return consumer.Owner.UID == owner })
	if i < 0 {
		return CopyState{}
	}
	state := CopyState{Ready: true}
	for _, kind := range copyKinds {
		if !c.consumers[namespace][i].Needs.has(kind) {
			continue
		}
		one := c.stateAt(place{namespace, kind}, owner)
		if one.Problem != "" {
			return one
		}
		state.Ready = state.Ready && one.Ready
	}
	return state
}

// stateAt needs the lock held.
func (c *Copier) stateAt(at place, owner types.UID) CopyState {
	switch r := c.replicas[at]; {
	case r != nil:
		owned := r.jobs == nil || slices.ContainsFunc(r.result.owners, func(o metav1.OwnerReference) bool { return o.UID == owner })
		return c.sources.state(at.kind, r.wanted(r.result.files), r.result, owned)
	case at.namespace == c.options.DaemonNamespace && at.kind != imagePullCopy:
		return CopyState{Ready: true}
	}
	return CopyState{Problem: "namespace " + at.namespace + " is not in the chart value hookNamespaces"}
}

// DaemonProblem says why the daemon's namespace may lack the pull secrets of its image.
func (c *Copier) DaemonProblem() string {
	r := c.replicas[c.daemonsCopy()]
	if r == nil || r.jobs != nil {
		return ""
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	return cmp.Or(r.result.problem, c.sources.problem())
}

package distribute

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/util/validation"

	"bootlace/controller/api/dockerconfig"
	"bootlace/controller/api/pullsecret"
	"bootlace/controller/api/v1alpha1"
)

const maxListedNamespaces = 50

// PullSecret is the state of one Secret that pools refer to.
type PullSecret struct {
	State[dockerconfig.Config]
	// Version is the source's, and is set only if Hash stands for it: administrators
	// revoke the old password when they see it.
	Version v1alpha1.SecretVersion
}

type pullSecretStates = map[v1alpha1.SecretReference]PullSecret

// pullSecrets gathers the Secrets that pools refer to into one. Its sources are in
// the pools' order, and nil until the pools are known.
type pullSecrets struct {
	mount[[]secretSource, authFiles, pullSecretStates]
	watchers sync.WaitGroup

	// The mount's lock guards these.
	running context.Context // Nil outside run.
	stops   map[v1alpha1.SecretReference]context.CancelFunc
}

func newPullSecrets(e env) *pullSecrets {
	return &pullSecrets{
		mount: mount[[]secretSource, authFiles, pullSecretStates]{
			env: e, publisher: e.daemonPublisher(secretKind, pullsecret.SecretName),
			adopt: adoptAuthFiles, next: aggregate, encode: authFiles.encode, report: reportPullSecrets,
		},
		stops: map[v1alpha1.SecretReference]context.CancelFunc{},
	}
}

func (p *pullSecrets) run(ctx context.Context) {
	p.mu.Lock()
	p.running = ctx
	p.startWatches()
	p.mu.Unlock()

	p.mount.run(ctx)

	p.mu.Lock()
	p.running = nil
	p.mu.Unlock()
	p.watchers.Wait()
}

func (p *pullSecrets) setReferences(refs []v1alpha1.SecretReference) {
	var unique []v1alpha1.SecretReference
	position := map[v1alpha1.SecretReference]int{}
	for _, ref := range refs {
		if _, repeated := position[ref]; !repeated {
			position[ref], unique = len(unique), append(unique, ref)
		}
	}

	p.mu.Lock()
	defer p.mu.Unlock()
	if p.sources != nil && slices.EqualFunc(p.sources, unique, func(s secretSource, ref v1alpha1.SecretReference) bool { return s.ref == ref }) {
		return
	}
	sources := make([]secretSource, len(unique))
	for i, ref := range unique {
		sources[i] = admit(ref, p.options.PullSecretNamespaces)
	}
	for _, known := range p.sources {
		if i, wanted := position[known.ref]; wanted {
			sources[i] = known
			continue
		}
		if stop := p.stops[known.ref]; stop != nil {
			stop()
		}
		delete(p.stops, known.ref)
		delete(p.status, known.ref)
	}
	p.sources = sources
	p.startWatches()
	p.publisher.wake.Notify()
}

func (p *pullSecrets) stateOf(ref v1alpha1.SecretReference) PullSecret {
	p.mu.Lock()
	defer p.mu.Unlock()
	if state, ok := p.status[ref]; ok {
		return state
	}
	return PullSecret{State: pending[dockerconfig.Config]()}
}

// startWatches needs the lock held.
func (p *pullSecrets) startWatches() {
	for _, s := range p.sources {
		if p.running != nil && p.stops[s.ref] == nil && s.verdict == unread {
			ctx, stop := context.WithCancel(p.running)
			p.stops[s.ref] = stop
			p.watchers.Go(func() { p.watch(ctx, s.ref) })
		}
	}
}

func (p *pullSecrets) watch(ctx context.Context, ref v1alpha1.SecretReference) {
	p.store(secretKind, ref.Namespace, ref.Name).watch(func(seen *object, err error) {
		latest := readSecret(ref, seen, err)
		p.update(func() {
			// setReferences stops a watch under this lock, so one that still runs has its source.
			if ctx.Err() == nil {
				p.sources = slices.Clone(p.sources)
				p.sources[slices.IndexFunc(p.sources, func(s secretSource) bool { return s.ref == ref })] = latest
			}
		})
	}).run(ctx, p.log)
}

// admit returns the source for a new reference: unread, or absent if it may not even be watched.
func admit(ref v1alpha1.SecretReference, allowedNamespaces []string) secretSource {
	s := secretSource{ref: ref}
	switch key := pullsecret.Key(ref); {
	case !slices.Contains(allowedNamespaces, ref.Namespace):
		s.problem = fmt.Sprintf("Secret %s is refused: namespace %q is not allowed (permitted: %s); add it to the chart value pullSecretNamespaces, or use a Secret in a permitted namespace",
			ref, ref.Namespace, listNamespaces(allowedNamespaces))
	case len(key) > validation.DNS1123SubdomainMaxLength:
		s.problem = fmt.Sprintf("Secret %s is refused: its key <namespace>_<name> has %d characters, and the limit is %d; use a shorter name",
			ref, len(key), validation.DNS1123SubdomainMaxLength)
	case len(validation.IsDNS1123Subdomain(ref.Name)) > 0:
		s.problem = fmt.Sprintf("Secret %q is refused: that is no valid name", ref)
	default:
		s.verdict = unread
	}
	return s
}

func listNamespaces(namespaces []string) string {
	sorted := slices.Sorted(slices.Values(namespaces))
	if extra := len(sorted) - maxListedNamespaces; extra > 0 {
		sorted = append(sorted[:maxListedNamespaces], fmt.Sprintf("and %d more", extra))
	}
	return strings.Join(sorted, ", ")
}

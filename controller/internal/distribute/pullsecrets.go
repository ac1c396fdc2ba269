package distribute

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"bootlace/controller/api/dockerconfig"
	"bootlace/controller/api/pullsecret"
	"bootlace/controller/api/v1alpha1"
	"bootlace/controller/plan"
)

const maxListedNamespaces = 50

// PullSecret is the state of one Secret that pools refer to.
type PullSecret struct {
	State[dockerconfig.Config]
	// Version is the source's, and is set only if Hash is of that version: administrators
	// revoke the old password when they see it.
	Version v1alpha1.SecretVersion
}

type pullSecretStates = map[v1alpha1.SecretReference]PullSecret

// pullSecrets gathers the Secrets that pools refer to into one. Its sources are in
// the pools' order, and nil until the pools are known.
type pullSecrets struct {
	*mount[dockerconfig.Config, authFiles, pullSecretStates]
	trials *trials
}

func newPullSecrets(e env) *pullSecrets {
	trials := newTrials(e.try, false)
	screen := func(sources []secretSource, lastGood authFiles) {
		trials.keep(sources)
		for i, s := range sources {
			sources[i] = trials.screen(s, lastGood[pullsecret.Key(s.ref)])
		}
	}
	m := newMount(e, secretKind, pullsecret.SecretName, policy[dockerconfig.Config, authFiles, pullSecretStates]{
		adopt: adoptAuthFiles, screen: screen, next: aggregate, encode: authFiles.encode, report: reportPullSecrets,
	})
	m.waitFor(trials)
	return &pullSecrets{m, trials}
}

// SetReferences gives the pull secrets of all pools, oldest pool first; they may
// repeat. Entries of other Secrets are removed, but none before the first call.
func (p *pullSecrets) SetReferences(refs []v1alpha1.SecretReference) {
	p.mu.Lock()
	defer p.mu.Unlock()
	known, wanted := map[v1alpha1.SecretReference]*feed[dockerconfig.Config]{}, map[v1alpha1.SecretReference]bool{}
	for _, f := range p.feeds {
		known[f.latest.ref] = f
	}
	feeds := []*feed[dockerconfig.Config]{}
	for _, ref := range refs {
		if known[ref] == nil {
			known[ref] = p.admit(ref)
		}
		if !wanted[ref] {
			wanted[ref], feeds = true, append(feeds, known[ref])
		}
	}
	for ref, f := range known {
		if !wanted[ref] {
			delete(p.status, ref)
			if f.stop != nil {
				f.stop()
			}
		}
	}
	if p.feeds == nil || !slices.Equal(p.feeds, feeds) {
		p.feeds = feeds
		p.newFeeds.Notify()
		p.wake.Notify()
	}
}

// PullSecret returns the state of ref. It is Pending for one that SetReferences has not named.
func (p *pullSecrets) PullSecret(ref v1alpha1.SecretReference) PullSecret {
	p.mu.Lock()
	defer p.mu.Unlock()
	if state, ok := p.status[ref]; ok {
		return state
	}
	return PullSecret{State: State[dockerconfig.Config]{Delivery: plan.Delivery{Pending: true}}}
}

// admit returns the feed of a new reference. One that may not even be watched is absent, with a problem.
func (p *pullSecrets) admit(ref v1alpha1.SecretReference) *feed[dockerconfig.Config] {
	s := secretSource{ref: ref}
	switch key := pullsecret.Key(ref); {
	case !slices.Contains(p.options.PullSecretNamespaces, ref.Namespace):
		s.problem = fmt.Sprintf("Secret %s is refused: namespace %q is not allowed (permitted: %s); add it to the chart value pullSecretNamespaces, or use a Secret in a permitted namespace",
			ref, ref.Namespace, listNamespaces(p.options.PullSecretNamespaces))
	case len(key) > validation.DNS1123SubdomainMaxLength:
		s.problem = fmt.Sprintf("Secret %s is refused: its key <namespace>_<name> has %d characters, and the limit is %d; use a shorter name",
			ref, len(key), validation.DNS1123SubdomainMaxLength)
	case len(validation.IsDNS1123Subdomain(ref.Name)) > 0:
		s.problem = fmt.Sprintf("Secret %q is refused: that is no valid name", ref)
	default:
		return p.secretFeed(ref, readSecret)
	}
	return &feed[dockerconfig.Config]{latest: s}
}

func listNamespaces(namespaces []string) string {
	sorted := slices.Sorted(slices.Values(namespaces))
	if extra := len(sorted) - maxListedNamespaces; extra > 0 {
		sorted = append(sorted[:maxListedNamespaces], fmt.Sprintf("and %d more", extra))
	}
	return strings.Join(sorted, ", ")
}

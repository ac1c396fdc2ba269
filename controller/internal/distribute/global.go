package distribute

import (
	"fmt"
	"slices"

	"bootlace/controller/api/dockerconfig"
	"bootlace/controller/api/pullsecret"
	"bootlace/controller/api/v1alpha1"
	"bootlace/controller/plan"
)

// Each source's last good entries are kept beside the merged ones, so that they
// outlast a restart. maxEntrySize leaves space for both, twice over.
const (
	platformKey   = "platform.json"
	additionalKey = "additional.json"
)

// maxWildcards keeps the cost of a merge in proportion to the sources' size.
const maxWildcards = 500

// GlobalSecret is the state of the merged credentials for kubelets. Each of its
// versions is set only if Hash stands for it.
type GlobalSecret struct {
	plan.GlobalSecret
	Value dockerconfig.Config
}

// globalSources are its two sources. One that the chart does not name is zero, and so absent.
type globalSources struct{ platform, additional secretSource }

func (s globalSources) configured() bool {
	return s.platform.ref.Name != "" || s.additional.ref.Name != ""
}

// globalContent is the whole of the global Secret.
type globalContent struct {
	authFiles
	// shadowed names the additional entries that the merged file lacks.
	shadowed []string
}

type globalMount = mount[globalSources, globalContent, GlobalSecret]

func newGlobalMount(e env) *globalMount {
	m := &globalMount{
		env: e, publisher: e.daemonPublisher(secretKind, pullsecret.GlobalSecretName),
		adopt: func(live files) globalContent { return globalContent{authFiles: adoptAuthFiles(live)} },
		next:  merge, encode: globalContent.encode, report: reportGlobal,
	}
	follow := func(ref v1alpha1.SecretReference, into *secretSource, read func(v1alpha1.SecretReference, *object, error) secretSource) {
		if ref.Name == "" {
			return
		}
		into.ref, into.verdict = ref, unread
		m.watches = append(m.watches, e.store(secretKind, ref.Namespace, ref.Name).watch(func(seen *object, err error) {
			latest := read(ref, seen, err)
			m.update(func() { *into = latest })
		}))
	}
	follow(e.options.GlobalPullSecret, &m.sources.platform, readPlatform)
	follow(e.options.AdditionalPullSecret, &m.sources.additional, readAdditional)
	configured := m.sources.configured()
	m.status.Configured, m.status.Pending, m.publisher.neverCreate = configured, configured, !configured
	return m
}

func readGlobal(ref v1alpha1.SecretReference, seen *object, err error) secretSource {
	s := readSecret(ref, seen, err)
	if count := s.entry.value.Wildcards(); count > maxWildcards {
		problem := fmt.Sprintf("Secret %s is not usable: it has %d keys with a wildcard, and the limit is %d", ref, count, maxWildcards)
		s.source = source[dockerconfig.Config]{verdict: unusable, problem: problem}
	}
	return s
}

// readPlatform takes a deletion for a mistake: it would stop every image pull.
func readPlatform(ref v1alpha1.SecretReference, seen *object, err error) secretSource {
	s := readGlobal(ref, seen, err)
	s.source = s.required()
	return s
}

// readAdditional takes a deletion for the cluster owner's wish.
func readAdditional(ref v1alpha1.SecretReference, seen *object, err error) secretSource {
	s := readGlobal(ref, seen, err)
	if s.verdict == absent {
		s.problem, s.warnings = "", []string{"it does not exist, so it adds no credentials"}
	}
	return s
}

// merge computes the global Secret. Nothing is merged until a platform's Secret has
// been good once, since hosts may still hold its entries from an earlier installation.
func merge(sources globalSources, lastGood globalContent) globalContent {
	platform, additional := sources.platform.or(lastGood.authFiles[platformKey]), sources.additional.or(lastGood.authFiles[additionalKey])
	next := globalContent{authFiles: authFiles{platformKey: platform, additionalKey: additional}}
	if sources.platform.verdict != absent && platform.hash == "" {
		return next
	}
	if config, shadowed := dockerconfig.Merge(platform.value, additional.value); !config.IsZero() {
		next.authFiles[pullsecret.GlobalKey], next.shadowed = newCredentials(config), shadowed
	}
	return next
}

func reportGlobal(sources globalSources, wanted, lastGood globalContent, result outcome) GlobalSecret {
	if !sources.configured() {
		return GlobalSecret{}
	}
	platform, additional := sources.platform, sources.additional
	both := source[dockerconfig.Config]{
		verdict:  usable,
		problem:  joinProblems(platform.problemBeside(wanted.authFiles[platformKey]), additional.problemBeside(wanted.authFiles[additionalKey])),
		warnings: append(platform.named(platform.warnings), additional.named(slices.Concat(additional.warnings, wanted.shadowed))...),
	}
	if platform.verdict == unread || additional.verdict == unread {
		both.verdict = unread
	}
	merged := wanted.authFiles[pullsecret.GlobalKey]
	state := both.state(merged, lastGood.authFiles[pullsecret.GlobalKey], pullsecret.Hash(result.files[pullsecret.GlobalKey]), result)
	global := GlobalSecret{GlobalSecret: plan.GlobalSecret{Delivery: state.Delivery, Configured: true}, Value: state.Value}
	if !state.Pending && state.Hash != "" && state.Hash == merged.hash {
		global.Platform, global.Additional = platform.version(), additional.version()
	}
	return global
}

// problemBeside adds to a source's problem what it means for nodes.
func (s secretSource) problemBeside(kept credentials) string {
	if s.problem == "" || kept.hash == "" {
		return s.problem
	}
	return s.problem + "; nodes keep its last good entries"
}

// named puts the Secret's name before each warning.
func (s secretSource) named(warnings []string) (named []string) {
	for _, warning := range warnings {
		named = append(named, fmt.Sprintf("Secret %s: %s", s.ref, warning))
	}
	return named
}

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
// survive a restart. maxEntrySize leaves space for both, twice over.
const (
	platformKey   = "platform.json"
	additionalKey = "additional.json"
)

// maxWildcards keeps the cost of a merge in proportion to the sources' size.
const maxWildcards = 500

// GlobalSecret is the state of the merged credentials for kubelets. Each of its
// versions is set only if Hash includes that version.
type GlobalSecret struct {
	plan.GlobalSecret
	Value dockerconfig.Config
}

// globalContent is the whole of the global Secret.
type globalContent struct {
	authFiles
	// shadowed names the additional entries that the merged file lacks.
	shadowed []string
}

// globalMount has two sources, the platform's and the additional one.
type globalMount struct {
	*mount[dockerconfig.Config, globalContent, GlobalSecret]
	trials *trials
}

func newGlobalMount(e env) *globalMount {
	platform, additional := e.options.GlobalPullSecret, e.options.AdditionalPullSecret
	trials := newTrials(e.try, true)
	m := &globalMount{newMount(e, secretKind, pullsecret.GlobalSecretName, policy[dockerconfig.Config, globalContent, GlobalSecret]{
		adopt: func(live files) globalContent { return globalContent{authFiles: adoptAuthFiles(live)} },
		screen: func(sources []secretSource, lastGood globalContent) {
			sources[0] = trials.screen(sources[0], lastGood.authFiles[platformKey])
			sources[1] = trials.screen(sources[1], lastGood.authFiles[additionalKey])
		},
		next: merge, encode: globalContent.encode, report: reportGlobal,
	}, e.secretFeed(platform, readPlatform), e.secretFeed(additional, readAdditional)), trials}
	m.waitFor(trials)
	configured := platform.Name != "" || additional.Name != ""
	m.status.Configured, m.status.Pending, m.neverCreate = configured, true, !configured
	m.setInUse(true)
	return m
}

// setInUse says whether any pool has opted in. While one has, a source that the chart
// no longer names keeps its entries: one forgotten value must not stop every image pull.
func (m *globalMount) setInUse(inUse bool) {
	unnamed := absent
	if inUse {
		unnamed = unusable
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, f := range m.feeds {
		if f.from == nil && f.latest.verdict != unnamed {
			f.latest.verdict = unnamed
			m.wake.Notify()
		}
	}
}

func readGlobal(ref v1alpha1.SecretReference, seen *object, err error) secretSource {
	s := readSecret(ref, seen, err)
	if count := s.entry.value.Wildcards(); count > maxWildcards {
		problem := fmt.Sprintf("Secret %s is not usable: it has %d keys with a wildcard, and the limit is %d", ref, count, maxWildcards)
		return secretSource{ref: ref, verdict: unusable, problem: problem}
	}
	return s
}

// readPlatform treats a deletion as a mistake: it would stop every image pull.
func readPlatform(ref v1alpha1.SecretReference, seen *object, err error) secretSource {
	return readGlobal(ref, seen, err).required()
}

// readAdditional treats a deletion as intended.
func readAdditional(ref v1alpha1.SecretReference, seen *object, err error) secretSource {
	s := readGlobal(ref, seen, err)
	if s.verdict == absent {
		s.problem, s.warnings = "", []string{"it does not exist, so it adds no credentials"}
	}
	return s
}

// merge computes the global Secret. Nothing is merged until a platform's Secret has
// been good once, since hosts may still hold its entries from an earlier installation.
func merge(sources []secretSource, lastGood globalContent) globalContent {
	platform, additional := sources[0].or(lastGood.authFiles[platformKey]), sources[1].or(lastGood.authFiles[additionalKey])
	next := globalContent{authFiles: authFiles{platformKey: platform, additionalKey: additional}}
	if sources[0].ref.Name != "" && platform.hash == "" {
		return next
	}
	if config, shadowed := dockerconfig.Merge(platform.value, additional.value); !config.IsZero() {
		next.authFiles[pullsecret.GlobalKey], next.shadowed = newCredentials(config), shadowed
	}
	return next
}

func reportGlobal(sources []secretSource, wanted, lastGood globalContent, result outcome) GlobalSecret {
	platform, additional := sources[0], sources[1]
	additional.warnings = slices.Concat(additional.warnings, wanted.shadowed)
	both := secretSource{verdict: usable}
	include := func(s secretSource, kept credentials, value, withdrawal string) {
		if s.verdict == unread {
			both.verdict = unread
		}
		switch {
		case kept.hash == "":
		case s.ref.Name == "":
			s.problem = "The chart no longer sets globalPullSecret." + value + ", and nodes keep its entries. Set it again; to withdraw them, " + withdrawal
		case s.problem != "":
			s.problem += "; nodes keep its last good entries"
		}
		both.problem, both.trying = joinProblems(both.problem, s.problem), joinProblems(both.trying, s.trying)
		for _, warning := range s.warnings {
			both.warnings = append(both.warnings, fmt.Sprintf("Secret %s: %s", s.ref, warning))
		}
	}
	include(platform, wanted.authFiles[platformKey], "secretRef", "turn globalPullSecret off in every pool")
	include(additional, wanted.authFiles[additionalKey], "additionalSecretRef", "then delete its Secret")
	merged := wanted.authFiles[pullsecret.GlobalKey]
	state := both.state(merged, lastGood.authFiles[pullsecret.GlobalKey], pullsecret.Hash(result.files[pullsecret.GlobalKey]), result)
	global := GlobalSecret{GlobalSecret: plan.GlobalSecret{Delivery: state.Delivery, Configured: platform.ref.Name != "" || additional.ref.Name != ""}, Value: state.Value}
	if !state.Pending && state.plainHash != "" && state.plainHash == merged.hash {
		global.Platform, global.Additional = platform.version(), additional.version()
	}
	return global
}

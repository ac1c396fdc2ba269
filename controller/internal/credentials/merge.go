package credentials

import (
	"bytes"
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"bootlace/controller/api/dockerconfig"
	"bootlace/controller/api/pullsecret"
	"bootlace/controller/api/v1alpha1"
	"bootlace/controller/internal/publish"
)

// Each source's last good entries are kept beside the merged ones, so that they
// outlast a restart. maxEntrySize leaves room for both, twice over.
const (
	platformKey   = "platform.json"
	additionalKey = "additional.json"
)

// maxWildcards keeps the cost of a merge in proportion to the sources' size.
const maxWildcards = 500

// globalSources are the two sources of the global pull secret. One that the chart
// does not name has no ref, and is revoked.
type globalSources struct{ platform, additional source }

func (s globalSources) configured() bool {
	return s.platform.ref.Name != "" || s.additional.ref.Name != ""
}

// judgeGlobal judges a source that is to be merged.
func judgeGlobal(ref v1alpha1.SecretReference, secret *corev1.Secret, err error) source {
	s := judge(ref, secret, err)
	if count := s.entry.config.Wildcards(); count > maxWildcards {
		problem := fmt.Sprintf("Secret %s is not usable: it has %d keys with a wildcard, and the limit is %d", ref, count, maxWildcards)
		return source{ref: ref, verdict: unusable, problem: problem}
	}
	return s
}

// judgePlatform takes a deletion for a mistake: it would stop every image pull.
func judgePlatform(ref v1alpha1.SecretReference, secret *corev1.Secret, err error) source {
	s := judgeGlobal(ref, secret, err)
	if s.verdict == revoked {
		s.verdict = unusable
	}
	return s
}

// judgeAdditional takes a deletion for the cluster owner's wish.
func judgeAdditional(ref v1alpha1.SecretReference, secret *corev1.Secret, err error) source {
	s := judgeGlobal(ref, secret, err)
	if s.verdict == revoked {
		s.problem, s.warnings = "", []string{"it does not exist, so it adds no credentials"}
	}
	return s
}

// merger is the whole content of the global Secret.
type merger struct {
	platform, additional, merged entry
	// shadowed names the additional entries that merged lacks.
	shadowed []string
}

// adoptMerger takes over what an earlier controller published.
func adoptMerger(live publish.Data) merger {
	adopted := adopt(live)
	return merger{platform: adopted[platformKey], additional: adopted[additionalKey], merged: adopted[pullsecret.GlobalKey]}
}

func (m merger) data() publish.Data {
	data := publish.Data{}
	for key, e := range map[string]entry{platformKey: m.platform, additionalKey: m.additional, pullsecret.GlobalKey: m.merged} {
		if e.hash != "" {
			data[key] = e.data
		}
	}
	return data
}

// merge computes the global Secret. Nothing is merged until a platform's Secret has
// been good once, since hosts may still hold its entries from an earlier installation.
func merge(sources globalSources, lastGood merger) merger {
	next := merger{platform: sources.platform.entryOr(lastGood.platform), additional: sources.additional.entryOr(lastGood.additional)}
	if sources.platform.verdict != revoked && next.platform.hash == "" {
		return next
	}
	if config, shadowed := dockerconfig.Merge(next.platform.config, next.additional.config); !config.IsZero() {
		next.merged, next.shadowed = newEntry(config), shadowed
	}
	return next
}

func (s source) entryOr(lastGood entry) entry {
	switch s.verdict {
	case usable:
		return s.entry
	case revoked:
		return entry{}
	default:
		return lastGood
	}
}

// globalStateOf reports on the sources, given the wanted and last good content and what became of the write.
func globalStateOf(sources globalSources, wanted, lastGood merger, outcome publish.Outcome) GlobalState {
	if !sources.configured() {
		return GlobalState{}
	}
	platform, additional := sources.platform, sources.additional
	state := GlobalState{
		Configured: true,
		Pending:    platform.verdict == unread || additional.verdict == unread || !outcome.Known,
		Problem:    joinProblems(platform.problemBeside(wanted.platform), additional.problemBeside(wanted.additional)),
		Warnings:   append(about(platform.ref, platform.warnings), about(additional.ref, additional.warnings, wanted.shadowed)...),
	}
	live := outcome.Data[pullsecret.GlobalKey]
	published := outcome.Known && bytes.Equal(wanted.merged.data, live)
	switch {
	case !published:
		state.Problem = joinProblems(state.Problem, outcome.Problem)
		// Content that someone else put there is never vouched for with a hash.
		if bytes.Equal(lastGood.merged.data, live) {
			state.Hash, state.Config = lastGood.merged.hash, lastGood.merged.config
		}
	case wanted.merged.hash != "":
		state.Hash, state.Config = wanted.merged.hash, wanted.merged.config
		if !state.Pending {
			state.Platform, state.Additional = platform.version(), additional.version()
		}
	}
	return state
}

// problemBeside adds to a source's problem what it means for nodes.
func (s source) problemBeside(kept entry) string {
	if s.problem == "" || kept.hash == "" {
		return s.problem
	}
	return s.problem + "; nodes keep its last good entries"
}

// about puts a Secret's name before each of its warnings.
func about(ref v1alpha1.SecretReference, lists ...[]string) []string {
	var named []string
	for _, warnings := range lists {
		for _, warning := range warnings {
			named = append(named, fmt.Sprintf("Secret %s: %s", ref, warning))
		}
	}
	return named
}

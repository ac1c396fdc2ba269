package distribute

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"bootlace/controller/api/pullsecret"
)

// cost counts the key too, which the API server's limit does not but etcd's does.
func cost(key string, e credentials) int {
	if e.hash == "" {
		return 0
	}
	return len(key) + len(e.file)
}

// aggregate computes the Secret of all pools' credentials from the sources, oldest
// pool first. What is already there keeps its place; the space that is left goes
// first to entries that grow, then to new ones.
func aggregate(sources []secretSource, lastGood authFiles) authFiles {
	if sources == nil {
		return lastGood // The pools are not known yet.
	}
	next, space := authFiles{}, corev1.MaxSecretSize-hashKeySize
	put := func(key string, e credentials) {
		space -= cost(key, e) - cost(key, next[key])
		next[key] = e
	}
	var growing, added []secretSource
	for _, s := range sources {
		key := pullsecret.Key(s.ref)
		old, present := lastGood[key]
		switch {
		case s.verdict == absent:
		case !present && s.verdict == usable:
			added = append(added, s)
		case !present:
		case s.verdict != usable:
			put(key, old)
		case cost(key, s.entry) <= cost(key, old):
			put(key, s.entry)
		default:
			put(key, old)
			growing = append(growing, s)
		}
	}
	for _, s := range append(growing, added...) {
		if key := pullsecret.Key(s.ref); cost(key, s.entry)-cost(key, next[key]) <= space {
			put(key, s.entry)
		}
	}
	return next
}

func reportPullSecrets(sources []secretSource, wanted, lastGood authFiles, result outcome) pullSecretStates {
	states := make(pullSecretStates, len(sources))
	for _, s := range sources {
		key := pullsecret.Key(s.ref)
		states[s.ref] = reportPullSecret(s, wanted[key], lastGood[key], result)
	}
	return states
}

func reportPullSecret(s secretSource, wanted, lastGood credentials, result outcome) PullSecret {
	liveHash := pullsecret.Hash(result.files[pullsecret.Key(s.ref)])
	state := PullSecret{State: s.state(wanted, lastGood, liveHash, result)}
	if state.plainHash == s.entry.hash {
		state.Version = s.version()
	}
	if result.known && wanted.hash == liveHash && s.verdict == usable && wanted.hash != s.entry.hash {
		state.Problem = fmt.Sprintf("Secret %s does not fit: all pools' credentials share the 1 MiB of Secret %s, and it needs %d bytes",
			s.ref, pullsecret.SecretName, len(s.entry.file))
	}
	return state
}

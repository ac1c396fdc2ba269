package registry

import "time"

const (
	firstRetry    = 2 * time.Second
	maxRetryAfter = time.Hour
)

// question is the part of a Request that can change the answer.
type question struct {
	ref, credentialsHash, caHash, proxyHash string
}

// inputs is the part of a Request that calls for an attempt when it changes.
type inputs struct {
	question
	refresh string
	since   time.Time
}

func (r Request) inputs() inputs {
	return inputs{question{r.Ref, r.CredentialsHash, r.CAHash, r.Proxy.Hash()}, r.Refresh, r.Since.UTC()}
}

func (i inputs) sameButCredentials(other inputs) bool {
	i.credentialsHash = other.credentialsHash
	return i == other
}

// history is what the schedule remembers of a pool's attempts.
type history struct {
	tried    bool
	inputs   inputs
	failures int
	// next is zero when only new inputs call for another attempt.
	next time.Time
}

// due says why a resolution is due at now, or nothing if it is not. New inputs beat the timer.
func due(want inputs, last history, now time.Time) (reason string) {
	switch {
	case !last.tried || want.ref != last.inputs.ref:
		return "new reference"
	case want.refresh != last.inputs.refresh:
		return "refresh requested"
	case !want.since.Equal(last.inputs.since):
		return "a later pool waits"
	case want.credentialsHash != last.inputs.credentialsHash:
		return "new credentials"
	case want.caHash != last.inputs.caHash:
		return "new CA bundle"
	case want.proxyHash != last.inputs.proxyHash:
		return "new proxy settings"
	case !last.next.IsZero() && !now.Before(last.next):
		return "timer"
	}
	return ""
}

// pause is the time until the next attempt: the interval, or after failures a
// backoff that grows to it, but never less than the registry asked for. Jitter,
// from 0 to 1, adds up to a tenth, so that references drift apart.
func pause(interval time.Duration, failures int, retryAfter time.Duration, jitter float64) time.Duration {
	base := interval
	if failures > 0 {
		base = min(interval, firstRetry<<min(failures-1, 20))
	}
	base = max(base, min(retryAfter, maxRetryAfter))
	return base + time.Duration(jitter*float64(base)/10)
}

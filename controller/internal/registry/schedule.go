package registry

import "time"

const (
	firstRetry    = 2 * time.Second
	maxRetryAfter = time.Hour
)

// reason is why a resolution is due.
type reason string

const (
	notDue         reason = ""
	newReference   reason = "new reference"
	refreshed      reason = "refresh requested"
	newCredentials reason = "new credentials"
	newCA          reason = "new CA bundle"
	newProxy       reason = "new proxy settings"
	awaited        reason = "a later pool waits"
	timer          reason = "timer"
)

// inputs is the part of a Request that can change the answer.
type inputs struct {
	ref, refresh, credentialsHash, caHash, proxyHash string
	since                                            time.Time
}

func (r Request) inputs() inputs {
	return inputs{r.Ref, r.Refresh, r.CredentialsHash, r.CAHash, r.Proxy.Hash(), r.Since.UTC()}
}

// history is what the schedule remembers of a pool's attempts.
type history struct {
	tried    bool
	inputs   inputs
	failures int
	// next is zero when only new inputs call for another attempt.
	next time.Time
}

// due says why a resolution is due at now, if it is. New inputs beat the timer.
func due(want inputs, last history, now time.Time) reason {
	switch {
	case !last.tried || want.ref != last.inputs.ref:
		return newReference
	case want.refresh != last.inputs.refresh:
		return refreshed
	case !want.since.Equal(last.inputs.since):
		return awaited
	case want.credentialsHash != last.inputs.credentialsHash:
		return newCredentials
	case want.caHash != last.inputs.caHash:
		return newCA
	case want.proxyHash != last.inputs.proxyHash:
		return newProxy
	case !last.next.IsZero() && !now.Before(last.next):
		return timer
	}
	return notDue
}

// pause is the time until the next attempt: the interval, or after failures a
// backoff that grows to it, but never less than the registry asked for. Jitter,
// from 0 to 1, adds up to a tenth, so that pools drift apart.
func pause(interval time.Duration, failures int, retryAfter time.Duration, jitter float64) time.Duration {
	base := interval
	if failures > 0 {
		base = min(interval, firstRetry<<min(failures-1, 20))
	}
	base = max(base, min(retryAfter, maxRetryAfter))
	return base + time.Duration(jitter*float64(base)/10)
}

package hooks

import (
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

const (
	// maxRefusals gives a new Role, or a restarted API server, time to come into force.
	maxRefusals = 5
	firstRetry  = 500 * time.Millisecond
	lastRetry   = 8 * time.Second
)

// retries paces a step that fails. The zero value is due at once.
type retries struct {
	refusals int
	pause    time.Duration
	next     time.Time
}

func (r *retries) due() bool { return !time.Now().Before(r.next) }

// again counts a failure, and reports whether another attempt should follow.
func (r *retries) again(err error) bool {
	if refused(err) {
		r.refusals++
	}
	r.pause = min(max(2*r.pause, firstRetry), lastRetry)
	r.next = time.Now().Add(r.pause)
	return r.refusals < maxRefusals
}

// refused is true of an answer that only a person can change, and false of an outage.
func refused(err error) bool {
	return apierrors.IsForbidden(err) || apierrors.IsNotFound(err) || apierrors.IsInvalid(err) || apierrors.IsBadRequest(err)
}

package decide

import (
	"time"

	"bootlace/controller/api/v1alpha1"
)

// Skew is how far the host's clock is ahead of the API server's. A time that the controller
// sets or acts on is by the latter. bootedAt and restartedAt stay by the host's, since the
// controller compares them with the kubelet's heartbeats.
type Skew time.Duration

// deadline returns when a permit runs out, by the host's clock.
func (s Skew) deadline(permit *v1alpha1.Permit) time.Time {
	return permit.Deadline.Add(time.Duration(s))
}

// inCluster returns a time on the host's clock by the API server's.
func (s Skew) inCluster(t time.Time) time.Time { return t.Add(-time.Duration(s)) }

package remount_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"k8s.io/apimachinery/pkg/types"

	"bootlace/controller/api/v1alpha1"
	"bootlace/controller/internal/remount"
)

func TestNudgesBackOffAndEnd(t *testing.T) {
	node := &v1alpha1.BootcNode{}
	var schedule remount.Schedule
	start := time.Unix(1, 0)
	nudges := func() (seconds []float64) {
		for now := start; !now.IsZero(); {
			due, again := schedule.Due(now, map[string]*v1alpha1.BootcNode{"n1": node}, func(string) types.UID { return "pod" })
			if len(due) > 0 {
				seconds = append(seconds, now.Sub(start).Seconds())
			}
			now = again
		}
		return seconds
	}
	assert.Empty(t, nudges(), "the mounts are current")

	node.Spec.PullSecretHash = "1"
	assert.Equal(t, []float64{0, 0.5, 1.5, 3.5, 7.5, 15.5, 31.5}, nudges())
	assert.Empty(t, nudges())

	node.Spec.TrustedCAHash, node.Generation = "2", 1
	assert.Empty(t, nudges(), "the daemon has not looked yet")
	node.Status.ObservedGeneration = 1
	assert.NotEmpty(t, nudges())
}

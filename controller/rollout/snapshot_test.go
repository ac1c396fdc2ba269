package rollout

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"bootlace/controller/api/v1alpha1"
	"bootlace/controller/plan"
)

// resolution is a registry's one answer for every pool.
type resolution struct {
	Sources
	refresh  string
	answered bool
}

func (r resolution) Resolution(*v1alpha1.BootcNodePool) (plan.Target, bool) {
	return plan.Target{Refresh: r.refresh}, r.answered
}

func TestARefreshIsHandledOnlyByAnAnswerToIt(t *testing.T) {
	for name, c := range map[string]struct {
		asked string
		known resolution
		want  string
	}{
		"a new leader keeps what is stored":     {"1", resolution{}, "1"},
		"so does the removal of the request":    {"", resolution{answered: true}, "1"},
		"an answer to the request":              {"2", resolution{refresh: "2", answered: true}, "2"},
		"an answer older than another leader's": {"1", resolution{answered: true}, ""},
	} {
		pool := &v1alpha1.BootcNodePool{Spec: v1alpha1.BootcNodePoolSpec{Image: &v1alpha1.ImageSpec{Ref: "registry.example/os:stable"}}}
		pool.Annotations, pool.Status.LastHandledRefresh = map[string]string{v1alpha1.RefreshAnnotation: c.asked}, "1"
		loop := Loop{Sources: c.known}
		assert.Equal(t, c.want, loop.target(pool).Refresh, name)
	}
}

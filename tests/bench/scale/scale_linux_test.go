package scale

import (
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// It checks the counts, which are the same on every machine, and no time.
func TestASmallRunCountsEveryWrite(t *testing.T) {
	const nodes, pods = 6, 12
	profiles := t.TempDir()
	report, err := Measure(t.Context(), t.TempDir(), Settings{
		Nodes: nodes, Budget: intstr.FromString("5%"), Rounds: 2, Pods: pods, SecretsMiB: 1, Idle: time.Second, Profiles: profiles, Progress: t.Output(),
	})
	require.NoError(t, err)

	require.Len(t, report.Rounds, 2)
	assert.Equal(t, Writes{Nodes: 2 * nodes, BootcNodes: 2 * nodes}, report.Rounds[1].Floor.Writes)
	assert.GreaterOrEqual(t, report.Rounds[1].Controller.Reads.Pods, 3*nodes)
	writes := report.Rounds[0].Controller.Writes
	// A heartbeat can make a write conflict, and events are sent in their own time.
	assert.InDelta(t, 4*nodes, writes.Nodes+writes.BootcNodes, float64(writes.Refused))
	assert.Equal(t, pods, writes.Evictions)
	assert.Positive(t, writes.Events)
	assert.Positive(t, writes.Ledger)
	assert.Positive(t, writes.Status)
	assert.Zero(t, writes.Other)
	assert.Zero(t, report.Idling.Writes)
	assert.Positive(t, report.PeakMemory)
	assert.FileExists(t, filepath.Join(profiles, "heap.pprof"))

	var printed strings.Builder
	require.NoError(t, report.Print(&printed))
	assert.Regexp(t, `evictions +1.00 +0.00 +2.00`, printed.String(), "nothing replaces the pods for the second round")
}

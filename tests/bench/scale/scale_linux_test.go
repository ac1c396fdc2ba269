package scale

import (
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// It checks the counts, which are the same on every machine, and no time.
func TestASmallRunCountsEveryWrite(t *testing.T) {
	const nodes, pods = 6, 12
	profiles := t.TempDir()
	report, err := Measure(t.Context(), t.TempDir(), Settings{
		Nodes: nodes, Pods: pods, SecretsMiB: 1, Idle: time.Second, Profiles: profiles, Progress: t.Output(),
	})
	require.NoError(t, err)

	assert.Equal(t, Writes{Nodes: 2 * nodes, BootcNodes: 2 * nodes}, report.Baseline.Writes)
	writes := report.Rollout.Writes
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
	assert.Contains(t, printed.String(), "with 4.00 writes for each node")
}

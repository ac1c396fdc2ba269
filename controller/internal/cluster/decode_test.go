package cluster

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAPoolKeepsAllThatCanBeRead(t *testing.T) {
	for rollout, want := range map[string]string{
		`"rebootTimeoutSeconds": 9999999999`:                 "spec.rollout.rebootTimeoutSeconds: 9999999999 cannot be read; it must be a whole number",
		`"canary": {"soakSeconds": 9999999999}`:              "spec.rollout.canary.soakSeconds: 9999999999",
		`"freezes": [{"from": "2027-12-20"}]`:                `spec.rollout.freezes[0].from: "2027-12-20" cannot be read; it must be a date, a T, a time and a zone, such as`,
		`"windows": [{"months": [2]}]`:                       "spec.rollout.windows[0].months: this release of Bootlace has no such field",
		`"later": false, "canary": {"nodes": 0, "other": 0}`: "",
	} {
		pool, err := DecodePool([]byte(`{"metadata": {"name": "a"}, "spec": {"rollout": {"paused": true, ` + rollout + `}},
			"status": {"nodeCount": 9999999999, "targetDigest": "sha256:a", "later": 1, "syncedSecrets": {"pool": {"name": "s", "resourceVersion": "1"}}}}`))
		require.NoError(t, err)
		assert.Contains(t, pool.Unreadable, want)
		assert.Equal(t, want == "", pool.Unreadable == "")
		assert.Equal(t, "a", pool.Name)
		assert.True(t, pool.Spec.Rollout.Paused)
		assert.Equal(t, "sha256:a", pool.Status.TargetDigest)
		assert.Equal(t, "s", pool.Status.SyncedSecrets.Pool.Name)
	}
}

func TestABootcNodeKeepsAllThatCanBeRead(t *testing.T) {
	node, err := DecodeBootcNode([]byte(`{"metadata": {"name": "a"}, "spec": {"pool": "p"}, "status": {"boot": {"id": "b", "softReboots": 9999999999}, "later": 1}}`))
	require.NoError(t, err)
	assert.Contains(t, node.Unreadable, "status.boot.softReboots")
	assert.Equal(t, []string{"a", "p", "b"}, []string{node.Name, node.Spec.Pool, node.Status.Boot.ID})
}

package fakebootc

import (
	"encoding/json"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/santhosh-tekuri/jsonschema/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// statuses returns what a release prints for hosts of every shape.
func statuses(t *testing.T, release Release) []string {
	m := newMachine(t, Setup{Release: release, Initial: Deployment{Created: time.Now()}})
	documents := []string{m.run(statusLine)}
	m.run("bootc switch --enforce-container-sigpolicy " + imageV2)
	documents = append(documents, m.run(statusLine))
	m.reboot()
	m.run("bootc rollback")
	m.run("bootc switch " + imageIndex)
	return append(documents, m.run(statusLine),
		newMachine(t, Setup{Release: release, NotBootc: true}).run(statusLine),
		newMachine(t, Setup{Release: release, Initial: Deployment{Incompatible: true}}).run(statusLine))
}

func TestStatusPassesBootcsSchema(t *testing.T) {
	dir := os.Getenv("BOOTC_DATA_DIR")
	if dir == "" {
		t.Skip("set BOOTC_DATA_DIR to a folder with bootc's host-v1.schema.json")
	}
	compiler := jsonschema.NewCompiler()
	compiler.AssertFormat = true
	schema, err := compiler.Compile(filepath.Join(dir, "host-v1.schema.json"))
	require.NoError(t, err)

	// The oldest release predates two fields that the schema requires.
	for _, release := range Releases()[1:] {
		for _, text := range statuses(t, release) {
			var document any
			require.NoError(t, json.Unmarshal([]byte(text), &document))
			assert.NoError(t, schema.Validate(document), "%s: %s", release, text)
		}
	}
}

func TestStatusIsOneLineWithSortedKeys(t *testing.T) {
	for _, text := range statuses(t, ReleaseUpgradeLock) {
		var document any
		require.NoError(t, json.Unmarshal([]byte(text), &document))
		sorted, err := json.Marshal(document)
		require.NoError(t, err)
		assert.Equal(t, string(sorted), text)
	}
}

func TestOlderReleasesLackNewerFields(t *testing.T) {
	assert.NotContains(t, statuses(t, ReleaseOstreeLock)[1], "downloadOnly")
	assert.NotContains(t, statuses(t, ReleaseOstreeLockNoSoftReboot)[1], "softRebootCapable")
	assert.NotContains(t, statuses(t, ReleaseNoLock)[1], "architecture")
}

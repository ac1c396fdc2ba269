package fakebootc

import (
	"bytes"
	"encoding/json"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestProgressPassesBootcsSchema(t *testing.T) {
	const line = "bootc switch --progress-fd=3 " + imageV2
	m := newMachine(t, Setup{})
	m.fail(line, 1, "not a pipe")
	var pipe bytes.Buffer
	require.Zero(t, m.Run(t.Context(), Command{
		Args: strings.Fields(line), Stdout: io.Discard, Stderr: io.Discard, Pipe: func(int) io.Writer { return &pipe },
	}))
	require.Equal(t, 5, strings.Count(pipe.String(), "\n"), "Start, two of pulling, importing and staging")

	dir := os.Getenv("BOOTC_DATA_DIR")
	if dir == "" {
		t.Skip("set BOOTC_DATA_DIR to a folder with bootc's progress-v0.schema.json")
	}
	schema, err := jsonschema.Compile(filepath.Join(dir, "progress-v0.schema.json"))
	require.NoError(t, err)
	for text := range strings.Lines(pipe.String()) {
		var event any
		require.NoError(t, json.Unmarshal([]byte(text), &event))
		assert.NoError(t, schema.Validate(event), text)
	}
}

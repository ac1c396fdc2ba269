package main

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"bootlace/tests/framework/fakebootc"
)

func shell(t *testing.T, host fakebootc.Host, line string) (status int, output string) {
	var buffer bytes.Buffer
	status = run(t.Context(), host, fakebootc.Command{Args: strings.Fields(line), Stdout: &buffer, Stderr: &buffer})
	return status, buffer.String()
}

func TestNothingRunsOnAMachineThatIsNoFake(t *testing.T) {
	host := fakebootc.Host{Root: t.TempDir()}
	for _, line := range []string{"bootc upgrade --apply", "ostree admin status", "bootc standin init", "bootc standin fault", "bootc standin finalize"} {
		status, output := shell(t, host, line)
		assert.Equal(t, 1, status, line)
		assert.Contains(t, output, "not a fake bootc host", line)
	}
	entries, err := os.ReadDir(host.Root)
	require.NoError(t, err)
	assert.Empty(t, entries)
}

func TestALabNodesLife(t *testing.T) {
	host := fakebootc.Host{Root: t.TempDir()}
	require.NoError(t, os.MkdirAll(filepath.Join(host.Root, fakebootc.StateDir), 0o755))
	require.NoError(t, os.MkdirAll(filepath.Join(host.Root, filepath.Dir(bootIDPath)), 0o755))
	require.NoError(t, os.WriteFile(filepath.Join(host.Root, bootIDPath), []byte("first\n"), 0o644))
	for _, step := range []struct {
		line   string
		status int
		output string
	}{
		{"bootc standin init --release=0.1", 1, "unknown bootc release"},
		{"bootc standin init --release=1.11.0", 0, ""},
		{"bootc standin init", 1, "already installed"},
		{"bootc standin boot", 0, ""},
		{"bootc standin may-start-kubelet", 0, ""},
		{"bootc standin defect", 0, "\n"},
		{"/usr/bin/bootc --version", 0, "bootc 1.11.0"},
		{"/usr/bin/ostree admin status", 0, "* default"},
		{"bootc standin fault --fails-to-boot", 0, ""},
		{"bootc standin finalize", 0, ""},
		{"bootc standin boot", 1, "hangs"},
		{"bootc standin may-start-kubelet", 1, "does not start"},
		{"bootc standin journal", 0, `"ID":"first","SoftReboots":1`},
	} {
		status, output := shell(t, host, step.line)
		require.Equal(t, step.status, status, "%s: %s", step.line, output)
		require.Contains(t, output, step.output, step.line)
	}
}

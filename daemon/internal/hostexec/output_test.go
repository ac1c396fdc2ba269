package hostexec

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"bootlace/daemon/decide"
	"bootlace/tests/framework/fakenode"
)

// resultOf returns the Result of a command that wrote text to one of its files.
func resultOf(t *testing.T, status int, extension, text string) ([]byte, error) {
	node, err := fakenode.New(fakenode.Config{Root: t.TempDir()})
	require.NoError(t, err)
	slot := Slot{Host: node, Name: "test"}
	require.NoError(t, node.WriteFile(slot.file(extension), []byte(text)))
	return slot.Result(decide.Unit{Exists: true, Exit: &decide.Exit{Status: status}})
}

func TestOutputPastTheLimitIsRefused(t *testing.T) {
	output, err := resultOf(t, 0, "out", strings.Repeat("x", maxOutput))
	require.NoError(t, err)
	assert.Len(t, output, maxOutput)

	output, err = resultOf(t, 0, "out", strings.Repeat("x", maxOutput+1))
	assert.EqualError(t, err, "the command's output has 4194305 bytes, and the limit is 4194304")
	assert.Empty(t, output)
}

func TestOnlyTheLastWholeLinesOfErrorsAreRead(t *testing.T) {
	const cause = "error: the cause"
	full := strings.Repeat("x", maxErrors-len(cause)-1) + "\n" + cause
	for _, test := range []struct{ stderr, want string }{
		{full, full},
		{"earlier\n" + full, full},
		{"x" + full, cause},
		{strings.Repeat("x", maxErrors) + "\n", "the command's error text has 65537 bytes, and no whole line within the limit of 65536"},
		{"", "exit status 1"},
	} {
		_, err := resultOf(t, 1, "err", test.stderr)
		assert.EqualError(t, err, test.want)
	}
}

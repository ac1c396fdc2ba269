//go:build linux

package lab

import (
	"os"
	"os/exec"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAnOrdinaryProcessIsNeverTakenForANode(t *testing.T) {
	child := exec.CommandContext(t.Context(), "sleep", "600")
	require.NoError(t, child.Start())
	t.Cleanup(func() { assert.Error(t, child.Wait(), "the end of the test kills it") })

	// It has the right parent, and the empty token is what a root without one reads as.
	_, err := findInit(os.Getpid(), "")
	assert.ErrorIs(t, err, ErrNodeDown)

	dir, err := os.Open("/proc/" + strconv.Itoa(child.Process.Pid))
	require.NoError(t, err)
	defer dir.Close()
	_, err = process{dir}.run(t.Context(), nodeNamespaces, "true")
	assert.ErrorContains(t, err, "has this machine's mount namespace")
}

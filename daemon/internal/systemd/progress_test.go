package systemd

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"bootlace/daemon/host"
)

func TestProgressNeverHoldsUpItsCommand(t *testing.T) {
	const word = `$(echo no); "quoted" * `
	writable := filepath.Join(t.TempDir(), "progress")
	for _, file := range []string{writable, filepath.Join(t.TempDir(), "missing", "progress")} {
		progress := host.Progress{Pipe: filepath.Join(t.TempDir(), word), LastLine: file}
		require.NoError(t, unix.Mkfifo(progress.Pipe, 0o600))
		argv := readerArgv(progress)
		reader := exec.CommandContext(t.Context(), argv[0], argv[1:]...)
		require.NoError(t, reader.Start())
		t.Cleanup(func() { assert.Error(t, reader.Wait(), "only a kill ends the reader") })

		pipe, err := os.OpenFile(progress.Pipe, os.O_WRONLY, 0)
		require.NoError(t, err)
		for i := range 200 { // That is more than a pipe holds.
			_, err := fmt.Fprintf(pipe, "%1000d\n", i)
			require.NoError(t, err)
		}
		_, err = fmt.Fprintln(pipe, word)
		require.NoError(t, err)
		require.NoError(t, pipe.Close())
	}
	assert.EventuallyWithT(t, func(t *assert.CollectT) {
		last, _ := os.ReadFile(writable)
		assert.Equal(t, word+"\n", string(last))
	}, time.Minute, 10*time.Millisecond)
}

// Package manual follows a page of the manual word for word.
package manual

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"bootlace/hack/tools"
)

var shellBlock = regexp.MustCompile("(?s)```sh\n(.*?)```")

// Blocks returns the commands of a page in docs/, block by block.
func Blocks(t *testing.T, page string) (blocks []string) {
	t.Helper()
	root, err := tools.Root()
	require.NoError(t, err)
	text, err := os.ReadFile(filepath.Join(root, "docs", page))
	require.NoError(t, err)
	for _, block := range shellBlock.FindAllSubmatch(text, -1) {
		blocks = append(blocks, string(block[1]))
	}
	require.NotEmpty(t, blocks, page)
	return blocks
}

// Reader has a shell that inherits nothing, and stops at the first command that fails.
type Reader struct {
	T   *testing.T
	Dir string
	// Path comes before the system's folders.
	Path, Env []string
	// Patience is for each block, in place of the hours that a page allows.
	Patience time.Duration
}

// Try returns all that the commands have printed.
func (r Reader) Try(commands string) (string, error) {
	ctx, cancel := context.WithTimeout(r.T.Context(), r.Patience)
	defer cancel()
	shell := exec.CommandContext(ctx, "/bin/sh", "-ec", commands)
	shell.Dir, shell.WaitDelay = r.Dir, time.Second
	shell.Env = append([]string{"HOME=" + r.Dir, "PATH=" + strings.Join(r.Path, ":") + ":/usr/bin:/bin"}, r.Env...)
	output, err := shell.CombinedOutput()
	return string(output), err
}

// Run requires that each block succeeds, and returns what they have printed.
func (r Reader) Run(blocks ...string) string {
	r.T.Helper()
	var printed strings.Builder
	for _, block := range blocks {
		output, err := r.Try(block)
		require.NoError(r.T, err, "%s\n%s", block, output)
		printed.WriteString(output)
	}
	return printed.String()
}

// Follow runs all of a page.
func (r Reader) Follow(page string) string {
	r.T.Helper()
	return r.Run(Blocks(r.T, page)...)
}

// With returns a Reader that has these variables too.
func (r Reader) With(env ...string) Reader {
	r.Env = slices.Concat(r.Env, env)
	return r
}

// Save puts a file in the Reader's folder.
func (r Reader) Save(name string, content []byte) {
	r.T.Helper()
	require.NoError(r.T, os.WriteFile(filepath.Join(r.Dir, name), content, 0o600))
}

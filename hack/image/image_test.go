package image_test

import (
	"archive/tar"
	"bytes"
	"debug/elf"
	"io"
	"os"
	"path/filepath"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/validate"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"bootlace/hack/image"
)

// program returns the image of a module, in a new folder, whose main function has this body.
func program(t *testing.T, body string) image.Spec {
	t.Helper()
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, "go.mod"), []byte("module hello\n"), 0o600))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "main.go"), []byte("package main\nfunc main() {"+body+"}\n"), 0o600))
	return image.Spec{Source: dir, Programs: []image.Program{{Package: ".", Name: "hello"}}}
}

func TestEachPlatformGetsItsOwnStaticBinaryAndNothingElse(t *testing.T) {
	inMemory, err := program(t, "").Index(t.Context(), image.Released()...)
	require.NoError(t, err)
	stored, err := layout.Write(t.TempDir(), inMemory)
	require.NoError(t, err)
	index, err := stored.ImageIndex()
	require.NoError(t, err)
	require.NoError(t, validate.Index(index))
	manifest, err := index.IndexManifest()
	require.NoError(t, err)

	machines := map[string]elf.Machine{}
	for _, entry := range manifest.Manifests {
		built, err := index.Image(entry.Digest)
		require.NoError(t, err)
		binary, err := elf.NewFile(bytes.NewReader(onlyFile(t, built, "hello")))
		require.NoError(t, err)
		assert.Nil(t, binary.Section(".interp"), "the binary needs a dynamic linker")
		machines[entry.Platform.String()] = binary.Machine
	}
	assert.Equal(t, map[string]elf.Machine{"linux/amd64": elf.EM_X86_64, "linux/arm64": elf.EM_AARCH64}, machines)
}

func onlyFile(t *testing.T, built v1.Image, name string) []byte {
	t.Helper()
	contents := mutate.Extract(built)
	defer contents.Close()
	files := tar.NewReader(contents)

	header, err := files.Next()
	require.NoError(t, err)
	require.Equal(t, name, header.Name)
	require.EqualValues(t, 0o755, header.Mode)
	content, err := io.ReadAll(files)
	require.NoError(t, err)
	_, err = files.Next()
	require.ErrorIs(t, err, io.EOF)
	return content
}

func TestDigestDependsOnTheSourceAlone(t *testing.T) {
	digest := func(body string) v1.Hash {
		built, err := program(t, body).Image(t.Context(), image.Native())
		require.NoError(t, err)
		hash, err := built.Digest()
		require.NoError(t, err)
		return hash
	}

	first := digest("println(1)")
	assert.Equal(t, first, digest("println(1)"))
	assert.NotEqual(t, first, digest("println(2)"))
}

func TestCompilerErrorsAreShown(t *testing.T) {
	_, err := program(t, "missing()").Image(t.Context(), image.Native())
	assert.ErrorContains(t, err, "undefined: missing")
}

func TestPlatformsAreChosenByName(t *testing.T) {
	for _, tc := range []struct {
		list string
		want []v1.Platform
	}{
		{"", image.Released()},
		{"linux/arm64", image.Released()[1:]},
		{" linux/arm64, linux/amd64 linux/arm64,", image.Released()},
	} {
		chosen, err := image.Choose(tc.list, image.Released())
		require.NoError(t, err)
		assert.Equal(t, tc.want, chosen, tc.list)
	}
	_, err := image.Choose("amd64", image.Released())
	assert.EqualError(t, err, `PLATFORMS has "amd64", which is none of [linux/amd64 linux/arm64]`)
}

package release

import (
	"archive/zip"
	"crypto/sha256"
	"debug/buildinfo"
	"debug/pe"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"
)

func TestTheKrewManifestNamesArchivesThatWork(t *testing.T) {
	r := testRelease(t, password)
	r.Plugin = KubectlPlugin(r.Image.Source)
	r.Plugin.Package = "."
	r.Plugin.Platforms = []v1.Platform{{OS: runtime.GOOS, Architecture: runtime.GOARCH}, {OS: "windows", Architecture: "amd64"}}
	require.NoError(t, os.WriteFile(filepath.Join(r.Image.Source, "LICENSE"), []byte("terms"), 0o600))
	dist := filepath.Join(r.Image.Source, "dist")
	read := func(path ...string) []byte {
		content, err := os.ReadFile(filepath.Join(path...))
		require.NoError(t, err)
		return content
	}
	released := func() (manifest krewManifest) {
		require.NoError(t, publish(t, r))
		require.NoError(t, yaml.UnmarshalStrict(read(dist, "bootlace.yaml"), &manifest))
		require.Len(t, manifest.Spec.Platforms, 2)
		return manifest
	}

	local := released()
	assert.Equal(t, "v1.2.3", local.Spec.Version)
	for _, entry := range local.Spec.Platforms {
		assert.Equal(t, fmt.Sprintf("%x", sha256.Sum256(read(dist, entry.URI))), entry.SHA256)
	}
	native, windows := local.Spec.Platforms[0], local.Spec.Platforms[1]

	unpacked := t.TempDir()
	require.NoError(t, exec.CommandContext(t.Context(), "tar", "-C", unpacked, "-xzf", filepath.Join(dist, native.URI)).Run())
	assert.NoError(t, exec.CommandContext(t.Context(), filepath.Join(unpacked, native.Bin)).Run())
	assert.Equal(t, "terms", string(read(unpacked, "LICENSE")))

	assert.Equal(t, map[string]string{"os": "windows", "arch": "amd64"}, windows.Selector.MatchLabels)
	assert.Equal(t, "kubectl-bootlace.exe", windows.Bin)
	zipped, err := zip.OpenReader(filepath.Join(dist, "kubectl-bootlace_1.2.3_windows_amd64.zip"))
	require.NoError(t, err)
	defer zipped.Close()
	unpacked = t.TempDir()
	require.NoError(t, os.CopyFS(unpacked, zipped))
	program, err := pe.Open(filepath.Join(unpacked, windows.Bin))
	require.NoError(t, err)
	defer program.Close()
	assert.Equal(t, "terms", string(read(unpacked, "LICENSE")))

	r.Plugin.BaseURL = "https://downloads.example/v1.2.3/"
	for i, entry := range released().Spec.Platforms {
		assert.Equal(t, "https://downloads.example/v1.2.3/"+local.Spec.Platforms[i].URI, entry.URI)
		assert.Equal(t, local.Spec.Platforms[i].SHA256, entry.SHA256, "a second build should give the same archive")
	}
}

// The race detector needs cgo, but the plugin under test must be the one that users get.
func TestThePluginIsBuiltWithoutCgoWhateverTheCallerUses(t *testing.T) {
	t.Setenv("CGO_ENABLED", "1")
	path, err := BuildPlugin(t.Context(), t.TempDir())
	require.NoError(t, err)
	built, err := buildinfo.ReadFile(path)
	require.NoError(t, err)
	assert.Contains(t, built.Settings, debug.BuildSetting{Key: "CGO_ENABLED", Value: "0"})
}

func TestBadPluginURLsAreRefused(t *testing.T) {
	for _, base := range []string{"downloads.example/x", "oci://downloads.example", "https://", "https://me:secret@downloads.example", "https://downloads.example/x?v=1"} {
		plugin := Plugin{BaseURL: base}
		assert.ErrorContains(t, plugin.write(t.Context(), "1.2.3", io.Discard), "PLUGIN_URL must be", base)
	}
}

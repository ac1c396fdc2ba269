package release

import (
	"archive/zip"
	"crypto/sha256"
	"debug/buildinfo"
	"debug/pe"
	"errors"
	"flag"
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

	"bootlace/hack/tools"
)

func TestTheKrewManifestNamesArchivesThatWork(t *testing.T) {
	r := testRelease(t, password)
	plugin := KubectlPlugin(r.Image.Source)
	plugin.Package = "."
	plugin.Platforms = []v1.Platform{{OS: runtime.GOOS, Architecture: runtime.GOARCH}, {OS: "windows", Architecture: "amd64"}}
	require.NoError(t, os.WriteFile(filepath.Join(r.Image.Source, "LICENSE"), []byte("terms"), 0o600))
	dist := filepath.Join(r.Image.Source, "dist")
	read := func(path ...string) []byte {
		content, err := os.ReadFile(filepath.Join(path...))
		require.NoError(t, err)
		return content
	}
	released := func() (manifest krewManifest) {
		require.NoError(t, plugin.Pack(t.Context(), r.Version, io.Discard))
		require.NoError(t, yaml.UnmarshalStrict(read(dist, "bootlace.yaml"), &manifest))
		require.Len(t, manifest.Spec.Platforms, 2)
		return manifest
	}

	local := released()
	assert.Equal(t, "v1.2.3", local.Spec.Version)
	for _, entry := range local.Spec.Platforms {
		assert.Equal(t, fmt.Sprintf("%x", sha256.Sum256(read(dist, entry.URI))), entry.SHA256)
		assert.Contains(t, string(read(dist, "checksums.txt")), entry.SHA256+"  "+entry.URI+"\n")
	}
	native, windows := local.Spec.Platforms[0], local.Spec.Platforms[1]

	unpacked := t.TempDir()
	unpack(t, filepath.Join(dist, native.URI), unpacked)
	assert.NoError(t, exec.CommandContext(t.Context(), filepath.Join(unpacked, native.Bin)).Run())
	assert.Equal(t, "terms", string(read(unpacked, "LICENSE")))

	assert.Equal(t, map[string]string{"os": "windows", "arch": "amd64"}, windows.Selector.MatchLabels)
	assert.Equal(t, "kubectl-bootlace.exe", windows.Bin)
	unpacked = t.TempDir()
	unpack(t, filepath.Join(dist, "kubectl-bootlace_1.2.3_windows_amd64.zip"), unpacked)
	program, err := pe.Open(filepath.Join(unpacked, windows.Bin))
	require.NoError(t, err)
	defer program.Close()
	assert.Equal(t, "terms", string(read(unpacked, "LICENSE")))

	plugin.BaseURL = "https://downloads.example/v1.2.3/"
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
		assert.ErrorContains(t, plugin.Pack(t.Context(), "1.2.3", io.Discard), "PLUGIN_URL must be", base)
	}
}

var everyPlatform = flag.Bool("every-platform", false, "build the real plugin for all of its platforms, which takes many minutes")

func TestTheRealPluginKnowsItsVersionOutsideTheCheckout(t *testing.T) {
	plugin := KubectlPlugin("../..")
	if plugin.Dir = t.TempDir(); !*everyPlatform {
		plugin.Platforms = []v1.Platform{{OS: runtime.GOOS, Architecture: runtime.GOARCH}}
	}
	require.NoError(t, plugin.Pack(t.Context(), "v1.2.3", io.Discard))

	var manifest krewManifest
	content, err := os.ReadFile(filepath.Join(plugin.Dir, "bootlace.yaml"))
	require.NoError(t, errors.Join(err, yaml.Unmarshal(content, &manifest)))
	require.Len(t, manifest.Spec.Platforms, len(plugin.Platforms))
	for _, entry := range manifest.Spec.Platforms {
		elsewhere, labels := tools.Shell{Dir: t.TempDir()}, entry.Selector.MatchLabels
		unpack(t, filepath.Join(plugin.Dir, entry.URI), elsewhere.Dir)
		built, err := buildinfo.ReadFile(filepath.Join(elsewhere.Dir, entry.Bin))
		require.NoError(t, err)
		assert.Subset(t, built.Settings, []debug.BuildSetting{{Key: "GOOS", Value: labels["os"]}, {Key: "GOARCH", Value: labels["arch"]}})
		if labels["os"] == runtime.GOOS && labels["arch"] == runtime.GOARCH {
			said, err := elsewhere.Run(t.Context(), "./"+entry.Bin, "version", "--client")
			require.NoError(t, err)
			assert.Equal(t, "Plugin:      1.2.3", said)
		}
	}
}

func unpack(t *testing.T, archive, dir string) {
	t.Helper()
	if filepath.Ext(archive) != ".zip" {
		require.NoError(t, exec.CommandContext(t.Context(), "tar", "-C", dir, "-xzf", archive).Run())
		return
	}
	zipped, err := zip.OpenReader(archive)
	require.NoError(t, err)
	defer zipped.Close()
	require.NoError(t, os.CopyFS(dir, zipped))
}

package release

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"sigs.k8s.io/yaml"

	"bootlace/hack/image"
	"bootlace/hack/tools"
)

// pluginName is the word after "kubectl". krew wants the manifest's file named after it.
const pluginName = "bootlace"

// versionVariable is what `kubectl bootlace version` prints.
const versionVariable = "bootlace/controller/internal/plugin/inspect.Version"

// Plugin describes the kubectl plugin's part of a release.
type Plugin struct {
	// Source is the folder with the Go module and its LICENSE.
	Source string
	// Package is the main package, as `go build` takes it there.
	Package   string
	Platforms []v1.Platform
	// Dir gets the archives, checksums.txt and the krew manifest.
	Dir string
	// BaseURL is where the archives will be offered. If it is empty, the manifest
	// has their bare names, which serves `kubectl krew install --archive`.
	BaseURL string
}

// KubectlPlugin describes the shipped plugin, built from the source tree in a folder.
func KubectlPlugin(source string) *Plugin {
	return &Plugin{
		Source:  source,
		Package: "./controller/cmd/kubectl-bootlace",
		Dir:     filepath.Join(source, "dist"),
		Platforms: []v1.Platform{
			{OS: "linux", Architecture: "amd64"},
			{OS: "linux", Architecture: "arm64"},
			{OS: "darwin", Architecture: "amd64"},
			{OS: "darwin", Architecture: "arm64"},
			{OS: "windows", Architecture: "amd64"},
		},
	}
}

// BuildPlugin puts the plugin for this machine in dir, built as a release builds it,
// and returns its path.
func BuildPlugin(ctx context.Context, dir string) (string, error) {
	source, err := tools.Root()
	if err != nil {
		return "", err
	}
	binary, err := image.Compile(ctx, source, KubectlPlugin(source).Package, v1.Platform{OS: runtime.GOOS, Architecture: runtime.GOARCH})
	if err != nil {
		return "", err
	}
	file := filepath.Join(dir, "kubectl-"+pluginName)
	return file, os.WriteFile(file, binary, 0o755)
}

// Pack builds one archive for each platform, then the checksums and the manifest that name them.
func (p *Plugin) Pack(ctx context.Context, version string, out io.Writer) error {
	version, err := cleanVersion(version)
	if err := errors.Join(err, checkBaseURL(p.BaseURL)); err != nil {
		return err
	}
	license, err := os.ReadFile(filepath.Join(p.Source, "LICENSE"))
	if err != nil {
		return err
	}
	if err := os.MkdirAll(p.Dir, 0o755); err != nil {
		return err
	}
	manifest, compiler := newKrewManifest(version), image.Compiler{Source: p.Source, Stamp: versionVariable + "=" + version, Progress: out}
	var checksums []byte
	for _, platform := range p.Platforms {
		binary, err := compiler.Compile(ctx, p.Package, platform)
		if err != nil {
			return err
		}
		entry, err := p.writeArchive(version, platform, binary, license)
		if err != nil {
			return err
		}
		checksums = fmt.Appendf(checksums, "%s  %s\n", entry.SHA256, path.Base(entry.URI))
		manifest.Spec.Platforms = append(manifest.Spec.Platforms, entry)
	}
	content, err := yaml.Marshal(manifest)
	if err != nil {
		return err
	}
	file := filepath.Join(p.Dir, pluginName+".yaml")
	if err := errors.Join(os.WriteFile(filepath.Join(p.Dir, "checksums.txt"), checksums, 0o644), os.WriteFile(file, content, 0o644)); err != nil {
		return err
	}
	fmt.Fprintf(out, "Wrote %s, with the archives and checksums.txt beside it\n", file)
	return nil
}

func (p *Plugin) writeArchive(version string, platform v1.Platform, binary, license []byte) (krewPlatform, error) {
	program, suffix, pack := "kubectl-"+pluginName, "tar.gz", packTarGz
	if platform.OS == "windows" {
		program, suffix, pack = program+".exe", "zip", packZip
	}
	archive, err := pack([]image.File{{Name: program, Mode: 0o755, Content: binary}, {Name: "LICENSE", Mode: 0o644, Content: license}})
	if err != nil {
		return krewPlatform{}, fmt.Errorf("packing the plugin for %s: %w", platform, err)
	}
	file := fmt.Sprintf("kubectl-%s_%s_%s_%s.%s", pluginName, version, platform.OS, platform.Architecture, suffix)
	entry := krewPlatform{URI: file, SHA256: fmt.Sprintf("%x", sha256.Sum256(archive)), Bin: program}
	entry.Selector.MatchLabels = map[string]string{"os": platform.OS, "arch": platform.Architecture}
	if p.BaseURL != "" {
		entry.URI = strings.TrimSuffix(p.BaseURL, "/") + "/" + file
	}
	return entry, os.WriteFile(filepath.Join(p.Dir, file), archive, 0o644)
}

// checkBaseURL does not quote what it refuses, since that may hold a password.
func checkBaseURL(base string) error {
	if base == "" {
		return nil
	}
	parsed, err := url.Parse(base)
	if err != nil || (parsed.Scheme != "https" && parsed.Scheme != "http") || parsed.Host == "" ||
		parsed.User != nil || strings.ContainsAny(base, "?# ") {
		return errors.New("PLUGIN_URL must be a folder's URL with no login or query, such as https://downloads.example/bootlace/v1.2.3")
	}
	return nil
}

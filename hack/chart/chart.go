// Package chart renders, installs and publishes Bootlace's chart with the Helm
// SDK, so that tests and tools need no Helm program.
package chart

import (
	"bytes"
	"fmt"
	"maps"
	"os"
	"path/filepath"

	helmchart "helm.sh/helm/v3/pkg/chart"
	"helm.sh/helm/v3/pkg/chart/loader"
	"helm.sh/helm/v3/pkg/chartutil"

	"bootlace/hack/tools"
)

const (
	// SourceDir is where the chart is in a source tree.
	SourceDir = "charts/bootlace"
	// ImageAnnotation is the key in Chart.yaml that names the default image.
	ImageAnnotation = "bootc.dev/image"
)

// Chart is a packaged chart. Helm changes a loaded chart as it works, so each
// operation unpacks its own copy, and a Chart is safe to share.
type Chart struct {
	Name    string
	Version string
	// Archive is the .tgz file that `helm package` would write.
	Archive []byte
}

// Load reads a chart from a folder or a .tgz file.
func Load(path string) (*Chart, error) {
	loaded, err := loader.Load(path)
	if err != nil {
		return nil, fmt.Errorf("loading chart %s: %w", path, err)
	}
	return pack(loaded)
}

// LoadSource reads the chart of the source tree that holds the working directory.
func LoadSource() (*Chart, error) {
	root, err := tools.Root()
	if err != nil {
		return nil, err
	}
	return Load(filepath.Join(root, SourceDir))
}

// Package returns the chart as a release: with this version, and running this
// image (repository:tag@digest) unless values say otherwise.
func (c *Chart) Package(version, image string) (*Chart, error) {
	loaded, err := c.unpack()
	if err != nil {
		return nil, err
	}
	annotations := map[string]string{}
	maps.Copy(annotations, loaded.Metadata.Annotations)
	annotations[ImageAnnotation] = image
	loaded.Metadata.Annotations = annotations
	loaded.Metadata.Version, loaded.Metadata.AppVersion = version, version
	return pack(loaded)
}

// Image returns the image that the chart runs by default.
func (c *Chart) Image() (string, error) {
	loaded, err := c.unpack()
	if err != nil {
		return "", err
	}
	return loaded.Metadata.Annotations[ImageAnnotation], nil
}

func (c *Chart) unpack() (*helmchart.Chart, error) {
	loaded, err := loader.LoadArchive(bytes.NewReader(c.Archive))
	if err != nil {
		return nil, fmt.Errorf("unpacking chart %s: %w", c.Name, err)
	}
	return loaded, nil
}

func pack(loaded *helmchart.Chart) (*Chart, error) {
	dir, err := os.MkdirTemp("", "bootlace-chart-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)

	path, err := chartutil.Save(loaded, dir)
	if err != nil {
		return nil, fmt.Errorf("packaging chart %s: %w", loaded.Name(), err)
	}
	archive, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	return &Chart{Name: loaded.Name(), Version: loaded.Metadata.Version, Archive: archive}, nil
}

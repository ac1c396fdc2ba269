package release

import (
	"archive/tar"
	"bytes"
	"cmp"
	"debug/buildinfo"
	"errors"
	"fmt"
	"io"
	"net/url"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
)

// sbom is a CycloneDX document.
type sbom struct {
	Format      string `json:"bomFormat"`
	SpecVersion string `json:"specVersion"`
	Metadata    struct {
		Component component `json:"component"`
	} `json:"metadata"`
	Components []component `json:"components"`
}

type component struct {
	Type    string `json:"type"`
	Name    string `json:"name"`
	Version string `json:"version"`
	PURL    string `json:"purl,omitempty"`
}

// newSBOM lists the modules that the image's binaries say they were linked from.
func newSBOM(tag name.Tag, index v1.ImageIndex) (sbom, error) {
	bill := sbom{Format: "CycloneDX", SpecVersion: "1.6"}
	bill.Metadata.Component = component{Type: "container", Name: tag.Context().Name(), Version: tag.TagStr()}
	manifest, err := index.IndexManifest()
	if err != nil {
		return bill, err
	}
	for _, entry := range manifest.Manifests {
		image, err := index.Image(entry.Digest)
		if err == nil {
			err = bill.addImage(image)
		}
		if err != nil {
			return bill, fmt.Errorf("listing the modules for %s: %w", entry.Platform, err)
		}
	}
	slices.SortFunc(bill.Components, func(a, b component) int { return cmp.Compare(a.PURL, b.PURL) })
	bill.Components = slices.Compact(bill.Components)
	return bill, nil
}

func (s *sbom) addImage(image v1.Image) error {
	content := mutate.Extract(image)
	defer content.Close()
	for files := tar.NewReader(content); ; {
		if _, err := files.Next(); errors.Is(err, io.EOF) {
			return nil
		}
		binary, err := io.ReadAll(files) // It repeats any error of Next.
		if err != nil {
			return err
		}
		built, err := buildinfo.Read(bytes.NewReader(binary))
		if err != nil {
			return err
		}
		s.add("stdlib", strings.TrimPrefix(built.GoVersion, "go"))
		for _, module := range built.Deps {
			module = cmp.Or(module.Replace, module)
			s.add(module.Path, module.Version)
		}
	}
}

func (s *sbom) add(module, version string) {
	s.Components = append(s.Components, component{"library", module, version, "pkg:golang/" + module + "@" + url.QueryEscape(version)})
}

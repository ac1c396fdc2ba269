package simulation

import (
	"fmt"
	"slices"
	"strings"

	"bootlace/controller/api/v1alpha1"
	"bootlace/daemon/decide"
)

const (
	repository   = "registry.example/os"
	architecture = "amd64"
)

// defect is what an image does to every host.
type defect string

const (
	sound           defect = "is sound"
	neverBoots      defect = "never boots"
	neverReady      defect = "is never Ready"
	doesNotFinalize defect = "falls back"
)

// image is one release of the OS. Every other one is an index, of which hosts
// report their platform's digest.
type image struct {
	version, ref, digest, platformDigest string
	defect                               defect
}

func (w *world) newImage(defect defect) *image {
	number := len(w.images) + 1
	digestOf := func(filler string) string { return fmt.Sprintf("sha256:%02d%s", number, strings.Repeat(filler, 62)) }
	made := &image{version: fmt.Sprint("v", number), digest: digestOf("a"), platformDigest: digestOf("a"), defect: defect}
	if made.ref = repository + "@" + made.digest; number%2 == 1 {
		made.platformDigest = digestOf("b")
	}
	w.images = append(w.images, made)
	return made
}

// image returns the one with that reference, tag or digest, or nil.
func (w *world) image(name string) *image {
	if i := slices.IndexFunc(w.images, func(i *image) bool { return name == i.ref || name == i.digest }); i >= 0 {
		return w.images[i]
	}
	return w.tagged[name]
}

func (i *image) platforms() []v1alpha1.PlatformDigest {
	if i.platformDigest == i.digest {
		return nil
	}
	return []v1alpha1.PlatformDigest{{Architecture: architecture, Digest: i.platformDigest}}
}

func (i *image) entry() *decide.BootcEntry {
	if i == nil {
		return nil
	}
	return &decide.BootcEntry{Deployment: v1alpha1.Deployment{Image: i.ref, ImageDigest: i.platformDigest, Version: i.version}}
}

func (i *image) String() string {
	if i == nil {
		return "nothing"
	}
	return i.version
}

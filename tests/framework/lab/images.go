//go:build linux

package lab

import (
	"context"
	"errors"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"

	"bootlace/hack/chart"
	"bootlace/hack/image"
	"bootlace/tests/framework/fixtures/osimage"
	"bootlace/tests/framework/lab/labinit"
)

const (
	pausePath    = "pause:1"
	workloadPath = "workload:1"
)

// PauseImage is the image of each pod's sandbox, in PublicRegistry.
const PauseImage = "public." + labinit.Domain + ":5001/" + pausePath

// WorkloadImage names an image whose program runs until it is told to stop, and
// with the argument -listen=:PORT serves HTTP. It also serves as a hook.
func (l *Lab) WorkloadImage() string { return l.PublicRegistry.Name(workloadPath) }

// fillPublicRegistry waits for all the registries, and pushes the images that every pod needs.
func (l *Lab) fillPublicRegistry(ctx context.Context) (err error) {
	spec := image.Spec{Source: l.source, Programs: []image.Program{{Package: "./tests/cmd/workload", Name: "workload"}}, User: "65535:65535"}
	if l.workload, err = spec.Image(ctx, image.Native()); err != nil {
		return err
	}
	for _, registry := range l.registries() {
		if err := l.await(ctx, registry.ping); err != nil {
			return err
		}
	}
	return errors.Join(l.PushWorkload(ctx, l.PublicRegistry, pausePath), l.PushWorkload(ctx, l.PublicRegistry, workloadPath))
}

// PushWorkload publishes WorkloadImage's program under a path.
func (l *Lab) PushWorkload(ctx context.Context, registry *Registry, path string) error {
	_, err := pushLabelled(ctx, registry, path, l.workload)
	return err
}

// PushBootlace publishes the image of this source tree, and returns the values that run it.
func (l *Lab) PushBootlace(ctx context.Context, registry *Registry) (_ chart.Image, err error) {
	if l.bootlace == nil {
		if l.bootlace, err = image.Bootlace(l.source).Image(ctx, image.Native()); err != nil {
			return chart.Image{}, err
		}
	}
	digest, err := pushLabelled(ctx, registry, "bootlace:lab", l.bootlace)
	return chart.Image{Repository: registry.Name("bootlace"), Tag: digest}, err
}

// pushLabelled puts the image's name in a label. containerd takes images of equal content
// for one, and would report a pod's image under whichever name it pulled first.
func pushLabelled(ctx context.Context, registry *Registry, path string, content v1.Image) (digest string, err error) {
	file, err := content.ConfigFile()
	if err != nil {
		return "", err
	}
	config := file.Config
	config.Labels = map[string]string{"name": registry.Name(path)}
	if content, err = mutate.Config(content, config); err != nil {
		return "", err
	}
	return registry.Push(ctx, path, content)
}

// OSImage names a tag of the repository in OSRegistry that PushOS fills.
func (l *Lab) OSImage(tag string) string { return l.OSRegistry.Name("acme/os:" + tag) }

// PushOS moves the tag to an OS image, or to an index of several.
func (l *Lab) PushOS(ctx context.Context, tag string, specs ...osimage.Spec) (osimage.Pushed, error) {
	options, done := l.OSRegistry.publish(ctx)
	defer done()
	if len(specs) == 1 {
		return osimage.Push(ctx, l.OSImage(tag), specs[0], options...)
	}
	return osimage.PushIndex(ctx, l.OSImage(tag), specs, options...)
}

// PushPublicOS is PushOS for an image that needs no password. It also returns the tag's full name.
func (l *Lab) PushPublicOS(ctx context.Context, tag string, spec osimage.Spec) (name string, _ osimage.Pushed, _ error) {
	options, done := l.PublicRegistry.publish(ctx)
	defer done()
	name = l.PublicRegistry.Name("acme/os:" + tag)
	pushed, err := osimage.Push(ctx, name, spec, options...)
	return name, pushed, err
}

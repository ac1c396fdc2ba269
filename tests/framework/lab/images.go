//go:build linux

package lab

import (
	"context"
	"errors"
	"fmt"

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
func (l *Lab) WorkloadImage() string { return l.PublicRegistry.Host + "/" + workloadPath }

// Workload describes that image, for those who want to push it elsewhere.
func (l *Lab) Workload() image.Spec {
	return image.Spec{
		Source:   l.source,
		Programs: []image.Program{{Package: "./tests/cmd/workload", Name: "workload"}},
		User:     "65535:65535",
	}
}

func (l *Lab) pushWorkload(ctx context.Context) error {
	workload, err := l.Workload().Image(ctx, image.Native())
	if err != nil {
		return err
	}
	for _, registry := range l.registries() {
		if err := l.await(ctx, registry.ping); err != nil {
			return err
		}
	}
	_, pauseErr := l.PublicRegistry.Push(ctx, pausePath, workload)
	_, workloadErr := l.PublicRegistry.Push(ctx, workloadPath, workload)
	return errors.Join(pauseErr, workloadErr)
}

// OSImage names a tag of the repository in OSRegistry that PushOS fills.
func (l *Lab) OSImage(tag string) string { return l.OSRegistry.Host + "/acme/os:" + tag }

// PushOS moves the tag to an OS image, or to an index of several.
func (l *Lab) PushOS(ctx context.Context, tag string, specs ...osimage.Spec) (pushed osimage.Pushed, err error) {
	options, done := l.OSRegistry.publish(ctx)
	defer done()
	if len(specs) == 1 {
		pushed, err = osimage.Push(ctx, l.OSImage(tag), specs[0], options...)
	} else {
		pushed, err = osimage.PushIndex(ctx, l.OSImage(tag), specs, options...)
	}
	if err != nil {
		return pushed, fmt.Errorf("pushing an OS image: %w", err)
	}
	return pushed, nil
}

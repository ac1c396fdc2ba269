// Command demo shows an update, and a bad one rolled back, in a sandbox that it removes again.
package main

import (
	"context"
	"errors"
	"flag"
	"os"
	"time"

	"bootlace/hack/release"
	"bootlace/tests/framework/sandbox"
	"bootlace/tests/framework/scratch"
)

func main() {
	picture := flag.String("picture", "", "also draw the status of the rollout's middle in this SVG `file`")
	flag.Parse()
	scratch.Main("demo", func(ctx context.Context, dir string) error {
		return run(ctx, dir, newScreen(os.Stdout), *picture)
	})
}

func run(ctx context.Context, dir string, screen *screen, picture string) (err error) {
	began := time.Now()
	screen.heading("Start a sandbox")
	screen.say("etcd, the API server, Helm, the registry, the controller and the daemons are real.")
	screen.say("The hosts, their kubelets and bootc itself are fakes.")
	plugin, err := release.BuildPlugin(ctx, dir)
	if err != nil {
		return err
	}
	showcase, err := sandbox.StartShowcase(ctx, dir)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, showcase.Close()) }()

	story := &story{screen: screen, cluster: showcase, plugin: plugin}
	if err := story.tell(ctx); err != nil {
		return err
	}
	if picture != "" {
		if err := writePicture(picture, story.midway); err != nil {
			return err
		}
	}
	screen.say("\nDone in %.0f s. `make sandbox` leaves such a cluster running for you to try.", time.Since(began).Seconds())
	return nil
}

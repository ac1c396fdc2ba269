// Command release pushes Bootlace's image, and a chart that names it by digest.
// It uses the logins of `docker login`.
package main

import (
	"context"
	"flag"
	"os"

	"bootlace/hack/chart"
	"bootlace/hack/image"
	"bootlace/hack/release"
	"bootlace/hack/tools"
)

func main() {
	r := release.Spec{Image: image.Bootlace(".")}
	flag.StringVar(&r.Registry, "registry", "", "where to push, such as registry.example/team (required)")
	flag.StringVar(&r.Version, "version", "", "the release's version; unset, the one in Chart.yaml")
	flag.BoolVar(&r.PlainHTTP, "plain-http", false, "talk to the registry without TLS")
	flag.StringVar(&r.Key, "key", "", "a private key of cosign's, with which to sign the image, its SBOM and the chart")
	platforms := flag.String("platforms", "", "the image's platforms; unset, all")
	flag.Parse()

	tools.Main("release", func(ctx context.Context) error {
		source, err := chart.Load(chart.SourceDir)
		if err != nil {
			return err
		}
		if r.Platforms, err = image.Choose(*platforms, image.Released()); err != nil {
			return err
		}
		return r.Publish(ctx, source, os.Stdout)
	})
}

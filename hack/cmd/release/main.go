// Command release pushes Bootlace's image, and a chart that names it by digest.
// It uses the logins of `docker login`. It also writes the kubectl plugin's archives
// and krew manifest to dist/.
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
	r := release.Spec{Image: image.Bootlace("."), Platforms: image.Released(), Plugin: release.KubectlPlugin(".")}
	flag.StringVar(&r.Registry, "registry", "", "where to push, such as registry.example/team (required)")
	flag.StringVar(&r.Version, "version", "", "the release's version; unset, the one in Chart.yaml")
	flag.BoolVar(&r.PlainHTTP, "plain-http", false, "talk to the registry without TLS")
	flag.StringVar(&r.Plugin.BaseURL, "plugin-url", "", "where you will offer the plugin's archives; unset, the krew manifest names local files")
	flag.Parse()

	tools.Main("release", func(ctx context.Context) error {
		source, err := chart.Load(chart.SourceDir)
		if err != nil {
			return err
		}
		return r.Publish(ctx, source, os.Stdout)
	})
}

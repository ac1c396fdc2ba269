// Command plugin writes the kubectl plugin's archives, their checksums and a krew manifest to dist/.
package main

import (
	"cmp"
	"context"
	"flag"
	"os"

	"bootlace/hack/chart"
	"bootlace/hack/image"
	"bootlace/hack/release"
	"bootlace/hack/tools"
)

func main() {
	plugin := release.KubectlPlugin(".")
	flag.StringVar(&plugin.BaseURL, "url", "", "where you will offer the archives; unset, the krew manifest names local files")
	version := flag.String("version", "", "the release's version; unset, the one in Chart.yaml")
	platforms := flag.String("platforms", "", "the plugin's platforms; unset, all")
	flag.Parse()

	tools.Main("plugin", func(ctx context.Context) error {
		source, err := chart.Load(chart.SourceDir)
		if err != nil {
			return err
		}
		if plugin.Platforms, err = image.Choose(*platforms, plugin.Platforms); err != nil {
			return err
		}
		return plugin.Pack(ctx, cmp.Or(*version, source.Version), os.Stdout)
	})
}

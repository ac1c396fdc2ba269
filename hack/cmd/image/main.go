// Command image builds Bootlace's image from the working directory, and writes it
// to dist/image as an OCI layout.
package main

import (
	"context"
	"fmt"
	"os"

	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"

	"bootlace/hack/image"
	"bootlace/hack/tools"
)

const outputDir = "dist/image"

func main() { tools.Main("image", run) }

func run(ctx context.Context) error {
	platforms, err := image.Choose(os.Getenv("PLATFORMS"), image.Released())
	if err != nil {
		return err
	}
	spec := image.Bootlace(".")
	spec.Progress = os.Stdout
	index, err := spec.Index(ctx, platforms...)
	if err != nil {
		return err
	}
	digest, err := index.Digest()
	if err != nil {
		return err
	}
	if err := os.RemoveAll(outputDir); err != nil {
		return err
	}
	output, err := layout.Write(outputDir, empty.Index)
	if err != nil {
		return err
	}
	if err := output.AppendIndex(index); err != nil {
		return err
	}
	fmt.Printf("Wrote %s to %s. To push it:\n  skopeo copy --all oci:%[2]s docker://registry.example/bootlace:TAG\n", digest, outputDir)
	return nil
}

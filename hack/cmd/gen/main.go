// Command gen rewrites the generated files of the source tree in the working directory.
package main

import (
	"context"
	"flag"
	"fmt"
	"strings"

	"bootlace/hack/gen"
	"bootlace/hack/tools"
)

func main() {
	verify := flag.Bool("verify", false, "write nothing, and fail if any generated file would change")
	flag.Parse()
	tools.Main("gen", func(context.Context) error { return run(*verify) })
}

func run(verify bool) error {
	files, err := gen.Generate(".")
	if err != nil {
		return err
	}
	if !verify {
		return files.Write(".")
	}
	drift, err := files.Drift(".")
	if err != nil || len(drift) == 0 {
		return err
	}
	return fmt.Errorf("generated files have drifted; run make generate:\n  %s", strings.Join(drift, "\n  "))
}

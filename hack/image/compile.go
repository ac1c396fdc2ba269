package image

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"bootlace/hack/tools"
)

// Compiler builds main packages as static binaries.
type Compiler struct {
	// Source is the folder of the Go module.
	Source string
	// Stamp is package.Variable=value, for the linker; empty for none.
	Stamp string
	// Progress is nil for silence.
	Progress io.Writer
}

// Compile returns a main package of the module in source as a static binary.
func Compile(ctx context.Context, source, pkg string, platform v1.Platform) ([]byte, error) {
	return Compiler{Source: source}.Compile(ctx, pkg, platform)
}

// Compile returns the binary.
func (c Compiler) Compile(ctx context.Context, pkg string, platform v1.Platform) ([]byte, error) {
	dir, err := os.MkdirTemp("", "bootlace-build-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)

	binary, linker := filepath.Join(dir, "binary"), "-ldflags=-s -w"
	if c.Stamp != "" {
		linker += " -X " + c.Stamp
	}
	args := []string{"build", "-trimpath", "-buildvcs=false", linker, "-o", binary}
	// The baseline instruction sets, whatever the builder prefers: any node must run it.
	module := tools.Shell{Dir: c.Source, Env: []string{"CGO_ENABLED=0", "GOOS=" + platform.OS, "GOARCH=" + platform.Architecture, "GOAMD64=v1", "GOARM64=v8.0"}}
	if c.Progress != nil {
		fmt.Fprintf(c.Progress, "Building %s for %s\n", path.Base(pkg), platform)
		args, module.Stderr = append(args, "-v"), &packageCounter{out: c.Progress}
	}
	if _, err := module.Run(ctx, "go", append(args, pkg)...); err != nil {
		return nil, fmt.Errorf("building %s for %s: %w", pkg, platform, err)
	}
	return os.ReadFile(binary)
}

// packageCounter sums up `go build -v`, which names a thousand packages in a first build.
type packageCounter struct {
	out   io.Writer
	count int
}

func (c *packageCounter) Write(lines []byte) (int, error) {
	for range bytes.Count(lines, []byte("\n")) {
		if c.count++; c.count%100 == 0 {
			fmt.Fprintf(c.out, "  %d packages\n", c.count)
		}
	}
	return len(lines), nil
}

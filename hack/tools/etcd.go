package tools

import (
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
)

// CurrentEtcd returns the path of an etcd of the line that KubernetesVersion comes
// with, which it builds from source. With conda-forge's older one, the API server
// cannot stream lists, and reads every pod from etcd to list those of one node.
func CurrentEtcd(ctx context.Context) (string, error) {
	root, err := Root()
	if err != nil {
		return "", err
	}
	path, err := CachePath("etcd", "etcd")
	if err != nil {
		return "", err
	}
	// go build leaves a program that is up to date as it is.
	build := exec.CommandContext(ctx, "go", "build", "-buildvcs=false", "-o", path, "go.etcd.io/etcd/server/v3")
	build.Dir = filepath.Join(root, "hack", "tools", "etcd")
	// The race detector's tests turn cgo on, which would compile the shared packages once more.
	build.Env = append(build.Environ(), "CGO_ENABLED=0")
	if said, err := build.CombinedOutput(); err != nil {
		return "", fmt.Errorf("building etcd: %w\n%s", err, said)
	}
	return path, nil
}

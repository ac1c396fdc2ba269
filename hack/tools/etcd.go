package tools

import (
	"context"
	"fmt"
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
	if _, err := output(ctx, "go", "build", "-C", filepath.Join(root, "hack", "tools", "etcd"), "-buildvcs=false", "-o", path, "go.etcd.io/etcd/server/v3"); err != nil {
		return "", fmt.Errorf("building etcd: %w", err)
	}
	return path, nil
}

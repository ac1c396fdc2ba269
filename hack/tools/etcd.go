package tools

import (
	"context"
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
	// The race detector's tests turn cgo on, which would compile the shared packages once more.
	module := Shell{Dir: filepath.Join(root, "hack", "tools", "etcd"), Env: []string{"CGO_ENABLED=0"}}
	// go build leaves a program that is up to date as it is.
	_, err = module.Run(ctx, "go", "build", "-buildvcs=false", "-o", path, "go.etcd.io/etcd/server/v3")
	return path, err
}

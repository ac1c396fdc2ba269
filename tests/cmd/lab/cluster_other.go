//go:build !linux

package main

import (
	"context"
	"errors"
	"io"

	"bootlace/tests/cmd/clustercli"
)

func start(context.Context, string, io.Writer) (clustercli.Cluster, error) {
	return nil, errors.New("the lab needs Linux; `make sandbox` runs here")
}

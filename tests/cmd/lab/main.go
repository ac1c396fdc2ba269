// Lab runs a real three-node cluster with Bootlace installed, on Linux and as
// root, and acts on it from a shell. See docs/development/lab.md.
package main

import (
	"time"

	"bootlace/tests/cmd/clustercli"
)

func main() {
	clustercli.Main(clustercli.Program{
		Name:     "lab",
		Summary:  "A local cluster with real kubelets, real systemd and real reboots",
		Slowness: 30 * time.Second,
		Start:    start,
	})
}

// Command sandbox runs a cluster with Bootlace installed, for trying it by hand.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"time"

	"bootlace/hack/chart"
	"bootlace/tests/cmd/clustercli"
	"bootlace/tests/framework/fakebootc"
	"bootlace/tests/framework/fixtures/osimage"
	"bootlace/tests/framework/sandbox"
)

func main() {
	clustercli.Main(clustercli.Program{
		Name:     "sandbox",
		Summary:  "A cluster with a real API server and fake hosts, which needs no root",
		Sound:    sandbox.Leisurely,
		Slowness: time.Minute,
		Start:    start,
	})
}

type cluster struct{ *sandbox.Showcase }

func start(ctx context.Context, dir string, progress io.Writer) (clustercli.Cluster, error) {
	fmt.Fprintln(progress, "Starting the API server, a registry and three nodes...")
	showcase, err := sandbox.StartShowcase(ctx, dir)
	if err != nil {
		return nil, err
	}
	c := cluster{showcase}
	fmt.Fprintln(progress, "Installing the chart...")
	err = c.Install(ctx, chart.Values{
		PullSecretNamespaces: []string{sandbox.TeamNamespace},
		TrustedCA:            chart.TrustedCA{ConfigMap: sandbox.RegistryCA},
		Controller:           chart.Component{ExtraArgs: []string{"--tag-resolution-interval=5s"}},
	})
	if err != nil {
		return nil, errors.Join(err, c.Close())
	}
	return c, nil
}

func (c cluster) Welcome() string {
	return fmt.Sprintf(`
The sandbox is up. node1, node2 and node3 run version 1.0, and %[1]s:stable is 2.0.

  export KUBECONFIG=%[2]q
  export PATH=%[3]q:"$PATH"    # if you have no kubectl

Try:

  kubectl apply -f %[4]q
  kubectl get bootcnodes --watch
  go run ./tests/cmd/sandbox run node1 bootc status --json
  go run ./tests/cmd/sandbox fault node2 falls-back
  go run ./tests/cmd/sandbox push 3.0
  kubectl describe bootcnodepool workers
  go run ./tests/cmd/sandbox down

Logs are in %[5]s: controller-0.log and nodes/*/daemon.log.
`, c.Repository.Name, c.Kubeconfig, filepath.Dir(c.KubectlPath), c.PoolFile, filepath.Dir(c.PoolFile))
}

func (c cluster) PushOS(ctx context.Context, tag string, specs ...osimage.Spec) (osimage.Pushed, error) {
	return c.Repository.Push(ctx, tag, specs...)
}

func (c cluster) Run(ctx context.Context, name string, argv []string) (clustercli.Result, error) {
	node, err := c.Node(name)
	if err != nil {
		return clustercli.Result{}, err
	}
	var stdout string
	switch program := argv[0]; {
	case program == "bootc", program == "ostree", program == "cat":
		stdout, err = node.Host.Exec(ctx, argv...)
	case program == "reboot" && len(argv) == 1:
		err = node.Host.StrayReboot()
	default:
		return clustercli.Result{}, errors.New("a fake host has only bootc, ostree, cat and reboot; the lab's nodes have a shell")
	}
	if err != nil {
		return clustercli.Result{Stdout: []byte(stdout), Stderr: fmt.Appendln(nil, err), ExitCode: 1}, nil
	}
	return clustercli.Result{Stdout: []byte(stdout)}, nil
}

func (c cluster) SetFaults(_ context.Context, name string, faults fakebootc.Faults) error {
	node, err := c.Node(name)
	if err != nil {
		return err
	}
	if err := node.Host.SetFaults(faults); err != nil || faults.FailsToBoot {
		return err
	}
	// A boot that already hangs ends only with a power cycle.
	boots, err := node.Host.Journal()
	if err == nil && boots[len(boots)-1].Hung {
		node.Host.PowerOff()
		node.Host.PowerOn()
	}
	return err
}

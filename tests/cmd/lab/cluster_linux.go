package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"bootlace/controller/api/v1alpha1"
	"bootlace/hack/chart"
	"bootlace/tests/cmd/clustercli"
	"bootlace/tests/framework/fakebootc"
	"bootlace/tests/framework/fixtures"
	"bootlace/tests/framework/fixtures/osimage"
	"bootlace/tests/framework/lab"
)

const welcome = `The lab is up, with Bootlace installed and three nodes on OS version 1.0.

  export KUBECONFIG=%s
  export PATH=%s:$PATH

Roll out version 2.0, which is behind a password and a private CA:

  kubectl apply -f %s
  kubectl get bootcnodes --watch

Then try:

  go run ./tests/cmd/lab run node-1 journalctl --list-boots
  go run ./tests/cmd/lab fault node-2 falls-back
  go run ./tests/cmd/lab push 3.0
  kubectl annotate bootcnodepool workers --overwrite bootc.dev/refresh=3.0
  go run ./tests/cmd/lab down
`

var pullSecret = v1alpha1.SecretReference{Namespace: "team-a", Name: "os-pull"}

// cluster offers a lab to the command line.
type cluster struct{ *lab.Lab }

func start(ctx context.Context, dir string, progress io.Writer) (clustercli.Cluster, error) {
	started, err := lab.Start(ctx, filepath.Join(dir, "cluster"), progress)
	if err != nil {
		return nil, err
	}
	c := cluster{started}
	if err := c.populate(ctx); err != nil {
		return nil, errors.Join(err, c.Close())
	}
	return c, nil
}

// populate sets up all that Welcome speaks of.
func (c cluster) populate(ctx context.Context) error {
	if err := c.Install(ctx, &chart.Values{PullSecretNamespaces: []string{pullSecret.Namespace}}); err != nil {
		return err
	}
	if err := c.ApplyLogin(ctx, pullSecret, "team-a", rand.Text(), c.OSRegistry); err != nil {
		return err
	}
	if _, err := c.PushOS(ctx, "stable", osimage.Spec{Version: "2.0"}); err != nil {
		return err
	}
	return os.WriteFile(c.poolFile(), []byte(fixtures.PoolManifest("{}", c.OSImage("stable"), pullSecret)), 0o644)
}

func (c cluster) poolFile() string { return filepath.Join(c.Dir(), "pool.yaml") }

func (c cluster) Welcome() string {
	return fmt.Sprintf(welcome, c.Kubeconfig, filepath.Dir(c.KubectlPath), c.poolFile())
}

func (c cluster) Run(ctx context.Context, name string, argv []string) (clustercli.Result, error) {
	node, err := c.Node(name)
	if err != nil {
		return clustercli.Result{}, err
	}
	result, err := node.Run(ctx, argv...)
	return clustercli.Result(result), err
}

func (c cluster) SetFaults(ctx context.Context, name string, faults fakebootc.Faults) error {
	node, err := c.Node(name)
	if err != nil {
		return err
	}
	if err := node.SetFaults(ctx, faults); err != nil {
		return err
	}
	boots, err := node.Host().Journal()
	if err != nil || faults.FailsToBoot {
		return err
	}
	if boots[len(boots)-1].Hung {
		if err := node.PowerOff(ctx); err != nil {
			return err
		}
	}
	return node.PowerOn()
}

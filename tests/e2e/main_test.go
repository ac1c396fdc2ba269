//go:build e2e && linux

// Package e2e runs the built image and the chart on the lab's real nodes.
package e2e

import (
	"context"
	"crypto/rand"
	"testing"

	"github.com/stretchr/testify/require"

	"bootlace/controller/api/v1alpha1"
	"bootlace/hack/chart"
	"bootlace/tests/framework/fakebootc"
	"bootlace/tests/framework/fixtures/osimage"
	"bootlace/tests/framework/lab"
	"bootlace/tests/framework/lab/labtest"
)

const (
	allowedNamespace = "team-a"
	registryUser     = "robot"
)

var pullSecret = v1alpha1.SecretReference{Namespace: allowedNamespace, Name: "os-pull"}

// installed holds the values of the release. A test that changes them puts them back.
var installed chart.Values

func TestMain(m *testing.M) {
	labtest.Main(m, "e2e", func(ctx context.Context, l *lab.Lab) (err error) {
		installed, err = l.Install(ctx, allowedNamespace)
		return err
	}, labtest.NoPasswordLeaked)
}

// newLogin gives the OS registry's user a new password, and writes it to a Secret.
func newLogin(t *testing.T, c *labtest.Cluster, secret v1alpha1.SecretReference) (password string) {
	t.Helper()
	password = rand.Text()
	require.NoError(t, c.ApplyLogin(t.Context(), secret, registryUser, password, c.OSRegistry))
	return password
}

// newImage moves the tag "stable" to an image that no node runs yet.
func newImage(t *testing.T, c *labtest.Cluster, defect osimage.Defect) osimage.Pushed {
	t.Helper()
	pushed, err := c.PushOS(t.Context(), "stable", osimage.Spec{Version: t.Name() + "-" + rand.Text()[:4], Defect: defect})
	require.NoError(t, err)
	return pushed
}

// stablePool keeps the nodes on the tag "stable".
func stablePool(c *labtest.Cluster, nodes ...*lab.Node) v1alpha1.BootcNodePoolSpec {
	return v1alpha1.BootcNodePoolSpec{
		NodeSelector:  labtest.Only(nodes...),
		Image:         &v1alpha1.ImageSpec{Ref: c.OSImage("stable")},
		PullSecretRef: new(pullSecret),
	}
}

// pausedPool downloads the tag "stable", and reboots nothing.
func pausedPool(c *labtest.Cluster, nodes ...*lab.Node) v1alpha1.BootcNodePoolSpec {
	spec := stablePool(c, nodes...)
	spec.Rollout.Paused = true
	return spec
}

// boots returns the host's own record of its boots, oldest first.
func boots(t require.TestingT, node *lab.Node) []fakebootc.Boot {
	journal, err := node.Host().Journal()
	require.NoError(t, err)
	return journal
}

func currentBoot(t require.TestingT, node *lab.Node) fakebootc.Boot {
	journal := boots(t, node)
	return journal[len(journal)-1]
}

func staged(t require.TestingT, node *lab.Node) *fakebootc.Deployment {
	state, err := node.Host().State()
	require.NoError(t, err)
	return state.Staged
}

// setFaults gives a node faults until the test ends.
func setFaults(t *testing.T, c *labtest.Cluster, node *lab.Node, faults fakebootc.Faults) {
	t.Helper()
	require.NoError(t, node.SetFaults(t.Context(), faults))
	c.Cleanup(func(ctx context.Context) { require.NoError(t, node.SetFaults(ctx, fakebootc.Faults{})) })
}

//go:build linux

package labtest

import (
	"github.com/stretchr/testify/require"

	"bootlace/hack/chart"
	"bootlace/tests/framework/lab"
)

// Upgrade gives the lab's release these values, and waits for the controller that has them.
func (c *Cluster) Upgrade(values chart.Values) {
	c.t.Helper()
	source, err := chart.LoadSource()
	require.NoError(c.t, err)
	_, err = source.Upgrade(c.ctx, c.Config, lab.Release, values)
	require.NoError(c.t, err)
	require.NoError(c.t, c.AwaitController(c.ctx))
	c.Say("the release is upgraded")
}

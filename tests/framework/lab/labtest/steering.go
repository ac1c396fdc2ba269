//go:build linux

package labtest

import (
	"os/exec"
	"time"

	"github.com/stretchr/testify/require"

	"bootlace/controller/api/v1alpha1"
	"bootlace/hack/release"
)

// Steering returns a way to run the plugin.
func (c *Cluster) Steering() func(args ...string) {
	plugin, err := release.BuildPlugin(c.ctx, c.t.TempDir())
	require.NoError(c.t, err)
	return func(args ...string) {
		output, err := exec.CommandContext(c.ctx, plugin, append(args, "--kubeconfig", c.Kubeconfig)...).CombinedOutput()
		require.NoError(c.t, err, "%s", output)
	}
}

// ClosedWindow opens long after any test has ended.
func ClosedWindow() []v1alpha1.Window {
	opens := time.Now().UTC().Add(6 * time.Hour)
	return []v1alpha1.Window{{Start: opens.Format("15:04"), End: opens.Add(time.Hour).Format("15:04")}}
}

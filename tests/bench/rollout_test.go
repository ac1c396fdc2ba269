//go:build e2e && linux

package bench

import (
	"crypto/rand"
	"fmt"
	"strings"
	"testing"
	"text/tabwriter"
	"time"

	"github.com/stretchr/testify/require"

	"bootlace/controller/api/v1alpha1"
	"bootlace/tests/framework/fixtures/osimage"
	"bootlace/tests/framework/invariants"
	"bootlace/tests/framework/lab"
	"bootlace/tests/framework/lab/labtest"
)

// TestRolloutCost takes the daemons through all their work, and reports their
// memory and our share of each node's time out of service.
func TestRolloutCost(t *testing.T) {
	c := labtest.Use(t)
	login := c.NewLogin(c.PrivateRegistry.Host, "robot")
	source := useGlobalSecret(c, login)
	osPull := v1alpha1.SecretReference{Namespace: lab.Namespace, Name: "os-pull"}
	require.NoError(t, c.ApplyLogin(t.Context(), osPull, "robot", rand.Text(), c.OSRegistry))
	image, err := c.PushOS(t.Context(), "stable", osimage.Spec{Version: "2.0"})
	require.NoError(t, err)
	// The budget never refuses: that wait would be the workload's own.
	c.RunWorkload("web", 3, 0)
	watcher := c.KeepPromises(invariants.Rules{MaxUnavailable: 1})
	memories := newMemoryLog(t, c)

	pool := c.CreatePool("workers", v1alpha1.BootcNodePoolSpec{NodeSelector: labtest.Only(c.Nodes...), GlobalPullSecret: withoutRestarts})
	awaitFiles(t, c, login)
	time.Sleep(pause)
	memories.sample("idle")

	pool.Edit(func(pool *v1alpha1.BootcNodePool) {
		pool.Spec.Image, pool.Spec.PullSecretRef, pool.Spec.Rollout.Paused = &v1alpha1.ImageSpec{Ref: c.OSImage("stable")}, &osPull, true
	})
	for _, node := range c.Nodes {
		c.AwaitNodeReason(node, v1alpha1.ConditionIdle, v1alpha1.ReasonStaged)
	}
	memories.sample("after staging")

	for range rotations {
		login = c.NewLogin(login.Key, login.User)
		source.Set(login)
		awaitFiles(t, c, login)
	}
	time.Sleep(pause)
	memories.sample(fmt.Sprintf("after %d rotations", rotations))

	awaitReboots, began := memories.follow("just before the reboot"), time.Now()
	pool.Edit(func(pool *v1alpha1.BootcNodePool) { pool.Spec.Rollout.Paused = false })
	pool.AwaitDeployed(image.Digest)
	awaitReboots()
	memories.sample("after the reboot")
	logLoad(t)
	memories.report()

	recorded := gatherEvidence(t, c, watcher, began)
	var outages []outage
	for _, node := range c.Nodes {
		outages = append(outages, recorded.outageOf(node))
	}
	t.Logf("\n%s* The controller went down with this node, and the wait for it counts as ours.", table(outageRows(outages)))
}

// outageRows has a column for each outage.
func outageRows(outages []outage) [][]string {
	seconds := func(d time.Duration) string { return fmt.Sprintf("%.2f", d.Seconds()) }
	rows := [][]string{{"Out of service, seconds"}}
	for _, p := range (outage{}).phases() {
		if p.ours {
			p.name += " (ours)"
		}
		rows = append(rows, []string{p.name})
	}
	rows = append(rows, []string{"cordon to uncordon"}, []string{"our share"})
	for _, o := range outages {
		column := []string{o.node}
		if o.hasController {
			column[0] += "*"
		}
		var ours time.Duration
		for _, p := range o.phases() {
			column = append(column, seconds(p.to.Sub(p.from)))
			if p.ours {
				ours += p.to.Sub(p.from)
			}
		}
		total := o.uncordoned.Sub(o.cordoned)
		for i, cell := range append(column, seconds(total), fmt.Sprintf("%s (%.0f%%)", seconds(ours), 100*ours.Seconds()/total.Seconds())) {
			rows[i] = append(rows[i], cell)
		}
	}
	return rows
}

func table(rows [][]string) string {
	var text strings.Builder
	aligned := tabwriter.NewWriter(&text, 0, 0, 3, ' ', 0)
	for _, row := range rows {
		fmt.Fprintln(aligned, strings.Join(row, "\t"))
	}
	aligned.Flush()
	return text.String()
}

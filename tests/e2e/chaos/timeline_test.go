//go:build e2e && linux

package chaos

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"text/tabwriter"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"bootlace/controller/api/v1alpha1"
)

// narrate adds what the pool says of itself to the timeline, until stop.
func (f *fixture) narrate() (stop func()) {
	said := map[string]string{}
	report := func(ctx context.Context) {
		var pool v1alpha1.BootcNodePool
		if f.Client.Get(ctx, client.ObjectKey{Name: f.pool.Name}, &pool) != nil {
			return
		}
		for _, kind := range []string{v1alpha1.ConditionUpToDate, v1alpha1.ConditionCredentialsSynced, v1alpha1.ConditionDegraded} {
			if c := meta.FindStatusCondition(pool.Status.Conditions, kind); c != nil && said[kind] != c.Reason+c.Message {
				said[kind] = c.Reason + c.Message
				f.Say(fmt.Sprintf("    %s: %s", c.Reason, c.Message))
			}
		}
	}
	ctx, cancel := context.WithCancel(f.Context())
	var narrator sync.WaitGroup
	narrator.Go(func() { wait.UntilWithContext(ctx, report, 2*time.Second) })
	return func() {
		cancel()
		narrator.Wait()
	}
}

// tally counts what has happened, by the names of rounds and disasters.
type tally struct {
	rounds, strikes map[string]int
	// midChange counts the strikes that came before a round had converged.
	midChange map[string]int
	// onTop counts the kills that came during another disaster. They are not among strikes.
	onTop map[string]int
}

func newTally() tally {
	return tally{rounds: map[string]int{}, strikes: map[string]int{}, midChange: map[string]int{}, onTop: map[string]int{}}
}

func (t tally) strike(kind disaster, midChange bool) {
	t.strikes[kind.name]++
	if midChange {
		t.midChange[kind.name]++
	}
}

func (r *run) summary() string {
	reboots, soft := 0, 0
	for _, node := range r.Nodes {
		boots, _ := node.Host().Journal() // A round has failed for that already.
		for i, boot := range boots {
			reboots += min(i, 1)
			if boot.Soft() {
				soft++
			}
		}
	}
	var text strings.Builder
	fmt.Fprintf(&text, "Seed %d, %s of chaos\n", *seed, time.Since(r.began).Round(time.Second))
	fmt.Fprintf(&text, "%d images on %d nodes, the first in peace: %d reboots, %d of them soft\n", r.images, len(r.Nodes), reboots, soft)
	fmt.Fprintf(&text, "%d rotations of the pool's pull secret, and %d of the global one\n", r.poolLogin.rotations, r.globalLogin.rotations)
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "\nROUND\tCONVERGED")
	for _, kind := range rounds {
		fmt.Fprintf(table, "%s\t%d\n", kind.name, r.tally.rounds[kind.name])
	}
	fmt.Fprintln(table, "\nDISASTER\tSTRUCK\tOF THOSE, MID-CHANGE\tALSO, DURING ANOTHER")
	for _, kind := range disasters {
		fmt.Fprintf(table, "%s\t%d\t%d\t%d\n", kind.name, r.tally.strikes[kind.name], r.tally.midChange[kind.name], r.tally.onTop[kind.name])
	}
	_ = table.Flush() // It writes to memory.
	return text.String()
}

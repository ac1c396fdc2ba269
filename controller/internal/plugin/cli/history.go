package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/duration"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"bootlace/controller/api/v1alpha1"
	"bootlace/controller/internal/plugin/view"
)

// versionColumns is what 80 columns leave for a version.
const versionColumns = 16

var outcomeTones = map[v1alpha1.Outcome]view.Tone{
	v1alpha1.OutcomeInProgress: view.Cyan,
	v1alpha1.OutcomeCompleted:  view.Green,
	v1alpha1.OutcomeHalted:     view.Red,
	v1alpha1.OutcomeRolledBack: view.Red,
	v1alpha1.OutcomeRejected:   view.Red,
	v1alpha1.OutcomeSuperseded: view.Dim,
}

func newHistoryCommand(e *env) *cobra.Command {
	return e.withOutputFlag(&cobra.Command{
		Use:   "history POOL | NODE",
		Short: "List a pool's last rollouts and who has steered it, or a node's last reboots",
		Long: "List a pool's last rollouts and who has steered it, or a node's last reboots, newest first.\n" +
			"If a pool has a node's name, write node/NAME. With -o, a pool's rollouts are printed alone: the rest is its status.actions.",
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: e.completeNames(poolGVK),
		RunE: e.connected(func(ctx context.Context, api client.Client, args []string) error {
			name, isNode := strings.CutPrefix(args[0], "node/")
			if !isNode {
				if pool, err := getPool(ctx, api, name); err == nil {
					return e.poolHistory(pool)
				} else if !errors.As(err, new(noPoolError)) {
					return err
				}
			}
			return e.nodeHistory(ctx, api, name)
		}),
	})
}

func (e *env) poolHistory(pool *v1alpha1.BootcNodePool) error {
	var tables []string
	if len(pool.Status.History) > 0 {
		tables = append(tables, renderHistory(pool.Status.History, e.style(), e.now()))
	} else if !e.structured() {
		fmt.Fprintf(e.ErrOut, "Pool %s has had no rollout yet.\n", pool.Name)
	}
	if len(pool.Status.Actions) > 0 {
		tables = append(tables, renderActions(pool, e.style(), e.now()))
	}
	return e.print(append([]v1alpha1.Rollout{}, pool.Status.History...), strings.Join(tables, "\n"))
}

// renderHistory shows times in the zone of now.
func renderHistory(history []v1alpha1.Rollout, style view.Style, now time.Time) string {
	var table strings.Builder
	columns := tabwriter.NewWriter(&table, 0, 0, 2, ' ', 0)
	fmt.Fprintln(columns, "VERSION\tDIGEST\tSTARTED\tTOOK\tOUTCOME")
	for _, rollout := range history {
		version := view.Wrap(rollout.Version, versionColumns+max(style.Columns()-80, 0)-1)
		if len(version) > 1 {
			version[0] += "…"
		}
		took := "-"
		if rollout.FinishedAt != nil {
			took = duration.HumanDuration(rollout.FinishedAt.Sub(rollout.StartedAt.Time))
		}
		fmt.Fprintf(columns, "%s\t%s\t%s\t%s\t%s\n",
			cmp.Or(version[0], "-"), view.Short(v1alpha1.DigestOf(rollout.Image)), rollout.StartedAt.In(now.Location()).Format(recordTime),
			took, style.Paint(outcomeTones[rollout.Outcome], view.Text(string(rollout.Outcome))))
	}
	_ = columns.Flush() // A strings.Builder takes all that it is given.

	// Messages go in afterwards, since a line without tabs would end the columns.
	rows := strings.SplitAfter(table.String(), "\n")
	for i, rollout := range history {
		for _, note := range notesOn(rollout) {
			rows[i+1] += "  " + strings.Join(view.Wrap(note, style.Columns()-2), "\n  ") + "\n"
		}
	}
	return strings.Join(rows, "")
}

func notesOn(rollout v1alpha1.Rollout) (notes []string) {
	if rollout.Rollback {
		notes = append(notes, "A rollback")
	}
	if rollout.Expedited != "" {
		notes = append(notes, "An emergency: "+rollout.Expedited)
	}
	if rollout.Message != "" {
		notes = append(notes, rollout.Message)
	}
	return notes
}

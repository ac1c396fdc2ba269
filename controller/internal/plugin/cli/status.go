package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"bootlace/controller/internal/plugin/inspect"
	"bootlace/controller/internal/plugin/view"
	"bootlace/controller/process"
)

const (
	watchInterval = time.Second
	// pauseFactor makes a watch of a large cluster pause far longer than it reads.
	pauseFactor = 5

	cursorHome = "\x1b[H"
	eraseLine  = "\x1b[K"
	eraseBelow = "\x1b[J"
)

func newStatusCommand(e *env) *cobra.Command {
	var watch bool
	command := &cobra.Command{
		Use:   "status [POOL]",
		Short: "Show what each pool and its nodes are doing, and what they wait for",
		Example: `  kubectl bootlace status
  kubectl bootlace status workers --watch
  kubectl bootlace status workers -o json`,
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: e.completeNames(poolGVK),
		RunE: e.connected(func(ctx context.Context, api client.Client, args []string) error {
			pool := strings.Join(args, "")
			status, err := readStatus(ctx, api, pool)
			switch {
			case err != nil:
				return err
			case watch:
				return e.watchStatus(ctx, api, pool, status)
			}
			return e.print(status, e.statusText(status))
		}),
	}
	command.Flags().BoolVarP(&watch, "watch", "w", false, "Keep showing the status until interrupted")
	return e.withOutputFlag(command)
}

// readStatus describes one pool, or with "" all.
func readStatus(ctx context.Context, api client.Reader, pool string) (inspect.Status, error) {
	cluster, err := inspect.Read(ctx, api)
	if err != nil {
		return inspect.Status{}, err
	}
	cluster.LookAtPods(ctx, api, pool)
	status := cluster.Status()
	if pool != "" {
		status.Pools = slices.DeleteFunc(status.Pools, func(other inspect.PoolStatus) bool { return other.Name != pool })
		if len(status.Pools) == 0 {
			return status, noPoolError(pool)
		}
	}
	return status, nil
}

func (e *env) statusText(status inspect.Status) string {
	var text strings.Builder
	_, height, _ := e.terminal()
	_ = view.Screen{Style: e.style(), Height: height, Now: e.now()}.Status(&text, status) // A strings.Builder takes all that it is given.
	return text.String()
}

// watchStatus keeps going after errors, since a rollout may take the API server down with its node.
func (e *env) watchStatus(ctx context.Context, api client.Reader, pool string, status inspect.Status) error {
	var shown inspect.Status
	for pause := watchInterval; ; {
		if err := e.showFrame(status, !reflect.DeepEqual(status, shown)); err != nil {
			return err
		}
		shown = status
		if !process.Sleep(ctx, pause) {
			return nil
		}
		began := time.Now()
		next, err := readStatus(ctx, api, pool)
		pause = max(watchInterval, min(pauseFactor*time.Since(began), time.Minute))
		switch interrupted := errors.Is(ctx.Err(), context.Canceled); {
		case interrupted:
			return nil
		case errors.As(err, new(noPoolError)):
			return err
		case err != nil:
			status.Unread = []inspect.Unread{{Source: "the cluster, so this is out of date", Error: err.Error()}}
		default:
			status = next
		}
	}
}

// showFrame redraws a terminal. Any other output gets each status that has changed.
func (e *env) showFrame(status inspect.Status, changed bool) error {
	_, height, terminal := e.terminal()
	switch {
	case terminal && !e.structured():
		return e.redraw(e.statusText(status), height)
	case !changed:
		return nil
	case e.output.value == "yaml":
		fmt.Fprintln(e.Out, "---")
	case !e.structured():
		fmt.Fprintln(e.Out, "---", e.now().Format(time.TimeOnly))
	}
	return e.print(status, e.statusText(status))
}

func (e *env) redraw(frame string, height int) error {
	lines := slices.Collect(strings.Lines(frame))
	if height > 2 && len(lines) >= height {
		lines = append(lines[:height-2], "… name a pool to see the rest\n")
	}
	// Erasing first would flicker, and erasing after a full line would take its last character.
	_, err := io.WriteString(e.Out, cursorHome+eraseLine+strings.Join(lines, eraseLine)+eraseBelow)
	return err
}

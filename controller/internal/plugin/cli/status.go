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
)

const (
	watchInterval = time.Second
	// restFactor makes a watch of a large cluster rest far longer than it reads.
	restFactor = 5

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
		ValidArgsFunction: e.completePools,
		RunE: func(command *cobra.Command, args []string) error {
			api, err := e.client()
			if err != nil {
				return err
			}
			pool := strings.Join(args, "")
			status, err := readStatus(command.Context(), api, pool)
			switch {
			case err != nil:
				return err
			case watch:
				return e.watchStatus(command.Context(), api, pool, status)
			case e.structured():
				return e.print(status)
			default:
				return e.screen().Status(e.Out, status)
			}
		},
	}
	command.Flags().BoolVarP(&watch, "watch", "w", false, "Keep showing the status until interrupted")
	e.addOutputFlag(command)
	return command
}

// readStatus describes one pool, or with "" all.
func readStatus(ctx context.Context, api client.Reader, pool string) (inspect.Status, error) {
	cluster, err := inspect.Read(ctx, api)
	if err != nil {
		return inspect.Status{}, err
	}
	cluster.PreviewDrains(ctx, api, pool)
	status := cluster.Status()
	if pool != "" {
		status.Pools = slices.DeleteFunc(status.Pools, func(other inspect.PoolStatus) bool { return other.Name != pool })
		if len(status.Pools) == 0 {
			return status, noPoolError(pool)
		}
	}
	return status, nil
}

func (e *env) screen() view.Screen {
	_, height, _ := e.terminal()
	return view.Screen{Style: e.style(), Height: height, Now: e.now()}
}

// watchStatus outlasts errors, since a rollout may take the API server down with its node.
func (e *env) watchStatus(ctx context.Context, api client.Reader, pool string, status inspect.Status) error {
	var shown inspect.Status
	for rest := watchInterval; ; {
		if err := e.showFrame(status, !reflect.DeepEqual(status, shown)); err != nil {
			return err
		}
		shown = status
		if !sleep(ctx, rest) {
			return nil
		}
		began := time.Now()
		next, err := readStatus(ctx, api, pool)
		rest = max(watchInterval, min(restFactor*time.Since(began), time.Minute))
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
		return e.redraw(status, height)
	case !changed:
		return nil
	case e.output.value == "yaml":
		fmt.Fprintln(e.Out, "---")
		return e.print(status)
	case e.structured():
		return e.print(status)
	default:
		fmt.Fprintln(e.Out, "---", e.now().Format(time.TimeOnly))
		return e.screen().Status(e.Out, status)
	}
}

func (e *env) redraw(status inspect.Status, height int) error {
	var frame strings.Builder
	if err := e.screen().Status(&frame, status); err != nil {
		return err
	}
	lines := slices.Collect(strings.Lines(frame.String()))
	if height > 2 && len(lines) >= height {
		lines = append(lines[:height-2], "… name a pool to see the rest\n")
	}
	// Erasing first would flicker, and erasing after a full line would take its last character.
	_, err := io.WriteString(e.Out, cursorHome+eraseLine+strings.Join(lines, eraseLine)+eraseBelow)
	return err
}

// sleep reports whether the time passed before ctx ended.
func sleep(ctx context.Context, length time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(length):
		return true
	}
}

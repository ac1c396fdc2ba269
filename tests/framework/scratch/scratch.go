// Package scratch runs a program that must leave nothing behind.
package scratch

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"
)

// Main gives run a new folder, and removes it when run returns. An interrupt ends
// run's context. After an error, Main prints it and exits.
func Main(program string, run func(ctx context.Context, dir string) error) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	dir, err := os.MkdirTemp("", "bootlace-"+program+"-")
	if err == nil {
		if err = run(ctx, dir); ctx.Err() != nil {
			err = errors.New("interrupted")
		}
		err = errors.Join(err, os.RemoveAll(dir))
	}
	stop()
	if err != nil {
		fmt.Fprintf(os.Stderr, "%s: %v\n", program, err)
		os.Exit(1)
	}
}

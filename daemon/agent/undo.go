package agent

import (
	"context"
	"time"
)

const (
	undoTimer = "bootlace-undo.timer"
	// undoDelay gives an upgrade time to pull and start the next daemon.
	undoDelay = 10 * time.Minute
)

// ScheduleUndo has the host take the pool's credentials out of its auth file in a
// while, unless a daemon runs again before that. Call it when Run has returned: a
// pod that is told to stop cannot tell an upgrade from an uninstall.
func ScheduleUndo(ctx context.Context, config Config) error {
	boot, err := config.Host.Boot(ctx)
	if err != nil || boot.Stopping {
		return err
	}
	commands, err := newStore(config).UndoCommands(ctx)
	if err != nil || len(commands) == 0 {
		return err
	}
	// The last daemon's timer is still there if this one never reached the API server.
	if err := config.Host.Remove(ctx, undoTimer); err != nil {
		return err
	}
	return config.Host.Schedule(ctx, undoTimer, "Bootlace: remove the pool's registry credentials", undoDelay, commands)
}

package systemd

import (
	"context"
	"time"

	"bootlace/daemon/decide"
)

// Service implements host.Host.
func (h *Host) Service(ctx context.Context, name string) (service decide.Service, err error) {
	err = h.call(ctx, "reading "+name, func(ctx context.Context) error {
		status, err := h.status(ctx, name)
		if err != nil || !unitOf(status).Exists {
			return err
		}
		service.Running, service.Changing = status.ActiveState == "active", !hasNoJob(status)
		started, err := h.manager.GetServicePropertyContext(ctx, name, "ExecMainStartTimestamp")
		if err != nil {
			return err
		}
		if micros, _ := started.Value.Value().(uint64); micros > 0 {
			service.StartedAt = time.UnixMicro(int64(micros))
		}
		pid, err := h.manager.GetServicePropertyContext(ctx, name, "MainPID")
		if err == nil {
			service.PID, _ = pid.Value.Value().(uint32)
		}
		return err
	})
	return service, err
}

// Restart implements host.Host.
func (h *Host) Restart(ctx context.Context, name string) error {
	return h.call(ctx, "restarting "+name, func(ctx context.Context) error {
		// systemd refuses to start a unit that has reached its start limit.
		if err := h.manager.ResetFailedUnitContext(ctx, name); err != nil && !isError(err, "NoSuchUnit") {
			return err
		}
		_, err := h.manager.RestartUnitContext(ctx, name, "replace", nil)
		return err
	})
}

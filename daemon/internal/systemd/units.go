package systemd

import (
	"context"
	"errors"
	"fmt"
	"time"

	sd "github.com/coreos/go-systemd/v22/dbus"

	"bootlace/daemon/decide"
)

const (
	jobPoll = 100 * time.Millisecond
	// cldExited is the ExecMainCode of a process that ended by itself.
	cldExited = 1
)

// Unit implements host.Host.
func (h *Host) Unit(ctx context.Context, name string) (unit decide.Unit, err error) {
	err = h.call(ctx, "reading "+name, func(ctx context.Context) error {
		status, err := h.status(ctx, name)
		if err != nil {
			return err
		}
		unit = unitOf(status)
		if unit.Exists && !unit.Active && status.ActiveState != "inactive" && isService(name) {
			unit.Exit, err = h.exit(ctx, name)
		}
		return err
	})
	return unit, err
}

func unitOf(status sd.UnitStatus) decide.Unit {
	ended := status.ActiveState == "inactive" || status.ActiveState == "failed" || status.SubState == "exited"
	return decide.Unit{
		Exists: status.LoadState != "not-found" || status.ActiveState != "inactive",
		Masked: status.LoadState == "masked",
		Active: !ended || status.JobType == "start",
	}
}

// exit does not go by the unit's Result, which is "success" for some killed commands.
func (h *Host) exit(ctx context.Context, name string) (*decide.Exit, error) {
	var values [2]int32
	for i, property := range []string{"ExecMainCode", "ExecMainStatus"} {
		reply, err := h.manager.GetServicePropertyContext(ctx, name, property)
		if err != nil {
			return nil, err
		}
		if err := reply.Value.Store(&values[i]); err != nil {
			return nil, err
		}
	}
	if values[0] == 0 {
		return nil, nil
	}
	return &decide.Exit{Status: int(values[1]), Killed: values[0] != cldExited}, nil
}

// Start implements host.Host.
func (h *Host) Start(ctx context.Context, name string) error {
	return h.call(ctx, "starting "+name, func(ctx context.Context) error {
		if _, err := h.manager.StartUnitContext(ctx, name, "replace", nil); err != nil {
			return err
		}
		status, err := h.await(ctx, name, hasNoJob)
		if err == nil && status.ActiveState == "failed" {
			return errors.New("the unit failed")
		}
		return err
	})
}

// Stop implements host.Host.
func (h *Host) Stop(ctx context.Context, name string) error {
	return h.call(ctx, "stopping "+name, func(ctx context.Context) error { return h.stop(ctx, name) })
}

func (h *Host) stop(ctx context.Context, name string) error {
	if _, err := h.manager.StopUnitContext(ctx, name, "replace", nil); err != nil && !isError(err, "NoSuchUnit") {
		return err
	}
	_, err := h.await(ctx, name, hasNoJob)
	return err
}

// Mask implements host.Host.
func (h *Host) Mask(ctx context.Context, name string) error {
	return h.call(ctx, "masking "+name, func(ctx context.Context) error {
		if _, err := h.manager.MaskUnitFilesContext(ctx, []string{name}, true, false); err != nil {
			return err
		}
		return h.manager.ReloadContext(ctx)
	})
}

// Unmask implements host.Host.
func (h *Host) Unmask(ctx context.Context, name string) error {
	return h.call(ctx, "unmasking "+name, func(ctx context.Context) error {
		if _, err := h.manager.UnmaskUnitFilesContext(ctx, []string{name}, true); err != nil {
			return err
		}
		return h.manager.ReloadContext(ctx)
	})
}

func (h *Host) status(ctx context.Context, name string) (sd.UnitStatus, error) {
	units, err := h.manager.ListUnitsByNamesContext(ctx, []string{name})
	if err != nil {
		return sd.UnitStatus{}, err
	}
	if len(units) != 1 {
		return sd.UnitStatus{}, fmt.Errorf("systemd listed %d units of that name", len(units))
	}
	return units[0], nil
}

// await polls, because a job's signal is lost if D-Bus restarts.
func (h *Host) await(ctx context.Context, name string, done func(sd.UnitStatus) bool) (sd.UnitStatus, error) {
	for pause := time.Millisecond; ; pause = min(2*pause, jobPoll) {
		status, err := h.status(ctx, name)
		if err != nil || done(status) {
			return status, err
		}
		select {
		case <-ctx.Done():
			return status, ctx.Err()
		case <-time.After(pause):
		}
	}
}

func hasNoJob(status sd.UnitStatus) bool { return status.JobId == 0 }

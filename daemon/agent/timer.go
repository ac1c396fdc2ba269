package agent

import (
	"context"

	"bootlace/daemon/decide"
)

// bootc's own updater, which would unlock what we stage and reboot without a drain.
const (
	updateTimer   = "bootc-fetch-apply-updates.timer"
	updateService = "bootc-fetch-apply-updates.service"
)

func (a *Agent) silenceTimer(ctx context.Context, facts decide.Facts) error {
	timer := &facts.Record.Timer
	if !timer.Taken {
		*timer = decide.TimerRecord{Taken: true, WasActive: facts.Timer.Active, WasMasked: facts.Timer.Masked}
		if err := a.saveRecord(ctx, facts); err != nil {
			return err
		}
	}
	// The service too, in case the timer has just fired.
	for _, unit := range []string{updateTimer, updateService} {
		if err := a.stopIfActive(ctx, unit); err != nil {
			return err
		}
	}
	if !timer.WasMasked {
		if err := a.Host.Mask(ctx, updateTimer); err != nil {
			return err
		}
	}
	timer.Silenced = true
	return a.saveRecord(ctx, facts)
}

func (a *Agent) restoreTimer(ctx context.Context, facts decide.Facts) error {
	timer := &facts.Record.Timer
	if timer.Silenced {
		// Should the pool want it silenced again half-way, that must be done afresh.
		timer.Silenced = false
		if err := a.saveRecord(ctx, facts); err != nil {
			return err
		}
	}
	if !timer.WasMasked {
		if err := a.Host.Unmask(ctx, updateTimer); err != nil {
			return err
		}
	}
	now, err := a.Host.Unit(ctx, updateTimer)
	if err != nil {
		return err
	}
	// Since we took it, it may have been masked for good, or left out of a new image.
	if timer.WasActive && now.Exists && !now.Masked {
		if err := a.Host.Start(ctx, updateTimer); err != nil {
			return err
		}
	}
	*timer = decide.TimerRecord{}
	return a.saveRecord(ctx, facts)
}

func (a *Agent) stopIfActive(ctx context.Context, name string) error {
	unit, err := a.Host.Unit(ctx, name)
	if err != nil || !unit.Active {
		return err
	}
	return a.Host.Stop(ctx, name)
}

package fakebootc

import (
	"context"
	"time"
)

// Faults are what is wrong with one host. They last until they are replaced.
type Faults struct {
	// FailsToBoot hangs every boot.
	FailsToBoot bool
	// FallsBack fails every finalization, so the old image boots again.
	FallsBack bool
	// BootsEarlierEntry is someone at the boot loader's menu, who chooses its second entry.
	BootsEarlierEntry bool
	// RoomFor, unless zero, is how many images the disk holds.
	RoomFor int
	// BoundImageDelay slows what "bootc switch" does once it has staged.
	BoundImageDelay time.Duration
	// IgnoresReboot accepts a request to reboot, and stays up.
	IgnoresReboot bool
	// PullDelay slows the download of layers that the host lacks, and BootDelay
	// every boot. Lowering one also shortens a wait that is under way.
	PullDelay, BootDelay time.Duration
}

// Faults returns the host's faults.
func (h Host) Faults() (Faults, error) { return readJSON[Faults](h.path(faultsFile)) }

// SetFaults replaces the host's faults.
func (h Host) SetFaults(faults Faults) error {
	if _, err := h.State(); err != nil {
		return err
	}
	return h.writeJSON(faultsFile, faults)
}

func (h Host) suffer(ctx context.Context, delay func(Faults) time.Duration) error {
	for start := time.Now(); ; {
		faults, err := h.Faults()
		if err != nil {
			return err
		}
		if time.Since(start) >= delay(faults) {
			return ctx.Err()
		}
		if err := pause(ctx); err != nil {
			return err
		}
	}
}

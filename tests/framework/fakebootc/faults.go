package fakebootc

import (
	"cmp"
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
	// ArmingFails fails each command that would unlock a stage or queue a rollback.
	ArmingFails bool
	// PullDelay slows the download of layers that the host lacks, BootDelay every boot, and
	// ShutdownDelay a fake node's shutdowns. Lowering one also shortens a wait that is under way.
	PullDelay, BootDelay, ShutdownDelay time.Duration
}

// Faults returns the host's faults.
func (h Host) Faults() (Faults, error) {
	return load(h, faultsFile, func(m *Memory) Faults { return m.faults })
}

// SetFaults replaces the host's faults.
func (h Host) SetFaults(faults Faults) error {
	if _, err := h.State(); err != nil {
		return err
	}
	return store(h, faultsFile, faults, func(m *Memory) { m.faults = faults })
}

// FixImages takes the defects out of the images on a host that has Memory.
func (m *Memory) FixImages() {
	for i := range m.state.Deployments {
		m.state.Deployments[i].Defect = ""
	}
	for _, d := range []*Deployment{m.state.Staged, m.state.NextRoot} {
		if d != nil {
			d.Defect = ""
		}
	}
}

// DelayBoot waits for the BootDelay.
func (h Host) DelayBoot(ctx context.Context) error {
	return h.delay(ctx, func(f Faults) time.Duration { return f.BootDelay })
}

func (h Host) delay(ctx context.Context, duration func(Faults) time.Duration) error {
	for start := time.Now(); ; {
		faults, err := h.Faults()
		end := start.Add(duration(faults))
		if err != nil || !time.Now().Before(end) {
			return cmp.Or(err, ctx.Err())
		}
		if err := h.pause(ctx, end); err != nil {
			return err
		}
	}
}

func (h Host) armingFails() bool {
	faults, _ := h.Faults() // A file that cannot be read fails the next boot.
	return faults.ArmingFails
}

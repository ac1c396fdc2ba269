package fakebootc

import (
	"context"
	"errors"
	"slices"
	"time"

	"bootlace/tests/framework/fixtures/osimage"
)

// Boot is one entry of a host's journal.
type Boot struct {
	// ID is the kernel's boot ID, which a soft reboot keeps.
	ID string
	// SoftReboots counts the soft reboots under that ID.
	SoftReboots int32
	// Image, Digest and Version are those of the booted deployment.
	Image, Digest, Version string
	// Hung means that the boot never finished, and NoKubelet that the kubelet
	// did not start. Whoever simulates the machine makes that so.
	Hung, NoKubelet bool
	// Ended is when the shutdown began. It is zero until then.
	Began, Ended time.Time
}

// Soft reports whether a soft reboot led to this boot.
func (b Boot) Soft() bool { return b.SoftReboots > 0 }

// Journal returns the host's boots, oldest first. The first follows no reboot.
func (h Host) Journal() ([]Boot, error) {
	return load(h, journalFile, func(m *Memory) []Boot { return slices.Clone(m.journal) })
}

// SoftRebootPrepared reports whether `systemctl reboot` would now be soft.
func (h Host) SoftRebootPrepared() bool { return h.exists(NextRootPath) }

// NextBoot returns the deployment that `systemctl reboot` would enter now, if nothing failed.
func (h Host) NextBoot() *Deployment {
	state, _ := h.State() // A host that is not installed has none.
	state.finalize(false, h.exists(StageLockPath))
	state.boot(state.NextRoot != nil, false)
	return state.Booted()
}

// Shutdown is the hook for an orderly shutdown: it finalizes the staged deployment.
func (h Host) Shutdown(ctx context.Context) error {
	return h.transition(ctx, func(state *State, journal []Boot, faults Faults) []Boot {
		state.finalize(faults.FallsBack || state.Staged != nil && state.Staged.Defect == osimage.FallsBack, h.exists(StageLockPath))
		return endBoot(journal)
	})
}

// Crash is the hook for a loss of power: nothing is finalized.
func (h Host) Crash(ctx context.Context) error {
	return h.transition(ctx, func(state *State, journal []Boot, _ Faults) []Boot {
		state.discardStaged()
		return endBoot(journal)
	})
}

// Boot is the hook for the start of userspace, before any service. It is a soft
// reboot if id, the kernel's boot ID, is that of the boot before.
func (h Host) Boot(ctx context.Context, id string) (Boot, error) {
	if id == "" {
		return Boot{}, errors.New("a boot needs a boot ID")
	}
	boot := Boot{ID: id}
	err := h.transition(ctx, func(state *State, journal []Boot, faults Faults) []Boot {
		journal = endBoot(journal)
		if last := len(journal) - 1; last >= 0 && journal[last].ID == id {
			boot.SoftReboots = journal[last].SoftReboots + 1
		}
		state.boot(boot.Soft(), faults.BootsEarlierEntry)
		boot.Began, boot.Hung = time.Now(), faults.FailsToBoot
		if booted := state.Booted(); booted != nil {
			boot.Image, boot.Digest, boot.Version = booted.Image, booted.Digest, booted.Version
			boot.Hung = boot.Hung || booted.Defect == osimage.NeverBoots
			boot.NoKubelet = booted.Defect == osimage.NoKubelet
		}
		return append(journal, boot)
	})
	if err == nil && boot.Image != "" {
		err = errors.Join(h.disk().WriteFile(ostreeBootedPath, nil), h.disk().RemoveAll(NextRootMarkerPath))
	}
	return boot, err
}

func endBoot(journal []Boot) []Boot {
	if last := len(journal) - 1; last >= 0 && journal[last].Ended.IsZero() {
		journal[last].Ended = time.Now()
	}
	return journal
}

// transition changes the state and the journal under the sysroot lock.
func (h Host) transition(ctx context.Context, change func(*State, []Boot, Faults) []Boot) error {
	if _, err := h.State(); err != nil {
		return err
	}
	unlock, err := h.lock(ctx, func() {})
	if err != nil {
		return err
	}
	defer unlock()
	state, stateErr := h.State()
	journal, journalErr := h.Journal()
	faults, faultsErr := h.Faults()
	if err := errors.Join(stateErr, journalErr, faultsErr); err != nil {
		return err
	}
	journal = change(&state, journal, faults)
	if err := h.save(state); err != nil {
		return err
	}
	return store(h, journalFile, journal, func(m *Memory) { m.journal = journal })
}

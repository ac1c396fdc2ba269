package fakenode

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"bootlace/daemon/host"
	"bootlace/tests/framework/fakebootc"
)

// Marks lists, in words, all that Bootlace has left on the host: files, units,
// masks, a changed timer and a staged image. What was done through WriteFile and
// Exec is the host's own. A host that is off has only those outside /run.
func (h *Host) Marks() ([]string, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.phase == off {
		marks, err := h.fileMarks()
		return slices.DeleteFunc(marks, func(mark string) bool { return strings.Contains(mark, " /run/") }), err
	}
	marks, filesErr := h.fileMarks()
	for name, s := range h.services {
		if s.transient {
			marks = append(marks, "unit "+name)
		}
	}
	for name := range h.masked {
		marks = append(marks, "mask on "+name)
	}
	if h.phase != booting && h.timer.active != h.timerEnabled() {
		marks = append(marks, fmt.Sprintf("%s left with active=%t", TimerUnit, h.timer.active))
	}
	state, stateErr := h.State()
	if staged := state.Staged; staged != nil && staged.ID != h.ownStage {
		marks = append(marks, "staged image "+staged.Image)
	}
	_, requested := os.Stat(h.path(fakebootc.RebootRequiredPath))
	if requested == nil && state.Staged == nil && !state.RollbackQueued() {
		marks = append(marks, "file "+fakebootc.RebootRequiredPath)
	}
	slices.Sort(marks)
	return marks, errors.Join(filesErr, stateErr)
}

func (h *Host) fileMarks() ([]string, error) {
	var marks []string
	for hostPath, original := range h.ownFiles {
		if content, err := h.ReadFile(hostPath); err != nil || !bytes.Equal(content, original) {
			marks = append(marks, "change to "+hostPath)
		}
	}
	for _, dir := range []string{host.RunDir, host.OstreeDir, KubeletDir} {
		entries, err := os.ReadDir(h.path(dir))
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		for _, entry := range entries {
			hostPath := path.Join(dir, entry.Name())
			if _, own := h.ownFiles[hostPath]; !own && hostPath != fakebootc.StagedPath && (hostPath != fakebootc.StageLockPath || !h.hasOwnLock()) {
				marks = append(marks, "file "+hostPath)
			}
		}
	}
	return marks, nil
}

// hasOwnLock reports whether the administrator's stage is locked.
func (h *Host) hasOwnLock() bool {
	state, err := h.State()
	return err == nil && state.Staged != nil && state.Staged.ID == h.ownStage && state.Staged.Locked
}

func inRun(hostPath string) bool { return strings.HasPrefix(hostPath, "/run/") }

package fakenode

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"strings"

	"bootlace/daemon/host"
	"bootlace/tests/framework/fakebootc"
)

// Leftovers lists, in words, all that Bootlace has left on the host: files, units,
// masks, a changed timer and a staged image. What was done through WriteFile and
// Exec is the host's own. A host that is off has only those outside /run.
func (h *Host) Leftovers() []string {
	h.mu.Lock()
	defer h.mu.Unlock()
	state, _ := h.model.State() // Memory has no errors.
	left := h.leftoverFiles(state)
	if h.phase == off {
		return slices.DeleteFunc(left, func(item string) bool { return strings.Contains(item, " /run/") })
	}
	for _, s := range h.services {
		if s.transient {
			left = append(left, "unit "+s.name)
		}
	}
	for name := range h.masked {
		left = append(left, "mask on "+name)
	}
	if h.up() && h.timer.active != h.timerEnabled() {
		left = append(left, fmt.Sprintf("%s left with active=%t", TimerUnit, h.timer.active))
	}
	if staged := state.Staged; staged != nil && staged.ID != h.ownStage {
		left = append(left, "staged image "+staged.Image)
	}
	if _, err := h.disk.Stat(fakebootc.RebootRequiredPath); err == nil && state.Staged == nil && !state.RollbackQueued() {
		left = append(left, "file "+fakebootc.RebootRequiredPath)
	}
	slices.Sort(left)
	return left
}

// PodsDir is where the kubelet keeps a folder for each pod.
const PodsDir = KubeletDir + "/pods"

func (h *Host) leftoverFiles(state fakebootc.State) (left []string) {
	for _, name := range slices.Sorted(maps.Keys(h.ownFiles)) {
		if content, err := h.ReadFile(name); err != nil || !bytes.Equal(content, h.ownFiles[name]) {
			left = append(left, "change to "+name)
		}
	}
	ownLock := state.Staged != nil && state.Staged.ID == h.ownStage && state.Staged.Locked
	for _, name := range slices.Concat(h.disk.List(host.RunDir), h.disk.List(host.OstreeDir), h.disk.List(KubeletDir), h.disk.List("/var/lib/bootlace"), h.disk.List("/etc/systemd/system")) {
		if _, own := h.ownFiles[name]; !own && name != PodsDir && name != fakebootc.StagedPath && (name != fakebootc.StageLockPath || !ownLock) {
			left = append(left, "file "+name)
		}
	}
	return left
}

package fakenode

import (
	"io"
	"strings"

	"bootlace/daemon/host"
	"bootlace/tests/framework/fakebootc"
)

// Units that run in a boot, and judge it or the shutdown before.
const (
	GreenbootUnit    = "greenboot-healthcheck.service"
	BootCompleteUnit = "ostree-boot-complete.service"
)

// BootUnit is the state of such a unit, and what it has logged in this boot and in the last.
type BootUnit struct {
	host.Unit
	Log, EarlierLog string
}

// SetBootUnit installs the unit in that state. It stays so through reboots.
func (h *Host) SetBootUnit(name string, unit BootUnit) {
	h.mu.Lock()
	defer h.mu.Unlock()
	unit.Exists = true
	h.bootUnits[name] = unit
}

// journalctl answers for one unit, which is its last argument.
func (h *Host) journalctl(command fakebootc.Command) int {
	h.mu.Lock()
	defer h.mu.Unlock()
	name, matches := strings.CutPrefix(command.Args[len(command.Args)-1], "_SYSTEMD_UNIT=")
	unit := h.bootUnits[name]
	log, known := map[string]string{"--boot=0": unit.Log, "--boot=-1": unit.EarlierLog}[command.Args[min(1, len(command.Args)-1)]]
	if _, err := io.WriteString(command.Stdout, log); err != nil || !matches || !known {
		return 1
	}
	return 0
}

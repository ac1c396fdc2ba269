package systemd

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"bootlace/daemon/decide"
)

// Boot implements host.Host.
func (h *Host) Boot(ctx context.Context) (boot decide.Boot, err error) {
	id, err := os.ReadFile(filepath.Join(h.root, bootIDPath))
	if err != nil {
		return decide.Boot{}, err
	}
	if boot.ID = strings.TrimSpace(string(id)); boot.ID == "" {
		return decide.Boot{}, fmt.Errorf("the host's %s is empty", bootIDPath)
	}
	err = h.call(ctx, "reading systemd's state", func(ctx context.Context) error {
		// logind is asked first: a shutdown passes from it to systemd.
		boot.Stopping, boot.BlockedBy = h.askLogind(ctx)
		var state string
		if err := h.managerProperty(ctx, "SystemState", &state); err != nil {
			return err
		}
		boot.Stopping = boot.Stopping || state == "stopping"

		var count uint32
		err := h.managerProperty(ctx, "SoftRebootsCount", &count)
		if err != nil && !isError(err, "UnknownProperty", "InvalidArgs") {
			return err
		}
		boot.SoftReboots, boot.CountsSoftReboots = int32(count), err == nil
		boot.StartedAt, err = h.userspaceStart(ctx, count > 0)
		return err
	})
	return boot, err
}

// userspaceStart returns a time after every service of the last userspace had
// stopped, and before any of this one started.
func (h *Host) userspaceStart(ctx context.Context, softRebooted bool) (time.Time, error) {
	var micros uint64
	if err := h.managerProperty(ctx, "UserspaceTimestamp", &micros); err != nil {
		return time.Time{}, err
	}
	if softRebooted {
		// systemd may carry its own timestamp over. Services stop before
		// sysinit.target does, and start after it.
		for _, name := range []string{"InactiveEnterTimestamp", "ActiveEnterTimestamp"} {
			property, err := h.manager.GetUnitPropertyContext(ctx, "sysinit.target", name)
			if err != nil {
				return time.Time{}, err
			}
			if at, _ := property.Value.Value().(uint64); at > 0 {
				micros = max(micros, at)
				break
			}
		}
	}
	return time.UnixMicro(int64(micros)), nil
}

// managerProperty replaces go-systemd's, which takes no context and returns text.
func (h *Host) managerProperty(ctx context.Context, name string, into any) error {
	return h.bus.Object("org.freedesktop.systemd1", "/org/freedesktop/systemd1").
		CallWithContext(ctx, "org.freedesktop.DBus.Properties.Get", 0, "org.freedesktop.systemd1.Manager", name).
		Store(into)
}

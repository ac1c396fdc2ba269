package systemd

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/godbus/dbus/v5"
)

const (
	logindName    = "org.freedesktop.login1"
	logindManager = logindName + ".Manager"
	// logindTimeout keeps a logind that hangs from holding up all work on its host.
	logindTimeout = 5 * time.Second
)

// The flags of logind's RebootWithFlags.
const (
	checkInhibitorsForRoot uint64 = 1 << 0
	softReboot             uint64 = 1 << 2
)

func (h *Host) logind() dbus.BusObject {
	return h.bus.Object(logindName, "/org/freedesktop/login1")
}

// Reboot implements host.Host.
func (h *Host) Reboot(ctx context.Context) error { return h.shutDown(ctx, 0, "reboot.target") }

// SoftReboot implements host.Host.
func (h *Host) SoftReboot(ctx context.Context) error {
	return h.shutDown(ctx, softReboot, "soft-reboot.target")
}

// shutDown asks logind, which tells the kubelet and waits for it. It goes straight
// to systemd only if no logind is on the bus.
func (h *Host) shutDown(ctx context.Context, flags uint64, target string) error {
	return h.call(ctx, "asking for "+target, func(ctx context.Context) error {
		present, err := h.findLogind(ctx)
		switch {
		case err != nil:
			return err
		case present:
			return h.logind().CallWithContext(ctx, logindManager+".RebootWithFlags", 0, checkInhibitorsForRoot|flags).Err
		}
		_, err = h.manager.StartUnitContext(ctx, target, "replace-irreversibly", nil)
		return err
	})
}

// findLogind has the bus start logind if need be, and reports whether it is there. A logind that was
// running when D-Bus restarted never rejoins, and the bus would hold a call to it forever.
func (h *Host) findLogind(ctx context.Context) (present bool, err error) {
	ping, cancel := context.WithTimeout(ctx, logindTimeout)
	defer cancel()
	if h.logind().CallWithContext(ping, "org.freedesktop.DBus.Peer.Ping", 0).Err == nil {
		return true, nil
	}
	// One that is only slow still has its locks, and has to be asked.
	err = h.bus.BusObject().CallWithContext(ctx, "org.freedesktop.DBus.NameHasOwner", 0, logindName).Store(&present)
	return present, err
}

// inhibitor is a lock that someone holds on logind.
type inhibitor struct {
	What, Who, Why, Mode string
	UID, PID             uint32
}

// askLogind returns whether a shutdown waits for delay locks, and who blocks one.
// A logind that is not running, or does not answer, knows of neither.
func (h *Host) askLogind(ctx context.Context) (preparing bool, blockedBy string) {
	ctx, cancel := context.WithTimeout(ctx, logindTimeout)
	defer cancel()
	var locks []inhibitor
	_ = h.logind().CallWithContext(ctx, "org.freedesktop.DBus.Properties.Get", dbus.FlagNoAutoStart, logindManager, "PreparingForShutdown").Store(&preparing)
	_ = h.logind().CallWithContext(ctx, logindManager+".ListInhibitors", dbus.FlagNoAutoStart).Store(&locks)
	return preparing, blockerOf(locks)
}

// blockerOf is needed beside the flag: before release 257, logind lets root past root's own locks.
func blockerOf(locks []inhibitor) string {
	var blockers []string
	for _, lock := range locks {
		if strings.HasPrefix(lock.Mode, "block") && slices.Contains(strings.Split(lock.What, ":"), "shutdown") {
			blockers = append(blockers, lock.Who+" ("+lock.Why+")")
		}
	}
	slices.Sort(blockers)
	return strings.Join(blockers, ", ")
}

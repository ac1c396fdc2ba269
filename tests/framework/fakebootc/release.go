package fakebootc

import (
	"cmp"
	"strconv"
	"strings"
)

// Release is a version of bootc, which comes with an ostree of its time. What follows a + says how it departs from that.
type Release string

// The releases, named for how a staged image is locked on them.
const (
	// ReleaseNoLock cannot lock at all, for its ostree is two years too old, nor soft-reboot.
	ReleaseNoLock Release = "1.1.6+ostree-2023.7"
	// ReleaseOstreeLockNoSoftReboot locks only through ostree, and cannot soft-reboot.
	ReleaseOstreeLockNoSoftReboot Release = "1.6.0"
	// ReleaseOstreeLock locks only through `ostree admin lock-finalization`.
	ReleaseOstreeLock Release = "1.11.0"
	// ReleaseFirstUpgradeLock is the first with `upgrade --download-only`.
	ReleaseFirstUpgradeLock Release = "1.12.0"
	// ReleaseUpgradeLock is the last in which only upgrade can lock.
	ReleaseUpgradeLock Release = "1.16.9"
	// ReleaseSwitchLock has `switch --download-only`, from bootc's pull request 2342.
	ReleaseSwitchLock Release = "1.16.9+pr2342"
)

// Releases lists the releases, oldest first.
func Releases() []Release {
	return []Release{
		ReleaseNoLock, ReleaseOstreeLockNoSoftReboot, ReleaseOstreeLock,
		ReleaseFirstUpgradeLock, ReleaseUpgradeLock, ReleaseSwitchLock,
	}
}

// Version is what `bootc --version` says.
func (r Release) Version() string {
	version, _, _ := strings.Cut(string(r), "+")
	return version
}

func (r Release) since(version string) bool { return atLeast(r.Version(), version) }

func (r Release) ostreeVersion() string {
	switch {
	case r == ReleaseNoLock:
		return "2023.7"
	case r.since("1.7"):
		return "2025.6"
	default:
		return "2025.2"
	}
}

func (r Release) ostreeSince(version string) bool { return atLeast(r.ostreeVersion(), version) }

func atLeast(version, first string) bool { return ordinal(version) >= ordinal(first) }

// ordinal orders versions of up to three numbers. They are this package's constants, and "" is the oldest.
func ordinal(version string) (n int) {
	for range 3 {
		part, rest, _ := strings.Cut(version, ".")
		number, _ := strconv.Atoi(cmp.Or(part, "0"))
		n, version = n*10_000+number, rest
	}
	return n
}

package simulation

import (
	"time"

	"bootlace/controller/api/v1alpha1"
	"bootlace/daemon/decide"
)

// locking is how well a host's bootc can lock.
type locking string

const (
	locksAtOnce locking = "locks as it stages"
	locksLater  locking = "locks after staging"
	cannotLock  locking = "cannot lock"
)

type power int

const (
	running power = iota
	stopping
	booting
	dead
)

// rebootFault is what goes wrong with a host's reboots until it is mended.
type rebootFault int

const (
	rebootsWell rebootFault = iota
	neverReturns
	fallsBack
	ignoresReboots
)

// system is a host's operating system, with the rules of tests/framework/fakebootc: a locked
// stage is lost at a reboot, a power cut finalizes nothing, and a prepared root is
// entered even if it is locked.
type system struct {
	locking locking
	power   power
	// changeAt is when a host that is stopping or booting has done so.
	changeAt instant
	soft     bool
	boot     decide.Boot

	booted, staged, rollback *image
	locked, rollbackQueued   bool
	// nextRoot means that the staged image is prepared for a soft reboot.
	nextRoot bool

	// These are in /run.
	record   decide.Record
	timer    decide.Unit
	download download
	// lockFile locks whatever is staged, and status does not show it.
	lockFile bool

	rebootFault    rebootFault
	downloadsFail  bool
	armingFails    bool
	kubeletCrashes bool
}

// download is the unit that runs "bootc switch". It outlives the daemon.
type download struct {
	decide.Unit
	image  *image
	endsAt instant
	failed bool
}

var timerAtBoot = decide.Unit{Exists: true, Active: true}

// nextImage is what an orderly reboot would enter now.
func (s *system) nextImage() *image {
	switch {
	case s.staged != nil && (!s.locked && !s.lockFile || s.nextRoot):
		return s.staged
	case s.rollbackQueued:
		return s.rollback
	default:
		return s.booted
	}
}

func (s *system) discard() { s.staged, s.locked, s.lockFile, s.nextRoot = nil, false, false, false }

func (s *system) queueRollback(queued bool) {
	s.discard()
	s.rollbackQueued = queued
}

func (m *machine) systemDue() instant {
	switch {
	case m.power == stopping, m.power == booting:
		return m.changeAt
	case m.power == running && m.download.Active:
		return m.download.endsAt
	default:
		return never
	}
}

func (m *machine) systemStep() {
	switch m.power {
	case stopping:
		m.goDown(true)
	case booting:
		m.comeUp()
	default:
		m.endDownload()
	}
}

func (m *machine) endDownload() {
	m.download.Active, m.download.failed = false, m.downloadsFail
	if !m.download.failed && m.staged != m.download.image {
		m.staged, m.locked, m.nextRoot = m.download.image, m.locking == locksAtOnce, false
		m.w.logf("has staged %s", m.staged.version)
	}
	m.wakeDaemon()
}

func (m *machine) shutDown(soft bool) {
	m.power, m.soft, m.boot.Stopping = stopping, soft || m.nextRoot, true
	m.changeAt = m.w.clock + pick(m.w, 0, time.Second, 5*time.Second)
	m.wakeDaemon()
}

// goDown ends a boot, and settles what the next one runs.
func (m *machine) goDown(orderly bool) {
	m.killDaemon()
	next := m.nextImage()
	if next == m.staged && (!orderly || m.rebootFault == fallsBack || next.defect == doesNotFinalize) {
		m.discard()
		next = m.nextImage()
	}
	m.w.oracle.checkBoot(m, next)
	if next != m.booted {
		m.booted, m.rollback = next, m.booted
	}
	m.queueRollback(false)
	m.soft = m.soft && orderly
	m.power, m.changeAt, m.silentSince = booting, m.w.clock+pick(m.w, time.Second, 10*time.Second, time.Minute), m.w.clock
	if m.rebootFault == neverReturns || m.booted.defect == neverBoots {
		m.power = dead
		m.w.tally[HostsLost]++
		m.w.logf("goes down, and does not come back")
	}
}

func (m *machine) comeUp() {
	boot := v1alpha1.Boot{ID: m.boot.ID, SoftReboots: m.boot.SoftReboots + 1}
	if m.soft {
		m.w.tally[SoftReboots]++
	} else {
		boot, m.record, m.timer = v1alpha1.Boot{ID: m.w.unique("b")}, decide.Record{}, timerAtBoot
	}
	m.power, m.download = running, download{}
	m.boot = decide.Boot{Boot: boot, StartedAt: m.w.now(), CountsSoftReboots: true}
	m.truth.ran[boot] = m.booted
	m.startKubelet()
	m.w.logf("boots %s as %s", m.booted.version, bootName(boot))
}

func (s *system) features() decide.BootcFeatures {
	locks := s.locking != cannotLock
	return decide.BootcFeatures{SwitchLocked: s.locking == locksAtOnce, OstreeLock: locks, ShowsLock: locks, SoftReboot: locks}
}

func (s *system) bootcStatus() *decide.BootcStatus {
	status := &decide.BootcStatus{Booted: s.booted.entry(), Staged: s.staged.entry(), Rollback: s.rollback.entry(), RollbackQueued: s.rollbackQueued}
	if s.staged != nil {
		status.Staged.Locked, status.Staged.CanSoftReboot = s.locked, true
	}
	return status
}

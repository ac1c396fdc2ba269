package powerloss_test

import (
	"strings"
	"testing"
	"testing/synctest"

	"bootlace/tests/framework/fakenode/memdisk"
)

// A sharedFile is a file of the host's that the daemon adds logins to.
type sharedFile struct {
	path string
	// empty is the host without that file.
	empty state
	// write and restore start a daemon with that job.
	write   func(ours logins) func(*memdisk.Disk) func() error
	restore func(*memdisk.Disk) func() error
}

func (f sharedFile) writing(ours, own logins) memdisk.Goal {
	return memdisk.Goal{Name: "writing " + ours["both.example"], Start: f.write(ours), Reached: holds(f.path, own.with(ours))}
}

func (f sharedFile) restoring(original entry) memdisk.Goal {
	return memdisk.Goal{Name: "restoring", Start: f.restore, Reached: exactly(changed(f.empty, state{f.path: original}))}
}

// history is a host on which the daemon is about to act.
type history struct {
	before state
	// own is the administrator's logins, and original the file to give back.
	own      logins
	original entry
}

// histories has the hosts that hold the first logins, and those that hold none of ours yet.
func (f sharedFile) histories(t *testing.T) (written, untouched map[string]history) {
	t.Helper()
	untouched = map[string]history{
		"no file":  {before: f.empty},
		"own file": {changed(f.empty, state{f.path: admins.file()}), admins, admins.file()},
	}
	written = map[string]history{}
	for name, h := range untouched {
		h.before = reach(t, h.before, f.writing(first, h.own))
		written[name] = h
	}
	// An edit, such as "podman login" makes, keeps our mode. What comes back is laid out by the daemon.
	edited := entry{Data: strings.TrimSpace(admins.with(first).with(added).file().Data), Mode: 0o600}
	disowned := entry{Data: strings.TrimSpace(admins.with(added).file().Data), Mode: 0o600}
	written["edited file"] = history{changed(written["own file"].before, state{f.path: edited}), admins.with(added), disowned}
	replacement := added.file()
	written["replaced file"] = history{changed(written["own file"].before, state{f.path: replacement}), added, replacement}
	return written, untouched
}

// checkFrom interrupts the first goal. The others may be asked for instead.
func (f sharedFile) checkFrom(t *testing.T, h history, goals ...memdisk.Goal) {
	t.Helper()
	check(t, memdisk.Scenario{Before: h.before, Change: goals[0], Instead: goals[1:], Sound: oldOrNew(t, h.before, goals, f.path)})
}

// checkAll stops the clock, so that records which say the same are the same.
func (f sharedFile) checkAll(t *testing.T) {
	var written, untouched map[string]history
	synctest.Test(t, func(t *testing.T) { written, untouched = f.histories(t) })
	run := func(name string, h history, goals ...memdisk.Goal) {
		t.Run(name, func(t *testing.T) { synctest.Test(t, func(t *testing.T) { f.checkFrom(t, h, goals...) }) })
	}
	for name, h := range untouched {
		run("first write/"+name, h, f.writing(first, h.own), f.restoring(h.original))
	}
	for name, h := range written {
		run("rotation/"+name, h, f.writing(second, h.own), f.restoring(h.original), f.writing(first, h.own))
		run("restoring/"+name, h, f.restoring(h.original), f.writing(second, h.own))
	}
}

package powerloss_test

import (
	"strings"
	"testing"

	"bootlace/daemon/internal/powerloss"
)

// A loan is a file of the host's that the daemon adds logins to.
type loan struct {
	path string
	// empty is the host without that file.
	empty state
	// lend and giveBack start a daemon with that job.
	lend     func(ours logins) func(*powerloss.Disk) func() error
	giveBack func(*powerloss.Disk) func() error
}

func (l loan) lending(ours, own logins) powerloss.Goal {
	return powerloss.Goal{Name: "writing " + ours["both.example"], Start: l.lend(ours), Reached: holds(l.path, own.with(ours))}
}

func (l loan) restoring(original entry) powerloss.Goal {
	return powerloss.Goal{Name: "restoring", Start: l.giveBack, Reached: exactly(changed(l.empty, state{l.path: original}))}
}

// history is a host on which the daemon is about to act.
type history struct {
	before state
	// own is the administrator's logins, and original the file to give back.
	own      logins
	original entry
}

// histories has the hosts that hold the first logins, and those that hold none of ours yet.
func (l loan) histories(t *testing.T) (lent, untouched map[string]history) {
	t.Helper()
	untouched = map[string]history{
		"no file":  {before: l.empty},
		"own file": {changed(l.empty, state{l.path: admins.file()}), admins, admins.file()},
	}
	lent = map[string]history{}
	for name, h := range untouched {
		h.before = reach(t, h.before, l.lending(first, h.own))
		lent[name] = h
	}
	// An edit, such as "podman login" makes, keeps our mode. What comes back is laid out by the daemon.
	edited := entry{Data: strings.TrimSpace(admins.with(first).with(added).file().Data), Mode: 0o600}
	disowned := entry{Data: strings.TrimSpace(admins.with(added).file().Data), Mode: 0o600}
	lent["edited file"] = history{changed(lent["own file"].before, state{l.path: edited}), admins.with(added), disowned}
	replacement := added.file()
	lent["replaced file"] = history{changed(lent["own file"].before, state{l.path: replacement}), added, replacement}
	return lent, untouched
}

// checkFrom interrupts the first goal. The others may be asked for instead.
func (l loan) checkFrom(t *testing.T, h history, goals ...powerloss.Goal) {
	t.Helper()
	check(t, powerloss.Scenario{Before: h.before, Change: goals[0], Instead: goals[1:], Sound: oldOrNew(t, h.before, goals, l.path)})
}

func (l loan) checkAll(t *testing.T) {
	lent, untouched := l.histories(t)
	for name, h := range untouched {
		t.Run("first write/"+name, func(t *testing.T) { l.checkFrom(t, h, l.lending(first, h.own), l.restoring(h.original)) })
	}
	for name, h := range lent {
		t.Run("rotation/"+name, func(t *testing.T) {
			l.checkFrom(t, h, l.lending(second, h.own), l.restoring(h.original), l.lending(first, h.own))
		})
		t.Run("restoring/"+name, func(t *testing.T) { l.checkFrom(t, h, l.restoring(h.original), l.lending(second, h.own)) })
	}
}

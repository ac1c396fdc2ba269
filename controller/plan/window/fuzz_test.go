package window_test

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"bootlace/controller/api/v1alpha1"
	"bootlace/controller/plan/window"
)

func FuzzAnOpeningIsOpen(f *testing.F) {
	f.Add("Sun", "02:15", "02:45", "Europe/Berlin", int64(1806192000))
	f.Add("Fri", "22:00", "04:00", "Pacific/Apia", int64(1325152800))
	f.Add("Someday", "25:00", "", "Mars", int64(0))
	f.Fuzz(func(t *testing.T, day, start, end, zone string, seconds int64) {
		windows := []v1alpha1.Window{{Days: []v1alpha1.Weekday{v1alpha1.Weekday(day)}, Start: start, End: end, TimeZone: zone}}
		now := time.Unix(seconds%(1<<33), 0)
		state := window.At(windows, nil, now)
		if state.Problem != "" {
			require.Equal(t, window.State{Problem: state.Problem}, state, "a window that cannot be read never opens")
		} else if !state.Open && !state.Until.IsZero() {
			require.True(t, state.Until.After(now))
			require.True(t, window.At(windows, nil, state.Until).Open)
		}
	})
}

// step is the grid on which the fuzzed windows and freezes lie, as do the zones' offsets and changes.
const step = 15 * time.Minute

var (
	weekdays = []v1alpha1.Weekday{"Sun", "Mon", "Tue", "Wed", "Thu", "Fri", "Sat"}
	// changes are days on which a zone's clocks change.
	changes = []struct{ zone, day string }{
		{"America/New_York", "2027-03-14"}, {"America/New_York", "2027-11-07"}, {"Europe/Berlin", "2027-03-28"},
		{"Europe/Berlin", "2027-10-31"}, {"America/Santiago", "2027-04-04"}, {"America/Santiago", "2027-09-05"},
		{"Australia/Lord_Howe", "2027-10-03"}, {"Pacific/Chatham", "2027-04-04"}, {"Pacific/Apia", "2011-12-30"},
	}
)

// watchedClock is the slow way to know whether a window is open: it looks at a
// wall clock at every step, and keeps the latest time that the clock has shown.
type watchedClock struct {
	window v1alpha1.Window
	zone   *time.Location
	latest time.Time
}

func (c *watchedClock) isOpenAt(t time.Time) bool {
	_, offset := t.In(c.zone).Zone()
	if shown := t.UTC().Add(time.Duration(offset) * time.Second); shown.After(c.latest) {
		c.latest = shown
	}
	w, clock := c.window, c.latest.Format("15:04")
	startsOn := func(day time.Time) bool { return len(w.Days) == 0 || slices.Contains(w.Days, weekdays[day.Weekday()]) }
	if w.Start < w.End {
		return startsOn(c.latest) && w.Start <= clock && clock < w.End
	}
	return startsOn(c.latest) && w.Start <= clock || startsOn(c.latest.AddDate(0, 0, -1)) && clock < w.End
}

// windowsFrom reads three bytes for each window: its days, start and end.
func windowsFrom(data []byte, zone string) (windows []v1alpha1.Window) {
	clock := func(steps byte) string { return time.Time{}.Add(time.Duration(steps) * step).Format("15:04") }
	for ; len(data) >= 3 && len(windows) < 3; data = data[3:] {
		w := v1alpha1.Window{Start: clock(data[1]), End: clock(data[2]), TimeZone: zone}
		for i, day := range weekdays {
			if data[0]&(1<<i) != 0 {
				w.Days = append(w.Days, day)
			}
		}
		windows = append(windows, w)
	}
	return windows
}

// freezesFrom reads two bytes for each freeze: its start and its length.
func freezesFrom(data []byte, origin time.Time) (freezes []v1alpha1.Freeze) {
	for ; len(data) >= 2 && len(freezes) < 6; data = data[2:] {
		from := origin.Add(time.Duration(data[0]) * 3 * step)
		freezes = append(freezes, v1alpha1.Freeze{From: metav1.NewTime(from), Until: metav1.NewTime(from.Add(step + time.Duration(data[1])*step))})
	}
	return freezes
}

func FuzzAScheduleAgreesWithAWatchedClock(f *testing.F) {
	for change := range changes {
		f.Add(byte(change), byte(90), []byte{0, 10, 16}, []byte{})
		f.Add(byte(change), byte(96), []byte{0, 0, 10, 0b1100001, 88, 9}, []byte{60, 40, 20, 20, 25, 200})
	}
	f.Add(byte(0), byte(3), []byte{}, []byte{2, 9, 0, 5})
	f.Fuzz(func(t *testing.T, which, steps byte, windowData, freezeData []byte) {
		change := changes[int(which)%len(changes)]
		zone, err := time.LoadLocation(change.zone)
		require.NoError(t, err)
		origin := at(t, change.day+" 00:00 +00").AddDate(0, 0, -1)
		now := origin.Add(time.Duration(steps) * step)
		windows, freezes := windowsFrom(windowData, change.zone), freezesFrom(freezeData, origin)
		state := window.At(windows, freezes, now)
		require.Empty(t, state.Problem)
		require.True(t, state.Until.After(now) || state.Open && len(windows) == 0, "every such window opens and closes")

		var clocks []*watchedClock
		for _, w := range windows {
			clocks = append(clocks, &watchedClock{window: w, zone: zone})
		}
		for moment := now.AddDate(0, 0, -1); !moment.After(now) || !moment.After(state.Until); moment = moment.Add(step) {
			open := len(windows) == 0
			for _, clock := range clocks {
				open = clock.isOpenAt(moment) || open
			}
			open = open && !slices.ContainsFunc(freezes, func(f v1alpha1.Freeze) bool { return !f.From.After(moment) && f.Until.After(moment) })
			switch {
			case moment.Before(now):
			case !moment.Equal(state.Until):
				require.Equal(t, state.Open, open, "at %s, given %+v for %+v", moment.In(zone), state, windows)
			case !state.Open:
				require.True(t, open, "at %s, when %+v should open", moment.In(zone), windows)
			}
		}
	})
}

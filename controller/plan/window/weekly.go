package window

import (
	"fmt"
	"slices"
	"sync"
	"time"
	_ "time/tzdata" // The image has no zone files.

	"bootlace/controller/api/v1alpha1"
)

type window struct {
	days  []v1alpha1.Weekday
	weeks []int32
	// start and end are minutes on the wall clock since the midnight that began the
	// window's day, so the end may be on the next.
	start, end int
	zone       *time.Location
}

const minutesPerDay = 24 * 60

func parse(spec v1alpha1.Window) (window, error) {
	w := window{days: spec.Days, weeks: spec.Weeks}
	var err error
	if w.start, err = minutes(spec.Start); err != nil {
		return w, err
	}
	if w.end, err = minutes(spec.End); err != nil {
		return w, err
	}
	if w.end <= w.start {
		w.end += minutesPerDay
	}
	if w.zone = loadZone(spec.TimeZone); w.zone == nil {
		return w, fmt.Errorf("unknown time zone %q", spec.TimeZone)
	}
	return w, nil
}

func minutes(clock string) (int, error) {
	if clock == "24:00" {
		return minutesPerDay, nil
	}
	parsed, err := time.Parse("15:04", clock)
	if err != nil {
		return 0, fmt.Errorf("%q is no time of day such as 22:00", clock)
	}
	return parsed.Hour()*60 + parsed.Minute(), nil
}

// zones saves reading a zone's file in every pass.
var zones sync.Map

// loadZone refuses "Local", whose meaning would depend on where the controller runs.
func loadZone(name string) *time.Location {
	if known, found := zones.Load(name); found {
		return known.(*time.Location)
	}
	zone, err := time.LoadLocation(name)
	if err != nil || name == "Local" {
		return nil
	}
	zones.Store(name, zone)
	return zone
}

// nextSpan looks a year ahead: a fifth week comes only every few months, and a change of the clocks can swallow a short window.
func (w window) nextSpan(t time.Time) (start, end time.Time) {
	year, month, today := t.In(w.zone).Date()
	for day := today - 1; day <= today+366; day++ {
		midnight := time.Date(year, month, day, 0, 0, 0, 0, time.UTC)
		if !w.startsOn(midnight) {
			continue
		}
		if end = w.reaches(midnight, w.end); !end.After(t) {
			continue
		}
		if start = w.reaches(midnight, w.start); end.After(start) {
			return start, end
		}
	}
	return time.Time{}, time.Time{}
}

func (w window) startsOn(day time.Time) bool {
	if len(w.days) > 0 && !slices.Contains(w.days, v1alpha1.Weekday(day.Weekday().String()[:len("Mon")])) {
		return false
	}
	return len(w.weeks) == 0 || slices.Contains(w.weeks, int32(day.Day()+6)/7) ||
		slices.Contains(w.weeks, -1) && day.AddDate(0, 0, 7).Month() != day.Month()
}

// reaches returns when the zone's clocks first show a time of a day, or jump past it.
// For a time that is skipped, time.Date would give a moment up to an hour outside the window.
func (w window) reaches(midnight time.Time, minutes int) time.Time {
	shown := midnight.Add(time.Duration(minutes) * time.Minute)
	// No zone is a day ahead of UTC. Each round is a period with one offset.
	for from := shown.Add(-24 * time.Hour).In(w.zone); ; {
		_, offset := from.Zone()
		_, until := from.ZoneBounds()
		switch moment := shown.Add(-time.Duration(offset) * time.Second).In(w.zone); {
		case moment.Before(from):
			return from
		case moment.Before(until), !until.After(from): // The latter is a period with no known end.
			return moment
		}
		from = until
	}
}

package window_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"bootlace/controller/api/v1alpha1"
	"bootlace/controller/plan/window"
)

var fridayNight = []v1alpha1.Window{{Days: []v1alpha1.Weekday{"Fri"}, Start: "22:00", End: "04:00", TimeZone: "Europe/Berlin"}}

func at(t *testing.T, text string) time.Time {
	parsed, err := time.Parse("2006-01-02 15:04 -07", text)
	require.NoError(t, err)
	return parsed
}

func TestSchedules(t *testing.T) {
	freeze := func(from, until string) []v1alpha1.Freeze {
		return []v1alpha1.Freeze{{From: metav1.NewTime(at(t, from)), Until: metav1.NewTime(at(t, until))}}
	}
	monthly := func(week int32) []v1alpha1.Window {
		return []v1alpha1.Window{{Days: []v1alpha1.Weekday{"Tue"}, Weeks: []int32{week}, Start: "22:00", End: "04:00"}}
	}
	// 5 March 2027 is a Friday, and Berlin's clocks go forward on the 28th.
	for name, test := range map[string]struct {
		windows []v1alpha1.Window
		freezes []v1alpha1.Freeze
		now     string
		open    bool
		until   string
	}{
		"early on its day":         {fridayNight, nil, "2027-03-05 01:00 +01", false, "2027-03-05 22:00 +01"},
		"at its start":             {fridayNight, nil, "2027-03-05 22:00 +01", true, "2027-03-06 04:00 +01"},
		"after midnight":           {fridayNight, nil, "2027-03-06 01:00 +01", true, "2027-03-06 04:00 +01"},
		"at its end":               {fridayNight, nil, "2027-03-06 04:00 +01", false, "2027-03-12 22:00 +01"},
		"into summer time":         {fridayNight, nil, "2027-03-27 12:00 +01", false, "2027-04-02 22:00 +02"},
		"a freeze covers it":       {fridayNight, freeze("2027-03-01 00:00 +00", "2027-03-10 00:00 +00"), "2027-03-05 23:00 +01", false, "2027-03-12 22:00 +01"},
		"a freeze ends in it":      {fridayNight, freeze("2027-03-01 00:00 +00", "2027-03-06 00:00 +00"), "2027-03-02 12:00 +01", false, "2027-03-06 01:00 +01"},
		"a freeze starts in it":    {fridayNight, freeze("2027-03-06 00:00 +00", "2027-04-01 00:00 +00"), "2027-03-05 23:00 +01", true, "2027-03-06 01:00 +01"},
		"a freeze and no window":   {nil, freeze("2027-03-01 00:00 +00", "2027-03-10 00:00 +00"), "2027-03-05 23:00 +01", false, "2027-03-10 00:00 +00"},
		"the second Tuesday":       {monthly(2), nil, "2027-03-10 12:00 +00", false, "2027-04-13 22:00 +00"},
		"the night after the last": {monthly(-1), nil, "2027-09-01 01:00 +00", true, "2027-09-01 04:00 +00"},
		"a fifth, months away":     {monthly(5), nil, "2027-04-01 12:00 +00", false, "2027-06-29 22:00 +00"},
		"all day, in UTC":          {[]v1alpha1.Window{{Start: "00:00", End: "24:00"}}, nil, "2027-03-05 23:59 +00", true, "2027-03-06 00:00 +00"},
	} {
		state := window.At(test.windows, test.freezes, at(t, test.now))
		assert.Equal(t, test.open, state.Open, name)
		assert.WithinDuration(t, at(t, test.until), state.Until, 0, name)
	}
	assert.Equal(t, window.State{Open: true}, window.At(nil, nil, time.Now()))
}

func TestAnUnknownZoneKeepsItsWindowShut(t *testing.T) {
	for _, zone := range []string{"Europe/Berln", "Local", "../etc"} {
		state := window.At([]v1alpha1.Window{{Start: "00:00", End: "24:00", TimeZone: zone}}, nil, time.Now())
		assert.Equal(t, window.State{Problem: `spec.rollout.windows[0] stays shut: unknown time zone "` + zone + `"`}, state)
	}
}

func TestAChangeOfTheClocksNeverOpensAWindowAtAnotherTime(t *testing.T) {
	for name, test := range map[string]struct{ zone, start, end, opens, closes string }{
		"the start is skipped":    {"America/New_York", "02:30", "04:00", "2027-03-14 03:00 -04", "2027-03-14 04:00 -04"},
		"the end is skipped":      {"Europe/Berlin", "01:00", "02:30", "2027-03-28 01:00 +01", "2027-03-28 03:00 +02"},
		"midnight is skipped":     {"America/Santiago", "00:00", "03:00", "2027-09-05 01:00 -03", "2027-09-05 03:00 -03"},
		"the end comes twice":     {"Europe/Berlin", "01:00", "02:30", "2027-10-31 01:00 +02", "2027-10-31 02:30 +02"},
		"the end of a leap year":  {"Europe/Berlin", "22:00", "04:00", "2040-12-31 22:00 +01", "2041-01-01 04:00 +01"},
		"the change is within it": {"Europe/Berlin", "22:00", "04:00", "2027-10-30 22:00 +02", "2027-10-31 04:00 +01"},
	} {
		windows := []v1alpha1.Window{{Start: test.start, End: test.end, TimeZone: test.zone}}
		opens := at(t, test.opens)
		assert.WithinDuration(t, opens, window.At(windows, nil, opens.Add(-3*time.Hour)).Until, 0, name)
		assert.WithinDuration(t, at(t, test.closes), window.At(windows, nil, opens).Until, 0, name)
	}
}

// BenchmarkGrowth has that many windows and as many freezes, each of which runs into the next.
func BenchmarkGrowth(b *testing.B) {
	now := time.Date(2027, 3, 1, 0, 0, 0, 0, time.UTC)
	for _, count := range []int{2, 20, 64} {
		var freezes []v1alpha1.Freeze
		for week := range count {
			freezes = append(freezes, v1alpha1.Freeze{From: metav1.NewTime(now.AddDate(0, 0, 7*week)), Until: metav1.NewTime(now.AddDate(0, 0, 7*week+7))})
		}
		windows := slices.Repeat(fridayNight, count)
		b.Run(fmt.Sprint("windows+freezes=", count), func(b *testing.B) {
			for b.Loop() {
				window.At(windows, freezes, now)
			}
		})
	}
}

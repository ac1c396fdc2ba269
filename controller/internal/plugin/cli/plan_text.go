package cli

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/duration"

	"bootlace/controller/internal/plugin/forecast"
	"bootlace/controller/internal/plugin/view"
	"bootlace/controller/plan/status"
)

const (
	// A plan names so many nodes in a row, and has so many rows of a kind. -o has them all.
	planNames = 10
	planRows  = 20
)

// planSheet is a plan's text: rows with a label each.
type planSheet struct{ prose }

func renderPlan(output planOutput, style view.Style, now time.Time) string {
	s := &planSheet{prose{style: style}}
	for i := range output.Pools {
		s.pool(&output.Pools[i], now)
		s.WriteString("\n")
	}
	for _, unread := range output.Unread {
		s.rows("Unread", view.Yellow, string(unread.Source)+": "+unread.Error)
	}
	s.WriteString("Nothing was changed.\n")
	return s.String()
}

// rows writes a row for each text, and gives the label to the first alone.
func (s *planSheet) rows(label string, tone view.Tone, texts ...string) {
	for _, text := range firstOf(texts, planRows) {
		s.hang(tone, fmt.Sprintf("  %-10s", label), text)
		label = ""
	}
}

func (s *planSheet) nodes(label string, tone view.Tone, names []string) {
	if len(names) > 0 {
		s.rows(label, tone, strings.Join(firstOf(names, planNames), ", "))
	}
}

func firstOf(items []string, limit int) []string {
	if len(items) <= limit {
		return items
	}
	return append(slices.Clone(items[:limit]), fmt.Sprintf("and %d more", len(items)-limit))
}

func (s *planSheet) pool(pool *forecast.Pool, now time.Time) {
	title := "Pool " + pool.Name
	if pool.New {
		title += " (new)"
	}
	s.WriteString(s.style.Paint(view.Bold, view.Text(title)) + "\n")
	s.rows("Problem", view.Red, pool.Problems...)
	s.rows("Image", "", describeImage(pool.Image)...)
	if pool.Image != nil && pool.Image.Waiting != nil {
		s.rows("Waiting", view.Yellow, status.DescribeImage(pool.Image.Waiting))
	}
	s.rows("Nodes", "", strconv.Itoa(len(pool.Nodes)))
	s.rows("Warning", view.Yellow, pool.Warnings...)
	s.nodes("Joining", "", pool.Joining)
	s.nodes("Leaving", view.Yellow, pool.Leaving)
	s.nodes("Current", view.Green, pool.Current)
	s.nodes("Held", view.Yellow, pool.Held)

	var conflicts, stuck, blocked []string
	for _, conflict := range pool.Conflicts {
		conflicts = append(conflicts, conflict.Node+" belongs to pool "+conflict.Owner)
	}
	for _, node := range pool.Stuck {
		stuck = append(stuck, node.Node+": "+node.Why)
	}
	for _, reboot := range pool.Reboots {
		if reboot.Blocked != "" {
			blocked = append(blocked, reboot.Node+": "+reboot.Blocked)
		}
	}
	s.rows("Conflict", view.Yellow, conflicts...)
	s.rows("Stuck", view.Yellow, stuck...)
	s.reboots(pool.Reboots)
	if len(pool.Reboots) > 0 {
		s.rows("Starts", "", describeStart(pool, now)...)
	}
	s.rows("Blocked", view.Red, blocked...)
}

func describeImage(image *forecast.Image) []string {
	switch {
	case image == nil:
		return []string{"none: the pool leaves its nodes' OS alone"}
	case image.Pinned:
		name, _, _ := strings.Cut(image.Ref, "@")
		return []string{name, view.Short(image.Digest) + ", pinned"}
	case image.Digest == "":
		return []string{image.Ref, "its digest is unknown, so every node is assumed to need it"}
	default:
		return []string{image.Ref, view.Short(image.Digest) + ", as the controller last resolved it"}
	}
}

func (s *planSheet) reboots(reboots []forecast.Reboot) {
	if len(reboots) == 0 {
		s.rows("Reboots", "", "none")
		return
	}
	s.rows("Reboots", "", fmt.Sprintf("%d, in this order", len(reboots)))
	rest := reboots
	for row := 0; row < planRows && len(rest) > 0 && rest[0].Round > 0; row++ {
		end := slices.IndexFunc(rest, func(reboot forecast.Reboot) bool { return reboot.Round != rest[0].Round })
		if end < 0 {
			end = len(rest)
		}
		s.rows(fmt.Sprintf("%7d", row+1), view.Dim, describeRound(rest[:end]))
		rest = rest[end:]
	}
	if len(rest) > 0 {
		s.rows("", "", fmt.Sprintf("and %d more, which -o yaml lists", len(rest)))
	}
	assumed := slices.DeleteFunc(slices.Clone(reboots), func(reboot forecast.Reboot) bool { return !reboot.Assumed })
	if len(assumed) > 0 {
		s.rows("", "", fmt.Sprintf("%d of these have yet to report their image, and may not need to", len(assumed)))
	}
}

func describeRound(round []forecast.Reboot) string {
	var names, notes []string
	for _, reboot := range round {
		names = append(names, reboot.Node)
	}
	if round[0].Domain != "" {
		notes = append(notes, round[0].Domain)
	}
	if round[0].Canary {
		notes = append(notes, "canary")
	}
	text := strings.Join(firstOf(names, planNames), ", ")
	if len(notes) > 0 {
		text += " (" + strings.Join(notes, ", ") + ")"
	}
	return text
}

// describeStart lists all that the first drain waits for.
func describeStart(pool *forecast.Pool, now time.Time) []string {
	var waits []string
	if pool.Image != nil && pool.Image.NeedsSignature {
		waits = append(waits, "once the digest's signature is verified")
	}
	if pool.Image != nil && pool.Image.MinAgeSeconds > 0 {
		waits = append(waits, "once the digest was first seen "+duration.HumanDuration(time.Duration(pool.Image.MinAgeSeconds)*time.Second)+" ago")
	}
	if pool.Image != nil && pool.Image.NeedsApproval {
		waits = append(waits, "once the digest is approved")
	}
	if pool.Paused {
		waits = append(waits, "once the pool is resumed")
	}
	for _, earlier := range pool.After {
		waits = append(waits, "once pool "+earlier+" is up to date")
	}
	if pool.Window != nil {
		waits = append(waits, describeWindow(pool.Window, now))
	}
	if len(waits) == 0 {
		return []string{"as soon as the first node has the image"}
	}
	return waits
}

func describeWindow(window *forecast.Window, now time.Time) string {
	until := window.Until
	zone := until.Location().String()
	if until.Location() == time.Local {
		zone = until.Format("MST")
	}
	when := until.Format("Mon 2 Jan 15:04 ") + zone
	switch {
	case window.Open:
		return "in the window that is open now, until " + when
	case until.IsZero():
		return "never: no window opens"
	case window.Freeze != nil:
		return fmt.Sprintf("after a freeze: %s, in %s", when, duration.HumanDuration(until.Sub(now)))
	default:
		return fmt.Sprintf("in the next window: %s, in %s", when, duration.HumanDuration(until.Sub(now)))
	}
}

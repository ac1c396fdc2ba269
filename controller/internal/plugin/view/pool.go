package view

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/duration"

	"bootlace/controller/api/v1alpha1"
	"bootlace/controller/internal/plugin/inspect"
	"bootlace/controller/plan/status"
)

const (
	labelWidth   = len("Credentials")
	barWidth     = 20
	maxVersions  = 3
	versionWidth = 32
)

// summary is all that is said about a pool as a whole.
func (p *page) summary(pool *inspect.PoolStatus, limit int) {
	note := func(label string, tone Tone, text string) {
		if text != "" {
			p.entry(fmt.Sprintf("%-*s", labelWidth, label), tone, text, limit)
		}
	}
	p.title(pool)
	if pool.Stale {
		note("Stale", Yellow, "The controller has not seen the pool's current spec. What it reports is about an older one.")
	}
	if pool.Unreported != "" {
		note("Stale", Red, "The controller cannot write the pool's status: "+pool.Unreported)
	}
	note("Image", Dim, cmp.Or(pool.Image, "none: the pool leaves the OS alone"))
	if pool.TargetDigest != "" {
		note("Target", Dim, target(pool))
	}
	note("Running", Dim, versions(pool.Nodes))
	if pool.TargetDigest != "" && pool.NodeCount > 0 {
		p.progress(pool)
	}
	if pool.Paused {
		note("Paused", Yellow, strings.TrimSuffix("until 'kubectl bootlace resume "+pool.Name+"': "+pool.PauseReason, ": "))
	}
	if pool.PinnedOver != "" {
		note("Pinned", Yellow, "in place of "+pool.PinnedOver+", until 'kubectl bootlace unpin "+pool.Name+"'")
	}
	for i := range pool.Waiting {
		if image := &pool.Waiting[i]; image.Reason == v1alpha1.ReasonAwaitingApproval {
			note("Approval", Yellow, status.DescribeImage(&image.SeenImage)+" waits for 'kubectl bootlace approve "+pool.Name+"'")
		} else {
			note("Held back", Yellow, heldBack(pool, image))
		}
	}
	note("Rejected", Dim, rejected(pool))
	if expedite := pool.Expedite; expedite.Digest != "" {
		note("Emergency", Red, strings.TrimSuffix(Short(expedite.Digest)+" is expedited for another "+span(expedite.Until.Sub(p.Now))+": "+expedite.Reason, ": "))
	}
	note("Window", Dim, p.window(pool.Window))
	note("Waiting", Yellow, unexplainedWait(pool))

	degraded, synced := condition(pool, v1alpha1.ConditionDegraded), condition(pool, v1alpha1.ConditionCredentialsSynced)
	switch {
	case degraded.Status != metav1.ConditionTrue:
		note("Warning", Yellow, degraded.Message)
	case degraded.Reason != v1alpha1.ReasonNodeDegraded || count(pool.Nodes, hasProblem) < pool.DegradedCount:
		note("Problem", Red, degraded.Reason+": "+degraded.Message)
	}
	switch {
	case synced.Reason == v1alpha1.ReasonNoCredentials, synced.Status != metav1.ConditionTrue && strings.Contains(degraded.Message, synced.Message):
	case slices.ContainsFunc(pool.Nodes, hasStaleCredentials) && synced.Reason != v1alpha1.ReasonSecretError:
		note("Credentials", Yellow, staleCredentials(pool.Nodes))
	case synced.Status == metav1.ConditionTrue:
		note("Credentials", Dim, synced.Message)
	default:
		note("Credentials", Yellow, synced.Message)
	}
}

// heldBack leaves the cause to the pool's problem, if that has it.
func heldBack(pool *inspect.PoolStatus, image *inspect.WaitingImage) string {
	if strings.Contains(condition(pool, v1alpha1.ConditionDegraded).Message, image.Detail) {
		return status.DescribeImage(&image.SeenImage)
	}
	return status.DescribeImage(&image.SeenImage) + ". It " + image.Detail
}

// rejected lists those that no other row tells of.
func rejected(pool *inspect.PoolStatus) string {
	var parts []string
	for _, digest := range slices.Sorted(maps.Keys(pool.Rejected)) {
		if digest != pool.TargetDigest && !slices.ContainsFunc(pool.Waiting, func(image inspect.WaitingImage) bool { return image.Digest == digest }) {
			parts = append(parts, strings.TrimSuffix(Short(digest)+" ("+pool.Rejected[digest]+")", " ()"))
		}
	}
	if len(parts) > maxVersions {
		parts = append(parts[:maxVersions], fmt.Sprintf("and %d more", len(parts)-maxVersions))
	}
	return strings.Join(parts, ", ")
}

func hasStaleCredentials(node inspect.NodeStatus) bool { return node.StaleCredentials != "" }

// staleCredentials goes by the nodes as they are now, like their rows, and repeats no cause that a row has.
func staleCredentials(nodes []inspect.NodeStatus) string {
	stale := slices.DeleteFunc(slices.Clone(nodes), func(node inspect.NodeStatus) bool { return !hasStaleCredentials(node) })
	text := fmt.Sprintf("%d of %d nodes use the current credentials", len(nodes)-len(stale), len(nodes))
	i := slices.IndexFunc(stale, func(node inspect.NodeStatus) bool { return !strings.Contains(explain(&node), node.StaleCredentials) })
	if i < 0 {
		return text
	}
	who := stale[i].Name
	if alike := count(stale, func(node *inspect.NodeStatus) bool { return node.StaleCredentials == stale[i].StaleCredentials }); alike > 1 {
		who += fmt.Sprintf(" and %d more", alike-1)
	}
	return text + ". " + who + ": " + stale[i].StaleCredentials
}

func condition(pool *inspect.PoolStatus, kind string) metav1.Condition {
	if found := meta.FindStatusCondition(pool.Conditions, kind); found != nil {
		return *found
	}
	return metav1.Condition{}
}

func (p *page) title(pool *inspect.PoolStatus) {
	state, tone := stateOf(pool)
	name := clip(Text(pool.Name), p.Columns()-cells(state)-2)
	p.lines = append(p.lines, p.Paint(Bold, name)+"  "+p.Paint(tone, state))
}

func stateOf(pool *inspect.PoolStatus) (string, Tone) {
	upToDate := condition(pool, v1alpha1.ConditionUpToDate)
	state, tone := clip(Text(cmp.Or(upToDate.Reason, "New")), minWidth/2), Yellow
	switch {
	case pool.Stale, pool.Unreported != "":
	case meta.IsStatusConditionTrue(pool.Conditions, v1alpha1.ConditionStalled):
		state, tone = state+", stalled", Red
	case upToDate.Reason == v1alpha1.ReasonAllUpdated, upToDate.Reason == v1alpha1.ReasonNoImage:
		tone = Green
	case upToDate.Reason == v1alpha1.ReasonRolloutInProgress, upToDate.Reason == v1alpha1.ReasonRebootInProgress:
		tone = Cyan
	}
	return state, tone
}

func target(pool *inspect.PoolStatus) string {
	if pool.TargetVersion == "" {
		return Short(pool.TargetDigest)
	}
	return clip(Text(pool.TargetVersion), versionWidth) + " (" + Short(pool.TargetDigest) + ")"
}

// versions counts what the nodes have booted, the commonest first.
func versions(nodes []inspect.NodeStatus) string {
	counts := map[string]int{}
	for i := range nodes {
		if version := cmp.Or(nodes[i].Version, Short(nodes[i].Digest)); version != "" {
			counts[version]++
		}
	}
	names := slices.SortedFunc(maps.Keys(counts), func(a, b string) int { return cmp.Or(counts[b]-counts[a], cmp.Compare(a, b)) })
	var parts []string
	for _, name := range names[:min(len(names), maxVersions)] {
		parts = append(parts, clip(Text(name), versionWidth)+" on "+Plural(counts[name], "node"))
	}
	if len(names) > maxVersions {
		parts = append(parts, "and "+Plural(len(names)-maxVersions, "more version"))
	}
	return strings.Join(parts, ", ")
}

func (p *page) progress(pool *inspect.PoolStatus) {
	text := fmt.Sprintf("%d of %d updated", pool.UpdatedCount, pool.NodeCount)
	if out := count(pool.Nodes, func(node *inspect.NodeStatus) bool { return node.Unavailable }); out > 0 {
		text += fmt.Sprintf(", %d out (max %d)", out, pool.MaxUnavailable)
	}
	room := p.Columns() - labelWidth - len("      ")
	width := max(min(barWidth, room-len(text)), 0)
	done := width * min(pool.UpdatedCount, pool.NodeCount) / pool.NodeCount
	bar := p.Paint(Green, strings.Repeat("█", done)) + p.Paint(Dim, strings.Repeat("░", width-done))
	p.lines = append(p.lines, "  "+p.Paint(Dim, fmt.Sprintf("%-*s", labelWidth, "Progress"))+"  "+bar+"  "+clip(text, room))
}

func (p *page) window(window *inspect.Window) string {
	if window == nil {
		return ""
	}
	layout, left := "Mon 15:04 ", window.Until.Sub(p.Now)
	if left > 24*time.Hour {
		layout = "Mon 2006-01-02 15:04 "
	}
	when, state := window.Until.Format(layout)+window.TimeZone, "closed"
	if window.Freeze != nil {
		state = strings.TrimSuffix("frozen ("+window.Freeze.Reason+")", " ()")
	}
	switch {
	case window.Open:
		return "open until " + when
	case window.Until.IsZero():
		return state + "; no window will open"
	default:
		return state + "; next window " + when + ", in " + span(left)
	}
}

// unexplainedWait is the controller's own account, where the nodes' rows lack the cause.
func unexplainedWait(pool *inspect.PoolStatus) string {
	upToDate := condition(pool, v1alpha1.ConditionUpToDate)
	hasReason := func(node inspect.NodeStatus) bool { return node.Wait.Info().Reason == upToDate.Reason }
	switch reason := upToDate.Reason; {
	case reason == v1alpha1.ReasonNoNodes:
		return upToDate.Message
	case upToDate.Status == metav1.ConditionTrue, reason == condition(pool, v1alpha1.ConditionDegraded).Reason,
		slices.ContainsFunc(pool.Waiting, func(image inspect.WaitingImage) bool { return image.Reason == reason }):
		return ""
	case len(pool.Nodes) == 0, reason == v1alpha1.ReasonResolving, reason == v1alpha1.ReasonDeleting,
		(reason == v1alpha1.ReasonDrainBlocked || reason == v1alpha1.ReasonWaitingForPool) && !slices.ContainsFunc(pool.Nodes, hasReason):
		return upToDate.Message
	default:
		return ""
	}
}

func hasProblem(node *inspect.NodeStatus) bool { return node.Problem != "" }

func count(nodes []inspect.NodeStatus, holds func(*inspect.NodeStatus) bool) int {
	sum := 0
	for i := range nodes {
		if holds(&nodes[i]) {
			sum++
		}
	}
	return sum
}

// span is a length of time in one or two units. Clocks differ, so none is negative.
func span(length time.Duration) string { return duration.HumanDuration(max(length, 0)) }

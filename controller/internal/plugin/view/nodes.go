package view

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"bootlace/controller/internal/plugin/inspect"
	"bootlace/controller/plan"
)

// folding is what nodes must have in common to share a row.
type folding int

const (
	byText folding = iota
	byWait
	byPhase
)

const (
	maxNames = 3
	// degraded heads the one row that all troubled nodes share when room is shortest.
	degraded plan.Phase = "Degraded"
)

// phaseOrder puts first what a person is likeliest to be looking for.
var phaseOrder = []plan.Phase{
	plan.PhaseFailed, plan.PhaseDraining, plan.PhaseRebooting, plan.PhaseReturning, plan.PhaseSoaking, plan.PhaseStaging,
	plan.PhaseStaged, plan.PhasePending, plan.PhaseLeaving, plan.PhaseHeld, plan.PhaseUpdated, plan.PhaseNoImage,
}

// row is nodes of one phase. It speaks for those that share the text of its gravest.
type row struct {
	phase  plan.Phase
	text   string
	nodes  []*inspect.NodeStatus
	others int
}

// gravity is lower for a node that needs more attention.
func gravity(node *inspect.NodeStatus) int {
	switch class := node.Wait.Info().Class; {
	case node.Problem != "":
		return 0
	case class == plan.Blocked:
		return 1
	case class == plan.Unfit, node.Unavailable && node.Wait == "":
		return 2
	default:
		return 3
	}
}

func fold(nodes []inspect.NodeStatus, by folding) []*row {
	sorted := make([]*inspect.NodeStatus, len(nodes))
	for i := range nodes {
		sorted[i] = &nodes[i]
	}
	slices.SortStableFunc(sorted, func(a, b *inspect.NodeStatus) int {
		return cmp.Or(gravity(a)-gravity(b), slices.Index(phaseOrder, a.Phase)-slices.Index(phaseOrder, b.Phase))
	})
	type key struct {
		phase   plan.Phase
		wait    plan.Wait
		gravity int
		text    string
	}
	var rows []*row
	byKey := map[key]*row{}
	for _, node := range sorted {
		text := explain(node)
		k := [...]key{
			byText:  {node.Phase, node.Wait, gravity(node), text},
			byWait:  {node.Phase, node.Wait, gravity(node), ""},
			byPhase: {phase: node.Phase},
		}[by]
		if by == byPhase && hasProblem(node) && node.Phase != plan.PhaseFailed {
			k.phase = degraded
		}
		if byKey[k] == nil {
			byKey[k] = &row{phase: k.phase, text: text}
			rows = append(rows, byKey[k])
		}
		if r := byKey[k]; r.text == text {
			r.nodes = append(r.nodes, node)
		} else {
			r.others++
		}
	}
	return rows
}

// explain says what a node's phase does not.
func explain(node *inspect.NodeStatus) string {
	detail := node.Detail
	for _, repeated := range []string{"draining: ", "staged, but ", "staged, and ", "staged, "} {
		detail = strings.TrimPrefix(detail, repeated)
	}
	var parts []string
	if node.RollingBack {
		parts = append(parts, "rolling back")
	}
	switch {
	case node.Problem != "" && strings.Contains(node.Problem, detail):
		parts = append(parts, node.Problem)
	case node.Problem != "":
		parts = append(parts, detail, node.Problem)
	case detail != "":
		parts = append(parts, detail)
	case node.Wait == plan.WaitPool:
		parts = append(parts, "waiting for the pool (see above)")
	case node.Unavailable && !node.RestartsKubelet:
		parts = append(parts, "not Ready, which counts against maxUnavailable")
	}
	if node.RebootRequested && !strings.Contains(detail, "to be rebooted") {
		parts = append(parts, "a reboot was asked for")
	}
	if node.RestartsKubelet {
		parts = append(parts, "restarting its kubelet")
	}
	return strings.Join(parts, "; ")
}

func (p *page) nodes(nodes []inspect.NodeStatus, brevity brevity) {
	if len(nodes) > 0 {
		p.blank()
	}
	digits := len(strconv.Itoa(len(nodes)))
	for _, r := range fold(nodes, brevity.fold) {
		label := fmt.Sprintf("%-*s %*d", max(labelWidth-1-digits, len(plan.PhaseRebooting)), r.phase, digits, len(r.nodes)+r.others)
		text := r.names(brevity)
		if r.others > 0 {
			text, p.shortened = "such as "+text, true
		}
		if r.text != "" {
			text += ": " + strings.TrimSuffix(r.text, ".") + r.download() + r.times(p.Now)
		}
		p.entry(label, tone(r.nodes[0]), text, brevity.rowLines)
	}
}

func tone(node *inspect.NodeStatus) Tone {
	switch {
	case node.Problem != "", node.Phase == plan.PhaseFailed:
		return Red
	case gravity(node) < gravity(&inspect.NodeStatus{}):
		return Yellow
	case node.Phase == plan.PhaseUpdated:
		return Green
	case node.Unavailable, node.Wait == plan.WaitDownload, node.Wait == plan.WaitSoak:
		return Cyan
	default:
		return ""
	}
}

func (r *row) names(brevity brevity) string {
	shown := min(len(r.nodes), maxNames)
	if len(r.nodes) > maxNames || brevity.rowLines > 0 {
		shown = 1
	}
	names := make([]string, shown)
	for i := range names {
		names[i] = r.nodes[i].Name
	}
	if rest := len(r.nodes) - shown; rest > 0 {
		return fmt.Sprintf("%s and %d more", names[0], rest)
	}
	return strings.Join(names, ", ")
}

// download sums over the nodes whose bootc reports progress.
func (r *row) download() string {
	const mebibyte, gibibyte = 1 << 20, 1 << 30
	var done, total float64
	for _, node := range r.nodes {
		if progress := node.Download; progress != nil && progress.TotalBytes > 0 {
			done += float64(min(max(progress.Bytes, 0), progress.TotalBytes))
			total += float64(progress.TotalBytes)
		}
	}
	switch {
	case total == 0:
		return ""
	case total < gibibyte:
		return fmt.Sprintf(", %d%% of %.1f MiB", int(100*done/total), total/mebibyte)
	default:
		return fmt.Sprintf(", %d%% of %.1f GiB", int(100*done/total), total/gibibyte)
	}
}

// times gives the longest wait so far, and the latest end.
func (r *row) times(now time.Time) string {
	var since, until time.Time
	for _, node := range r.nodes {
		if !node.Since.IsZero() && (since.IsZero() || node.Since.Before(since)) {
			since = node.Since
		}
		if node.Until.After(until) {
			until = node.Until
		}
	}
	var parts []string
	if !since.IsZero() {
		parts = append(parts, span(now.Sub(since))+" so far")
	}
	if !until.IsZero() {
		parts = append(parts, "at most "+span(until.Sub(now))+" more")
	}
	return strings.TrimSuffix(" ("+strings.Join(parts, ", ")+")", " ()")
}

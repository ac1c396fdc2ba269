package view

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"bootlace/controller/internal/plugin/inspect"
	"bootlace/controller/plan/status"
)

// worstFirst orders the verdicts.
var worstFirst = []status.Kind{status.Stalled, status.Degraded, status.Suspended, status.Progressing, status.Empty, status.UpToDate}

// overview gives each pool a line, and then shows as many in full as fit.
func (s Screen) overview(pools []inspect.PoolStatus, height int) []string {
	pools = slices.Clone(pools)
	slices.SortStableFunc(pools, func(a, b inspect.PoolStatus) int {
		return slices.Index(worstFirst, a.Verdict) - slices.Index(worstFirst, b.Verdict)
	})
	p := s.page()
	listed := min(len(pools), max(height-2, 1))
	p.table(pools[:listed])
	for i := range pools {
		// There is a gap before each, and a last line unless all fit.
		room := height - len(p.lines) - 1 - min(len(pools)-i-1, 1)
		lines := s.fit(&pools[i], room)
		if len(lines) > room {
			p.paragraph(Dim, strings.TrimPrefix(unlisted(pools[listed:])+" For more: kubectl bootlace status POOL", " "))
			break
		}
		p.lines = append(append(p.lines, ""), lines...)
	}
	return p.lines
}

func unlisted(pools []inspect.PoolStatus) string {
	if len(pools) == 0 {
		return ""
	}
	return fmt.Sprintf("%d more, at worst %s.", len(pools), pools[0].Verdict)
}

func (p *page) table(pools []inspect.PoolStatus) {
	rows, tones := [][]string{{"POOL", "STATE", "UPDATED", "PROBLEMS", "TARGET"}}, []Tone{Dim}
	for i := range pools {
		pool := &pools[i]
		state, tone := stateOf(pool)
		if pool.Verdict == status.Degraded {
			state, tone = state+", degraded", Red
		}
		updated := fmt.Sprintf("%d/%d", pool.UpdatedCount, pool.NodeCount)
		if pool.Image == "" {
			updated = fmt.Sprintf("-/%d", pool.NodeCount)
		}
		target := cmp.Or(Text(pool.TargetVersion), Short(pool.TargetDigest), "-")
		rows, tones = append(rows, []string{clip(Text(pool.Name), p.Columns()/3), state, updated, strconv.Itoa(pool.DegradedCount), target}), append(tones, tone)
	}
	widths := make([]int, len(rows[0]))
	for _, row := range rows {
		for column, cell := range row {
			widths[column] = max(widths[column], cells(cell))
		}
	}
	for i, row := range rows {
		for column, cell := range row {
			row[column] = cell + strings.Repeat(" ", widths[column]-cells(cell))
		}
		line := strings.Join(row, "  ")
		p.lines = append(p.lines, p.Paint(tones[i], clip(strings.TrimRight(line, " "), p.Columns())))
	}
}

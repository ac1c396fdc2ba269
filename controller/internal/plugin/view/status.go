package view

import (
	"cmp"
	"fmt"
	"io"
	"strings"
	"time"

	"bootlace/controller/internal/plugin/inspect"
)

const (
	defaultHeight = 24
	// minPoolHeight is kept for a pool that is shown alone, even if it then outgrows the screen.
	minPoolHeight = 14
)

// Screen is where and when a status is shown.
type Screen struct {
	Style
	// Height is in lines; zero if it is not known.
	Height int
	Now    time.Time
}

// brevity is one way to trade detail for room.
type brevity struct {
	fold folding
	// rowLines and noteLines bound one text about nodes and about the pool; zero does not.
	rowLines, noteLines int
}

// brevities are tried in turn until a pool fits.
var brevities = []brevity{
	{fold: byText}, {fold: byWait}, {byWait, 3, 6}, {byWait, 2, 4}, {byPhase, 2, 4}, {byPhase, 1, 3},
}

// Status writes each pool with its nodes, folded as far as the screen requires.
func (s Screen) Status(out io.Writer, status inspect.Status) error {
	head, foot := s.page(), s.page()
	if status.NoController != "" {
		head.paragraph(Red, "No controller is running: "+status.NoController+". Until one is, nothing below moves on.")
		head.blank()
	}
	if len(status.Pools) == 0 {
		head.paragraph("", "There are no pools. Bootlace leaves every node alone until a BootcNodePool selects it.")
	}
	if len(status.Unread) > 0 {
		foot.blank()
	}
	for _, unread := range status.Unread {
		foot.paragraph(Yellow, "Could not read "+string(unread.Source)+": "+unread.Error)
	}

	lines := head.lines
	room := cmp.Or(s.Height, defaultHeight) - len(head.lines) - len(foot.lines)
	// One line is for the shell's prompt.
	if len(status.Pools) == 1 {
		lines = append(lines, s.fit(&status.Pools[0], max(room-1, minPoolHeight))...)
	} else if len(status.Pools) > 1 {
		lines = append(lines, s.overview(status.Pools, room-1)...)
	}
	_, err := io.WriteString(out, strings.Join(append(lines, foot.lines...), "\n")+"\n")
	return err
}

func (s Screen) fit(pool *inspect.PoolStatus, height int) []string {
	var p *page
	for _, brevity := range brevities {
		p = s.page()
		p.summary(pool, brevity.noteLines)
		p.nodes(pool.Nodes, brevity)
		if p.shortened {
			p.paragraph(Dim, "Shortened to fit. Add -o yaml to see everything.")
		}
		if len(p.lines) <= height {
			break
		}
	}
	return p.lines
}

// page collects lines. All text passes through Wrap on its way in.
type page struct {
	Screen
	lines     []string
	shortened bool
}

func (s Screen) page() *page { return &page{Screen: s} }

func (p *page) blank() { p.lines = append(p.lines, "") }

func (p *page) paragraph(tone Tone, text string) {
	const indent = "    " // Deeper than any row, so that none can be forged.
	for i, line := range Wrap(text, p.Columns()-len(indent)) {
		p.lines = append(p.lines, strings.Repeat(indent, min(i, 1))+p.Paint(tone, line))
	}
}

// entry puts a text of at most limit lines beside a label, and indents its further lines.
func (p *page) entry(label string, tone Tone, text string, limit int) {
	indent := strings.Repeat(" ", 2+len(label)+2)
	columns := p.Columns() - len(indent)
	lines := Wrap(text, columns)
	if limit > 0 && len(lines) > limit {
		lines[limit-1] = clip(lines[limit-1]+" "+lines[limit]+"…", columns)
		lines, p.shortened = lines[:limit], true
	}
	p.lines = append(p.lines, "  "+p.Paint(tone, label)+"  "+lines[0])
	for _, line := range lines[1:] {
		p.lines = append(p.lines, indent+line)
	}
}

// Plural returns a count with its noun, as in "2 nodes".
func Plural(count int, noun string) string {
	if count == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", count, noun)
}

package cli

import (
	"strings"

	"bootlace/controller/internal/plugin/view"
)

// prose lays out paragraphs, whose text may come from anywhere.
type prose struct {
	strings.Builder
	style view.Style
}

func (p *prose) heading(tone view.Tone, text string) {
	for _, line := range view.Wrap(text, p.style.Columns()) {
		p.WriteString(p.style.Paint(tone, line) + "\n")
	}
}

// hang writes text after a lead of ASCII, and indents its further lines as far.
func (p *prose) hang(tone view.Tone, lead, text string) {
	margin := p.style.Paint(tone, lead)
	for _, line := range view.Wrap(text, p.style.Columns()-len(lead)) {
		p.WriteString(margin + line + "\n")
		margin = strings.Repeat(" ", len(lead))
	}
}

// command writes a shell command, if there is one, so that it can be pasted:
// it is broken only between words.
func (p *prose) command(indent, command string) {
	const more, deeper = " \\", "  "
	line := ""
	for word := range strings.FieldsSeq(view.Text(command)) {
		switch {
		case line == "":
			line = indent + deeper + word
		case len(line+" "+word+more) > p.style.Columns():
			p.WriteString(p.style.Paint(view.Cyan, line+more) + "\n")
			line = indent + deeper + deeper + word
		default:
			line += " " + word
		}
	}
	if line != "" {
		p.WriteString(p.style.Paint(view.Cyan, line) + "\n")
	}
}

// Package view lays out what the plugin shows, for a terminal.
package view

import (
	"cmp"
	"strings"
	"unicode"

	"golang.org/x/text/width"

	"bootlace/controller/plan"
)

const (
	defaultWidth = 80
	minWidth     = 40
)

// Text makes text from elsewhere harmless: it stays on its line, and can neither
// steer a terminal nor turn the direction of writing.
func Text(text string) string {
	return strings.Map(func(r rune) rune {
		switch {
		case unicode.IsSpace(r):
			return ' '
		case !unicode.IsPrint(r):
			return unicode.ReplacementChar
		default:
			return r
		}
	}, text)
}

// Short abbreviates a digest as container tools do.
func Short(digest string) string { return Text(plan.Short(digest)) }

// Style is what the output can show.
type Style struct {
	// Width is in columns; zero if it is not known.
	Width  int
	Colour bool
}

// Tone is a way to set text off. The zero Tone is none.
type Tone string

// The tones, as their ANSI codes.
const (
	Bold   Tone = "1"
	Dim    Tone = "2"
	Red    Tone = "31"
	Green  Tone = "32"
	Yellow Tone = "33"
	Cyan   Tone = "36"
)

// Paint gives text a tone, if colour is on.
func (s Style) Paint(tone Tone, text string) string {
	if !s.Colour || tone == "" || text == "" {
		return text
	}
	return "\x1b[" + string(tone) + "m" + text + "\x1b[0m"
}

// Columns is the width to lay text out for.
func (s Style) Columns() int { return max(cmp.Or(s.Width, defaultWidth), minWidth) }

// Wrap makes text harmless, and breaks it into lines of at most so many columns.
// Left to the terminal, a long text could forge a row at the start of the next line.
func Wrap(text string, columns int) []string {
	var lines []string
	line := ""
	for word := range strings.FieldsSeq(Text(text)) {
		if line != "" && cells(line)+1+cells(word) <= columns {
			line += " " + word
			continue
		}
		if line != "" {
			lines = append(lines, line)
		}
		for line = word; ; {
			head, rest := cut(line, columns)
			if rest == "" {
				break
			}
			lines, line = append(lines, head), rest
		}
	}
	return append(lines, line)
}

// clip shortens harmless text to so many columns.
func clip(text string, columns int) string {
	if cells(text) <= columns {
		return text
	}
	head, _ := cut(text, columns-1)
	return head + "…"
}

// cut splits text after so many columns, but not before its first character.
func cut(text string, columns int) (head, rest string) {
	for i, r := range text {
		if columns -= runeCells(r); columns < 0 && i > 0 {
			return text[:i], text[i:]
		}
	}
	return text, ""
}

func cells(text string) int {
	sum := 0
	for _, r := range text {
		sum += runeCells(r)
	}
	return sum
}

func runeCells(r rune) int {
	if kind := width.LookupRune(r).Kind(); kind == width.EastAsianWide || kind == width.EastAsianFullwidth {
		return 2
	}
	return 1
}

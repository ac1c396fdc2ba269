package main

import (
	"fmt"
	"io"
	"os"
	"strings"
)

const (
	indent = "   "

	bold = "1"
	cyan = "36"
)

// screen lays out the demo's output. It uses colour only on a terminal.
type screen struct {
	out    io.Writer
	colour bool
	step   int
}

func newScreen(out *os.File) *screen {
	info, err := out.Stat()
	return &screen{out: out, colour: err == nil && info.Mode()&os.ModeCharDevice != 0 && os.Getenv("NO_COLOR") == ""}
}

func (s *screen) styled(style, text string) string {
	if !s.colour {
		return text
	}
	return "\x1b[" + style + "m" + text + "\x1b[0m"
}

func (s *screen) heading(title string) {
	s.step++
	fmt.Fprintf(s.out, "\n%s\n\n", s.styled(bold, fmt.Sprintf("%d. %s", s.step, title)))
}

func (s *screen) command(line string) { s.say("%s", s.styled(cyan, "$ "+line)) }

func (s *screen) say(format string, args ...any) {
	for line := range strings.SplitSeq(fmt.Sprintf(format, args...), "\n") {
		fmt.Fprintln(s.out, strings.TrimRight(indent+line, " "))
	}
}

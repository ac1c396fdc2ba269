package main

import (
	"errors"
	"fmt"
	"html"
	"os"
	"strings"
	"unicode/utf8"
)

// The picture's measures, in pixels, for a terminal of 80 columns.
const (
	cellWidth    = 8.4
	cellHeight   = 20
	margin       = 18
	pictureWidth = 80*cellWidth + 2*margin
)

// looks has the SVG attributes for each colour code.
var looks = map[string]string{
	bold: ` font-weight="bold"`, "2": ` fill="#8b949e"`,
	"31": ` fill="#ff7b72"`, "32": ` fill="#3fb950"`, "33": ` fill="#d29922"`, cyan: ` fill="#39c5cf"`,
}

// writePicture draws the plugin's coloured output as a terminal would.
func writePicture(path, output string) error {
	if output == "" {
		return errors.New("no picture: the rollout passed its middle unseen")
	}
	lines := strings.Split("$ "+statusCommand+"\n"+strings.TrimSuffix(output, "\n"), "\n")
	height := len(lines)*cellHeight + 2*margin
	var svg strings.Builder
	fmt.Fprintf(&svg, `<svg xmlns="http://www.w3.org/2000/svg" width="%g" height="%d" role="img" font-size="14" fill="#e6edf3"`+
		` font-family="ui-monospace, Menlo, Consolas, 'DejaVu Sans Mono', monospace">`+"\n", pictureWidth, height)
	fmt.Fprintf(&svg, "<title>%s, during a rollout</title>\n", statusCommand)
	svg.WriteString(`<rect width="100%" height="100%" rx="8" fill="#0d1117"/>` + "\n")
	for i, line := range lines {
		fmt.Fprintf(&svg, `<text y="%d" xml:space="preserve">%s</text>`+"\n", margin+(i+1)*cellHeight-cellHeight/4, spans(line))
	}
	svg.WriteString("</svg>\n")
	return os.WriteFile(path, []byte(svg.String()), 0o644)
}

// spans places each run of one colour at its column, so that any font lines up.
func spans(line string) string {
	var out strings.Builder
	codes, look, column := colourCode.FindAllStringSubmatch(line, -1), "", 0
	for i, text := range colourCode.Split(line, -1) {
		if text != "" {
			fmt.Fprintf(&out, `<tspan x="%.1f"%s>%s</tspan>`, margin+float64(column)*cellWidth, look, html.EscapeString(text))
			column += utf8.RuneCountInString(text)
		}
		if i < len(codes) {
			look = looks[codes[i][1]]
		}
	}
	return out.String()
}

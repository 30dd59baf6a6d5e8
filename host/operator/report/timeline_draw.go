package report

import (
	"fmt"
	"html"
	"strings"
)

// Text draws the timeline in lines of about this many columns.
func (t Timeline) Text(width int) []string {
	if len(t.Spans) == 0 {
		return []string{"no component has started yet"}
	}
	columns := max(width-t.nameWidth()-len("* 000.0s 000.0s+  "), 10)
	column := func(moment float64) int { return int(moment / t.End * float64(columns-1)) }
	lines := []string{fmt.Sprintf("  %-*s %6s %6s", t.nameWidth(), "", "START", "TOOK")}
	for _, s := range t.Spans {
		mark, more := " ", " "
		if s.Critical {
			mark = "*"
		}
		if s.Unfinished {
			more = "+"
		}
		bar := strings.Repeat(" ", column(s.Start)) + strings.Repeat("#", column(s.Applied)-column(s.Start)+1) +
			strings.Repeat("-", column(s.End)-column(s.Applied))
		times := fmt.Sprintf("%5.1fs %5.1fs%s", s.Start, s.End-s.Start, more)
		lines = append(lines, fmt.Sprintf("%s %-*s %s %s", mark, t.nameWidth(), s.Name, times, bar))
	}
	const legend = "* critical path  # applying  - waiting to be ready  + not ready yet"
	return append(lines, "", fmt.Sprintf("%.1fs in all.  %s", t.End, legend))
}

// SVG draws the timeline as an image.
func (t Timeline) SVG() string {
	const row, plot, letter, margin = 20, 600, 8, 70
	left := t.nameWidth()*letter + 2*letter
	x := func(moment float64) float64 { return float64(left) + moment/max(t.End, 0.001)*plot }
	var svg strings.Builder
	fmt.Fprintf(&svg, `<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" `+
		`font-family="monospace" font-size="13">`+"\n",
		left+plot+margin, (len(t.Spans)+2)*row)
	svg.WriteString(`<rect width="100%" height="100%" fill="#fff"/>` + "\n")
	for i, s := range t.Spans {
		y, colour := i*row+row/4, "#57606a"
		if s.Critical {
			colour = "#cf222e"
		}
		fmt.Fprintf(&svg, `<text x="%d" y="%d">%s</text>`, letter, y+12, html.EscapeString(s.Name))
		fmt.Fprintf(&svg, `<rect x="%.1f" y="%d" width="%.1f" height="14" fill="%s" opacity="0.35"/>`,
			x(s.Start), y, x(s.End)-x(s.Start), colour)
		fmt.Fprintf(&svg, `<rect x="%.1f" y="%d" width="%.1f" height="14" fill="%s"/>`,
			x(s.Start), y, max(x(s.Applied)-x(s.Start), 1), colour)
		fmt.Fprintf(&svg, `<text x="%.1f" y="%d">%.1fs</text>`+"\n", x(s.End)+letter/2, y+12, s.End-s.Start)
	}
	const legend = "Red: the critical path. Solid: applying. Pale: waiting to be ready."
	fmt.Fprintf(&svg, `<text x="%d" y="%d">%.1fs in all. %s</text>`+"\n</svg>",
		letter, (len(t.Spans)+1)*row+row/2, t.End, legend)
	return svg.String()
}

//go:build linux

package main

import (
	"fmt"
	"html"
	"strings"
)

// chart draws each row's medians as bars on a scale of its own, from zero.
func (r *report) chart() string {
	const labels, bars, width, line = 130, 480, 700, 20
	var b strings.Builder
	y := 0
	for _, row := range r.Rows {
		y += line + 8
		fmt.Fprintf(&b, `<text x="10" y="%d"><tspan font-weight="bold">%s</tspan> (%s)</text>`+"\n",
			y, html.EscapeString(row.Workload+": "+row.Name), row.better())
		longest := 1e-9
		for contender := range row.Runs {
			longest = max(longest, row.median(contender))
		}
		for _, c := range contenders {
			if row.Runs[c.name] == nil {
				continue
			}
			y += line
			colour := "#999"
			if c.name == "weir" {
				colour = "#0072b2"
			} else if c.isStreams() {
				colour = "#e69f00"
			}
			length := bars * row.median(c.name) / longest
			fmt.Fprintf(&b, `<text x="%d" y="%d" text-anchor="end">%s</text>`, labels-8, y, c.name)
			fmt.Fprintf(&b, `<rect x="%d" y="%d" width="%.1f" height="15" fill="%s"/>`, labels, y-12, length, colour)
			fmt.Fprintf(&b, `<text x="%.1f" y="%d">%s</text>`+"\n", labels+length+6, y, number(row.median(c.name)))
		}
	}
	return fmt.Sprintf(`<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" font-family="sans-serif" font-size="13">
<rect width="100%%" height="100%%" fill="white"/>
%s</svg>
`, width, y+line, &b)
}

//go:build linux

package main

import (
	"fmt"
	"html"
	"math"
	"strings"
)

// advantage is how many times better Weir's median is than Kafka Streams' best, or NaN.
func (r *report) advantage(row *row) float64 {
	if row.MoreIsBetter {
		return row.median("weir") / r.bestStreams(row)
	}
	return r.bestStreams(row) / row.median("weir")
}

// chart draws each row's advantage as a bar on a logarithmic scale, so that a
// loss is as long as a gain of the same factor.
func (r *report) chart() string {
	const labels, even, doubling, width, line = 370, 450, 70, 860, 20
	var b strings.Builder
	y := 2 * line
	for _, row := range r.Rows {
		times := r.advantage(row)
		if math.IsNaN(times) || math.IsInf(times, 0) {
			continue
		}
		y += line
		length, colour := doubling*min(max(math.Log2(times), -1), 5), "#0072b2"
		if times < 1 {
			colour = "#d55e00"
		}
		fmt.Fprintf(&b, `<text x="%d" y="%d" text-anchor="end">%s</text>`, labels, y, html.EscapeString(row.Workload+": "+row.Name))
		fmt.Fprintf(&b, `<rect x="%.1f" y="%d" width="%.1f" height="15" fill="%s"/>`, even+min(length, 0), y-12, math.Abs(length), colour)
		fmt.Fprintf(&b, `<text x="%.1f" y="%d">%.1f×</text>`+"\n", even+max(length, 0)+6, y, times)
	}
	return fmt.Sprintf(`<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" font-family="sans-serif" font-size="13">
<rect width="100%%" height="100%%" fill="white"/>
<text x="50%%" y="24" text-anchor="middle" font-weight="bold">How many times better Weir is than Kafka Streams at its best (logarithmic; the line is a tie)</text>
%s<path d="M%d 40V%d" stroke="black"/>
</svg>
`, width, y+line, &b, even, y+line/2)
}

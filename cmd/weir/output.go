package main

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"
	"unicode/utf8"
)

// writeJSON writes a document as one line.
func writeJSON[T any](w io.Writer, doc T) error {
	out := json.NewEncoder(w)
	out.SetEscapeHTML(false)
	return out.Encode(doc)
}

// show prints a result as JSON, or through text.
func show[T any](c *cli, w io.Writer, result T, text func(io.Writer)) error {
	if c.json {
		return writeJSON(w, result)
	}
	buffered := bufio.NewWriter(w)
	text(buffered)
	return buffered.Flush()
}

// table aligns rows under a heading. With no rows it prints nothing.
func table[T any](w io.Writer, heading string, rows []T, cells func(T) []any) {
	if len(rows) == 0 {
		return
	}
	aligned := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintln(aligned, strings.ReplaceAll(heading, " ", "\t"))
	for _, row := range rows {
		var line []string
		for _, cell := range cells(row) {
			line = append(line, printable(fmt.Sprint(cell)))
		}
		fmt.Fprintln(aligned, strings.TrimRight(strings.Join(line, "\t"), "\t"))
	}
	_ = aligned.Flush() // w keeps its error
	fmt.Fprintln(w)
}

// printable returns text as it is if a terminal would only show it, and else quoted.
func printable(text string) string {
	if utf8.ValidString(text) && !strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsGraphic(r) }) {
		return text
	}
	return strconv.QuoteToGraphic(text)
}

func printableLines(text string) string {
	lines := strings.Split(strings.TrimSpace(text), "\n")
	for i, line := range lines {
		lines[i] = printable(strings.ReplaceAll(line, "\t", "  "))
	}
	return strings.Join(lines, "\n")
}

func printableBytes(b []byte) string {
	if b == nil {
		return "<null>"
	}
	return printable(string(b))
}

func orDash(offset *int64) string {
	if offset == nil {
		return "-"
	}
	return strconv.FormatInt(*offset, 10)
}

func age(t time.Time) string {
	if t.IsZero() {
		return "-"
	}
	return time.Since(t).Round(time.Second).String()
}

func count(n int64, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}

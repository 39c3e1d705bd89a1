package main

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/weirstream/weir/embedded"
	"github.com/weirstream/weir/query"
)

// A record holds at most this much text, so a word must be shorter.
const pieceSize = 64 << 10

func countFiles(ctx context.Context, s *embedded.Session) error {
	names := flag.Args()
	if len(names) == 0 {
		names = []string{"-"}
	}
	for _, name := range names {
		if err := sendFile(ctx, s, name); err != nil {
			return err
		}
	}
	if err := s.Settle(ctx); err != nil {
		return err
	}
	return printCounts(ctx, s.Queries)
}

func sendFile(ctx context.Context, s *embedded.Session, name string) error {
	if name == "-" {
		return send(ctx, s, "standard input", os.Stdin)
	}
	f, err := os.Open(name)
	if err != nil {
		return err
	}
	defer f.Close()
	return send(ctx, s, name, f)
}

func send(ctx context.Context, s *embedded.Session, name string, text io.Reader) error {
	scanner := bufio.NewScanner(transform.NewReader(text, unicode.BOMOverride(transform.Nop)))
	scanner.Buffer(make([]byte, pieceSize), pieceSize)
	scanner.Split(pieces)
	for scanner.Scan() {
		if err := embedded.Send(ctx, s, lines, nil, scanner.Text()); err != nil {
			return err
		}
	}
	if errors.Is(scanner.Err(), bufio.ErrTooLong) {
		return fmt.Errorf("%s has a word of %d KiB or more: is it text?", name, pieceSize>>10)
	}
	return scanner.Err()
}

// pieces cuts text between words, however long its lines are.
func pieces(text []byte, atEnd bool) (advance int, piece []byte, err error) {
	n := len(text)
	if !atEnd {
		n = bytes.LastIndexFunc(text, isSpace) + 1
	}
	if n == 0 {
		return 0, nil, nil
	}
	return n, text[:n], nil
}

func printCounts(ctx context.Context, queries *query.Service) error {
	out := bufio.NewWriter(os.Stdout)
	for next := ""; ; {
		page, err := query.All(ctx, queries, counts, query.After(next), query.Limit(10_000))
		if err != nil {
			return err
		}
		for _, row := range page.Rows {
			fmt.Fprintf(out, "%7d %s\n", row.Value, row.Key)
		}
		if next = page.Next; next == "" {
			return out.Flush()
		}
	}
}

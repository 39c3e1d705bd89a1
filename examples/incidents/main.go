// Command incidents puts the same crashes to three consumers of orders, and counts
// the receipts that each loses and doubles. It needs no set-up: the broker is
// embedded, and each consumer is a child process that dies in the middle of a call.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"text/tabwriter"
	"time"

	"golang.org/x/sync/errgroup"
)

const (
	crashes       = 3
	ordersPerLife = 500
)

// contender is one way to turn orders into receipts.
type contender struct {
	name, title string
	consume     func(context.Context, life) error
}

var contenders = []contender{
	{"auto", "auto-commit with a worker pool", autoCommit},
	{"after", "commit after processing", commitAfter},
	{"weir", "Weir", withWeir},
}

func main() {
	run := func() error { return compare(os.Stdout) }
	if spec := os.Getenv(lifeEnv); spec != "" {
		run = func() error { return live(spec) }
	}
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "incidents:", err)
		os.Exit(1)
	}
}

func compare(out io.Writer) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
	defer cancel()

	fmt.Fprintf(out, "%d orders, %d calls at a time, %d crashes\n\n", (crashes+1)*ordersPerLife, workers, crashes)
	scores := make([]score, len(contenders))
	trials, ctx := errgroup.WithContext(ctx)
	for i, c := range contenders {
		trials.Go(func() (err error) {
			if scores[i], err = try(ctx, c); err != nil {
				return fmt.Errorf("%s: %w", c.title, err)
			}
			return nil
		})
	}
	if err := trials.Wait(); err != nil {
		return err
	}
	return report(out, scores)
}

// report prints the scores, and returns an error unless Weir's, the last, is clean.
func report(out io.Writer, scores []score) error {
	table := tabwriter.NewWriter(out, 0, 0, 3, ' ', 0)
	fmt.Fprintln(table, "consumer\tlost\tduplicated\trepeated calls")
	for i, s := range scores {
		fmt.Fprintf(table, "%s\t%d\t%d\t%d\n", contenders[i].title, s.lost, s.duplicated, s.repeated)
	}
	if err := table.Flush(); err != nil {
		return err
	}
	if s := scores[len(scores)-1]; s.lost > 0 || s.duplicated > 0 {
		return errors.New("receipts were lost or duplicated under Weir")
	}
	return nil
}

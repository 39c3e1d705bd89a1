package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/weirstream/weir/internal/admin"
	"github.com/weirstream/weir/internal/meta"
)

func hangingAfter(cmd *cobra.Command) *time.Duration {
	return cmd.Flags().Duration("hanging-after", time.Minute, "age from which an open transaction counts as hanging")
}

func (c *cli) lag() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "lag",
		Short: "Show how far an app is behind",
		Long: `Show each input partition's committed offset and lag, the calls that are pending, and
transactions that stay open on the app's topics. It works while the app is down.`,
		Example: "  weir lag --app-id orders\n  weir lag --app-id orders --max 10000 --json",
		Args:    cobra.NoArgs,
	}
	patience := hangingAfter(cmd)
	most := cmd.Flags().Int64("max", 0, "exit with 3 if lag and pending calls together exceed this `number`")
	cmd.RunE = c.connected(func(ctx context.Context, s *session, _ []string) error {
		lag, err := s.Lag(ctx, c.app, *patience)
		if err != nil {
			return err
		}
		err = show(c, s.out, lag, func(w io.Writer) {
			table(w, "TOPIC PARTITION ROLE COMMITTED END LAG OLDEST", lag.Partitions, func(p admin.PartitionLag) []any {
				return []any{p.Topic, p.Partition, p.Role, orDash(p.Committed), p.End, p.Lag, age(p.Oldest), p.Problem}
			})
			printHoldUps(w, lag)
		})
		if behind := lag.Records + lag.Pending; err == nil && cmd.Flags().Changed("max") && behind > *most {
			return admin.Errorf(errUnhealthy, "the app is %s behind, and --max is %d", count(behind, "record"), *most)
		}
		return err
	})
	return c.ofApp(cmd)
}

func printHoldUps(w io.Writer, lag *admin.Lag) {
	table(w, "TASK PENDING-CALLS OLDEST", lag.Tasks, func(t admin.PendingCalls) []any {
		return []any{fmt.Sprintf("%s[%d]", t.Sub, t.Partition), t.Records, age(t.Oldest)}
	})
	table(w, "OPEN-TRANSACTION TOPIC PARTITION FROM HIDES AGE", lag.Transactions, func(t admin.Transaction) []any {
		row := []any{cmp.Or(t.ID, "unknown"), t.Topic, t.Partition, t.Offset, t.Hidden, age(t.Began)}
		switch {
		case t.Hanging && t.ID == "":
			return append(row, "hanging; abort it with kafka-transactions.sh")
		case t.Hanging:
			return append(row, "hanging; it times out at "+t.Expires.Format(time.RFC3339))
		}
		return row
	})
	fmt.Fprintf(w, "Lag %d, of which sinks %d. Pending calls %d.\n", lag.Records, lag.Sinks, lag.Pending)
}

func (c *cli) status() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show an app's instances, lag and problems",
		Long: `Show an app's instances and their tasks, its lag by topic, and what holds it up. It works
while the app is down, and exits with 3 if the app is stopped or has a problem.`,
		Example: "  weir status --app-id orders",
		Args:    cobra.NoArgs,
	}
	patience := hangingAfter(cmd)
	cmd.RunE = c.connected(func(ctx context.Context, s *session, _ []string) error {
		status, err := s.Status(ctx, c.app, *patience)
		if err != nil {
			return err
		}
		if err := show(c, s.out, status, func(w io.Writer) { printStatus(w, status) }); err != nil || len(status.Problems) == 0 {
			return err
		}
		return admin.Errorf(errUnhealthy, "%s", strings.Join(status.Problems, "\n      "))
	})
	return c.ofApp(cmd)
}

func printStatus(w io.Writer, status *admin.Status) {
	fmt.Fprintf(w, "App %s is %s, at revision %d of its topology.\n\n", status.App, status.State, status.Revision)
	table(w, "INSTANCE URL ACTIVE STANDBY WARMING-UP", status.Instances, func(i admin.Instance) []any {
		return []any{i.Identity, cmp.Or(i.URL, i.Host), taskList(i.Active), taskList(i.Standby), taskList(i.Warmup)}
	})
	var topics []admin.PartitionLag
	for _, p := range status.Partitions {
		if p.Partition == 0 {
			topics = append(topics, p)
			continue
		}
		sum := &topics[len(topics)-1]
		if sum.Lag += p.Lag; sum.Oldest.IsZero() || !p.Oldest.IsZero() && p.Oldest.Before(sum.Oldest) {
			sum.Oldest = p.Oldest
		}
	}
	table(w, "TOPIC ROLE LAG OLDEST", topics, func(t admin.PartitionLag) []any { return []any{t.Topic, t.Role, t.Lag, age(t.Oldest)} })
	printHoldUps(w, status.Lag)
}

func taskList(tasks meta.Tasks) string {
	var subs []string
	for _, sub := range slices.Sorted(maps.Keys(tasks)) {
		subs = append(subs, sub+strings.ReplaceAll(fmt.Sprint(tasks[sub]), " ", ","))
	}
	return cmp.Or(strings.Join(subs, " "), "-")
}

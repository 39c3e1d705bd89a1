package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weirstream/weir/embedded"
)

// score is what became of the orders.
type score struct {
	lost, duplicated int // receipts, as a read_committed reader sees them
	repeated         int // calls
}

func tally(sent, received, called []string) (s score) {
	counts, calls := map[string]int{}, map[string]int{}
	for _, order := range received {
		counts[order]++
	}
	for _, order := range called {
		calls[order]++
	}
	for _, order := range sent {
		s.lost += max(1-counts[order], 0)
		s.duplicated += max(counts[order]-1, 0)
		s.repeated += max(calls[order]-1, 0)
	}
	return s
}

// trial is one contender on a broker of its own.
type trial struct {
	life
	client         *kgo.Client
	sent, received []string
	position       int64 // in the receipts
	calls          strings.Builder
}

// try gives each life new orders, and has all but the last die on one of them.
func try(ctx context.Context, c contender) (s score, _ error) {
	broker, err := embedded.Start(embedded.Options{})
	if err != nil {
		return s, err
	}
	defer broker.Close()
	if err := broker.CreateTopics(ctx, 1, orders.Name(), receipts.Name()); err != nil {
		return s, err
	}
	t := &trial{life: life{Contender: c.name, Broker: broker.Addr()}}
	if t.Dir, err = os.MkdirTemp("", "weir-incidents-"); err != nil {
		return s, err
	}
	defer os.RemoveAll(t.Dir)
	t.client, err = kgo.NewClient(kgo.SeedBrokers(t.Broker), kgo.ConsumeTopics(receipts.Name()),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.KeepControlRecords())
	if err != nil {
		return s, err
	}
	defer t.client.Close()

	for range crashes {
		if err := t.crash(ctx); err != nil {
			return s, err
		}
	}
	if err := t.finish(ctx); err != nil {
		return s, err
	}
	return tally(t.sent, t.received, strings.Fields(t.calls.String())), nil
}

// begin sends a life's orders and returns its process, not yet started.
func (t *trial) begin(ctx context.Context, dies bool) (*exec.Cmd, error) {
	records := make([]*kgo.Record, ordersPerLife)
	for i := range records {
		order := fmt.Sprint("order-", len(t.sent))
		t.sent, records[i] = append(t.sent, order), &kgo.Record{Topic: orders.Name(), Key: []byte(order), Value: []byte(order)}
	}
	if t.Fatal = ""; dies {
		t.Fatal = string(records[ordersPerLife/4].Value)
	}
	self, pathErr := os.Executable()
	spec, specErr := json.Marshal(t.life)
	cmd := exec.CommandContext(ctx, self)
	cmd.Env, cmd.Stdout, cmd.Stderr = append(os.Environ(), lifeEnv+"="+string(spec)), &t.calls, os.Stderr
	return cmd, errors.Join(pathErr, specErr, t.client.ProduceSync(ctx, records...).FirstErr())
}

func (t *trial) crash(ctx context.Context) error {
	cmd, err := t.begin(ctx, true)
	if err != nil {
		return err
	}
	if _, err := cmd.StdinPipe(); err != nil { // it lives while that is open
		return err
	}
	if err := cmd.Run(); cmd.ProcessState.ExitCode() != crashStatus {
		return fmt.Errorf("the consumer did not get as far as its crash: %w", errors.Join(err, ctx.Err()))
	}
	return nil
}

// finish runs the last life until the last order has a receipt, lets it end in
// good order, and reads the remaining receipts.
func (t *trial) finish(ctx context.Context) error {
	cmd, err := t.begin(ctx, false)
	if err != nil {
		return err
	}
	stdin, err := cmd.StdinPipe()
	if err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	last := t.sent[len(t.sent)-1]
	err = t.read(ctx, func() bool { return slices.Contains(t.received, last) })
	if err := errors.Join(err, stdin.Close(), cmd.Wait()); err != nil {
		return err
	}
	ends, err := kadm.NewClient(t.client).ListCommittedOffsets(ctx, receipts.Name())
	if err := errors.Join(err, ends.Error()); err != nil {
		return err
	}
	return t.read(ctx, func() bool { return t.position >= ends[receipts.Name()][0].Offset })
}

func (t *trial) read(ctx context.Context, done func() bool) error {
	for !done() {
		fetches := t.client.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			return fmt.Errorf("read the receipts: %w", err)
		}
		for r := range fetches.RecordsAll() {
			if t.position = r.Offset + 1; !r.Attrs.IsControl() {
				t.received = append(t.received, string(r.Value))
			}
		}
	}
	return nil
}

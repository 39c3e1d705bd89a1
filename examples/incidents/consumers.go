package main

import (
	"context"
	"log/slog"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"github.com/weirstream/weir"
	"github.com/weirstream/weir/processor"
	"github.com/weirstream/weir/serde"
	"github.com/weirstream/weir/topology"
)

const (
	workers = 16
	perPoll = 100
)

var (
	orders   = topology.NewTopic("orders", serde.String(), serde.String())
	receipts = topology.NewTopic("receipts", serde.String(), serde.String())
)

// autoCommit hands records to a pool and polls on. The offsets of what was
// polled are committed whether or not the pool has finished it.
func autoCommit(ctx context.Context, l life) error {
	client, err := l.consumer(kgo.AutoCommitInterval(100 * time.Millisecond))
	if err != nil {
		return err
	}
	defer client.Close()
	var pool errgroup.Group
	pool.SetLimit(workers)
	for ctx.Err() == nil {
		for r := range client.PollRecords(ctx, perPoll).RecordsAll() {
			pool.Go(func() error { return l.handle(client, r) })
		}
	}
	return pool.Wait()
}

// commitAfter finishes each batch before it commits. A crash in between repeats
// the part that was done.
func commitAfter(ctx context.Context, l life) error {
	client, err := l.consumer(kgo.DisableAutoCommit())
	if err != nil {
		return err
	}
	defer client.Close()
	for ctx.Err() == nil {
		var pool errgroup.Group
		pool.SetLimit(workers)
		for r := range client.PollRecords(ctx, perPoll).RecordsAll() {
			pool.Go(func() error { return l.handle(client, r) })
		}
		if err := pool.Wait(); err != nil {
			return err
		}
		if err := client.CommitUncommittedOffsets(context.WithoutCancel(ctx)); err != nil {
			return err
		}
	}
	return nil
}

func (l life) consumer(commit kgo.Opt) (*kgo.Client, error) {
	// As a static member it need not wait for the session of its last life to end.
	return kgo.NewClient(commit, kgo.SeedBrokers(l.Broker), kgo.ProducerLinger(0),
		kgo.ConsumerGroup("shop"), kgo.InstanceID("only"), kgo.ConsumeTopics(orders.Name()))
}

func (l life) handle(client *kgo.Client, order *kgo.Record) error {
	l.checkRisk(string(order.Value))
	return client.ProduceSync(context.Background(), &kgo.Record{Topic: receipts.Name(), Key: order.Key, Value: order.Value}).FirstErr()
}

func withWeir(ctx context.Context, l life) error {
	risk := func(_ processor.Call, _, order string) (string, error) {
		l.checkRisk(order)
		return order, nil
	}
	config := weir.Config{Brokers: []string{l.Broker}, AppID: "shop", StateDir: l.Dir, Logger: slog.New(slog.DiscardHandler)}
	app, err := weir.New(config, func(b *topology.Builder) {
		topology.Async(topology.From(b, orders), "risk", risk, serde.String(), topology.Calls{Concurrency: workers}).To(receipts)
	})
	if err != nil {
		return err
	}
	return app.Run(ctx)
}

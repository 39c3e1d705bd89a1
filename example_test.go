package weir_test

import (
	"context"
	"fmt"
	"log"
	"log/slog"
	"os"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weirstream/weir"
	"github.com/weirstream/weir/embedded"
	"github.com/weirstream/weir/query"
	"github.com/weirstream/weir/serde"
	"github.com/weirstream/weir/state"
	"github.com/weirstream/weir/topology"
)

var (
	visits = topology.NewTopic("visits", serde.String(), serde.String())
	counts = state.NewKeyValue("counts", serde.String(), serde.Int64())
)

func countVisits(b *topology.Builder) { topology.Count(topology.From(b, visits), counts) }

// This is a whole program, with flags, signals and an HTTP endpoint.
func ExampleMain() {
	weir.Main(func(b *topology.Builder) {
		topology.Count(topology.From(b, visits), counts)
	})
}

// Flags and the environment override what the code sets.
func ExampleDefaults() {
	weir.Main(countVisits, weir.Defaults(func(c *weir.Config) {
		c.AppID, c.Standbys = "visits", 1
		c.Kafka = []kgo.Opt{kgo.ProducerBatchCompression(kgo.ZstdCompression())}
	}))
}

// A host program runs the app under a context of its own, and reads its stores.
func ExampleNew() {
	must := func(err error) {
		if err != nil {
			log.Panic(err)
		}
	}
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	broker, err := embedded.Start(embedded.Options{})
	must(err)
	defer broker.Close()
	must(broker.CreateTopics(ctx, 1, "visits"))
	dir, err := os.MkdirTemp("", "visits")
	must(err)
	defer os.RemoveAll(dir)

	app, err := weir.New(weir.Config{AppID: "visits", Brokers: []string{broker.Addr()}, StateDir: dir, Logger: slog.New(slog.DiscardHandler)}, countVisits)
	must(err)
	stopped := make(chan error)
	go func() { stopped <- app.Run(ctx) }()

	producer, err := kgo.NewClient(kgo.SeedBrokers(broker.Addr()), kgo.DefaultProduceTopic("visits"))
	must(err)
	defer producer.Close()
	last := kgo.KeyStringRecord("/home", "bob")
	must(producer.ProduceSync(ctx, kgo.KeyStringRecord("/home", "ann"), last).FirstErr())

	row, err := query.Get(ctx, app.Queries(), counts, "/home", query.AtLeast(last.Topic, last.Partition, last.Offset), query.Timeout(time.Minute))
	must(err)
	stop()
	fmt.Println(row.Value, <-stopped)
	// Output: 2 <nil>
}

func ExampleNew_mistakes() {
	_, err := weir.New(weir.Config{AppID: "visits", Kafka: []kgo.Opt{kgo.FetchIsolationLevel(kgo.ReadUncommitted())}}, countVisits)
	fmt.Println(err)
	// Output:
	// no brokers are given: set --brokers or Config.Brokers
	// kgo.FetchIsolationLevel is refused: input is always read with read_committed
}

package embedded_test

import (
	"context"
	"fmt"
	"log"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weirstream/weir"
	"github.com/weirstream/weir/embedded"
	"github.com/weirstream/weir/serde"
	"github.com/weirstream/weir/state"
	"github.com/weirstream/weir/topology"
)

var (
	visits = topology.NewTopic("visits", serde.String(), serde.String())
	totals = topology.NewTopic("totals", serde.String(), serde.Int64())
)

// Without --brokers, this program feeds itself, prints its results and ends.
func ExampleDemo() {
	weir.Main(func(b *topology.Builder) {
		pages := topology.From(b, visits).Repartition("by-page")
		topology.Count(pages, state.NewKeyValue("counts", serde.String(), serde.Int64())).To(totals)
	}, embedded.Demo(func(ctx context.Context, s *embedded.Session) error {
		for _, visitor := range []string{"ann", "bob"} {
			if err := embedded.Send(ctx, s, visits, "/home", visitor); err != nil {
				return err
			}
		}
		if err := s.Settle(ctx); err != nil {
			return err
		}
		for r, err := range embedded.Read(ctx, s, totals) {
			if err != nil {
				return err
			}
			fmt.Println(r.Key, r.Value)
		}
		return nil
	}))
}

// Any Kafka client can use the broker.
func ExampleStart() {
	ctx := context.Background()
	broker, err := embedded.Start(embedded.Options{})
	if err != nil {
		log.Panic(err)
	}
	defer broker.Close()
	if err := broker.CreateTopics(ctx, 1, "visits"); err != nil {
		log.Panic(err)
	}
	client, err := kgo.NewClient(kgo.SeedBrokers(broker.Addr()), kgo.DefaultProduceTopic("visits"))
	if err != nil {
		log.Panic(err)
	}
	defer client.Close()
	r, err := client.ProduceSync(ctx, kgo.StringRecord("ann")).First()
	fmt.Println(r.Topic, r.Offset, err)
	// Output: visits 0 <nil>
}

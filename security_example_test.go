package weir_test

import (
	"crypto/tls"
	"fmt"
	"os"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/weirstream/weir"
	"github.com/weirstream/weir/serde"
	"github.com/weirstream/weir/topology"
)

func ExampleConfig_secured() {
	cfg := weir.Config{Brokers: []string{"kafka.test:9093"}, AppID: "orders"}
	cfg.Kafka = []kgo.Opt{
		kgo.DialTLSConfig(&tls.Config{MinVersion: tls.VersionTLS13}),
		kgo.SASL(scram.Auth{User: "orders", Pass: os.Getenv("KAFKA_PASSWORD")}.AsSha512Mechanism()),
	}
	_, err := weir.New(cfg, func(b *topology.Builder) { // it connects to nothing until Run
		topology.From(b, topology.NewTopic("orders", serde.Bytes(), serde.Bytes())).
			To(topology.NewTopic("copies", serde.Bytes(), serde.Bytes()))
	})
	fmt.Println(err)
	// Output: <nil>
}

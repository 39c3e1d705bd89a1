// Package kafka speaks the parts of Kafka's protocol that the runtime needs:
// metadata, offsets, coordinators, fetching and the record batch format.
//
// franz-go supplies connections, TLS, SASL, version negotiation and codecs.
// Its consumer and producer are not used: they cost a heap record and locks
// for each record, bound no memory by partition, and hide the retries of
// transactional requests.
package kafka

import (
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// maxPlainBatch is the most that a batch may decompress to, unless
// kgo.MaxDecompressBatchBytes says otherwise.
const maxPlainBatch = 64 << 20

// Cluster is a Kafka cluster. It is safe for concurrent use.
type Cluster struct {
	log *slog.Logger

	// A client writes to a broker one request at a time, and waits there for
	// dials and quotas. So each kind of traffic has a client of its own.
	admin, group, reads, writes lane

	// Options that each produce request needs. The client finds them by reflection.
	builder        Builder
	produceTimeout time.Duration
	writeLimit     int

	informant atomic.Int32 // the broker that Shapes asks, or -1

	mu           sync.Mutex
	topics       map[string]*layout
	assumed      map[string]bool
	coordinators map[Coordinator]int32
	warned       map[string]time.Time
}

// New returns a cluster without connecting to it. It makes four clients from
// opts, so a kgo.HookNewClient among them is called four times.
func New(log *slog.Logger, opts ...kgo.Opt) (*Cluster, error) {
	c := &Cluster{
		log:          log,
		topics:       map[string]*layout{},
		assumed:      map[string]bool{},
		coordinators: map[Coordinator]int32{},
		warned:       map[string]time.Time{},
	}
	c.informant.Store(-1)
	opts = slices.Concat([]kgo.Opt{
		kgo.DisableClientMetrics(),
		kgo.FetchMaxWait(idleWait),
		kgo.MaxDecompressBatchBytes(maxPlainBatch),
		kgo.WithDecompressor(kgo.DefaultDecompressor(plainPool{})),
	}, opts, []kgo.Opt{kgo.RequiredAcks(kgo.AllISRAcks())})
	once := slices.Concat(opts, []kgo.Opt{
		kgo.RequestRetries(0),
		kgo.RetryBackoffFn(func(int) time.Duration { return firstBackoff }),
	})
	for _, l := range c.lanes() {
		client, err := kgo.NewClient(opts...)
		if err == nil {
			l.client = client
			err = refuseConsumer(client)
		}
		if err != nil {
			c.Close()
			return nil, fmt.Errorf("invalid Kafka client options: %w", err)
		}
		opts = once // only the first, which Client returns, retries by itself
	}
	c.builder = Builder{
		compressor: option[kgo.Compressor](c, kgo.WithCompressor),
		batchBytes: option[func(string) int32](c, kgo.ProducerBatchMaxBytesFn),
	}
	c.produceTimeout = option[time.Duration](c, kgo.ProduceRequestTimeout)
	c.writeLimit = int(option[int32](c, kgo.BrokerMaxWriteBytes))
	return c, nil
}

func refuseConsumer(client *kgo.Client) error {
	if group, _ := client.OptValue(kgo.ConsumerGroup).(string); group != "" || len(client.GetConsumeTopics()) > 0 {
		return errors.New("the topology decides what is consumed: remove ConsumerGroup, ConsumeTopics and ConsumePartitions")
	}
	return nil
}

func (c *Cluster) lanes() []*lane { return []*lane{&c.admin, &c.group, &c.reads, &c.writes} }

// Client returns a client for administrative requests.
func (c *Cluster) Client() *kgo.Client { return c.admin.client }

// WriteLimit is the size of the largest request that may be sent.
func (c *Cluster) WriteLimit() int { return c.writeLimit }

// Close fails the requests in flight and closes every connection. It waits for no broker.
func (c *Cluster) Close() {
	for _, l := range c.lanes() {
		if l.client != nil {
			l.client.Close()
		}
	}
}

// option returns the value of a kgo option, whose type kgo documents.
func option[T any](c *Cluster, opt any) T {
	value, _ := c.reads.client.OptValue(opt).(T)
	return value
}

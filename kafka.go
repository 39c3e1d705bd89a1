package weir

import (
	"errors"
	"fmt"
	"reflect"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"
)

// refusedOptions would break a guarantee, or look as if they worked and do nothing.
var refusedOptions = []struct{ name, why string }{
	{"RequiredAcks", "every record is acknowledged by all replicas in sync"},
	{"DisableIdempotentWrite", "transactions need idempotent writes"},
	{"TransactionalID", "transactional IDs derive from Config.AppID and Config.InstanceID"},
	{"TransactionTimeout", "set Config.TransactionTimeout"},
	{"FetchIsolationLevel", "input is always read with read_committed"},
	{"ConsumerGroup", "the group is Config.AppID"},
	{"ShareGroup", "the group is Config.AppID"},
	{"ConsumeTopics", "the topology decides what is read"},
	{"ConsumePartitions", "the topology decides what is read"},
	{"ConsumeResetOffset", "give topology.From a start position"},
	{"ConsumeStartOffset", "give topology.From a start position"},
	{"InstanceID", "set Config.InstanceID"},
	{"SessionTimeout", "set Config.SessionTimeout"},
	{"AllowAutoTopicCreation", "a topic made by accident would have the wrong partitions and settings"},
	{"RecordPartitioner", "use PartitionBy on the sink's topic"},
	{"WithContext", "its end would cut off the last commit: pass the context to App.Run"},
}

// checkKafka finds the refused options by their effect on a client, which does not connect.
func checkKafka(brokers []string, opts []kgo.Opt) error {
	base := []kgo.Opt{
		kgo.DisableClientMetrics(), kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.SeedBrokers("unset.invalid"),
	}
	plain, err := kgo.NewClient(base...)
	if err != nil {
		return err
	}
	defer plain.Close()
	opts = slices.Concat(base, opts)
	if len(brokers) > 0 {
		opts = append(opts, kgo.SeedBrokers(brokers...))
	}
	given, err := kgo.NewClient(opts...)
	if err != nil {
		return fmt.Errorf("the brokers or Kafka options are not valid: %w", err)
	}
	defer given.Close()
	differs := func(name string) bool {
		a, b := plain.OptValue(name), given.OptValue(name)
		if name == "RecordPartitioner" { // it holds a function, which equals nothing
			return a != b
		}
		return !reflect.DeepEqual(a, b)
	}
	var errs []error
	if !differs("SeedBrokers") {
		errs = append(errs, errors.New("no brokers are given: set --brokers or Config.Brokers"))
	}
	for _, o := range refusedOptions {
		if differs(o.name) {
			errs = append(errs, fmt.Errorf("kgo.%s is refused: %s", o.name, o.why))
		}
	}
	return errors.Join(errs...)
}

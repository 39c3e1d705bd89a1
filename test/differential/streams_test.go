package differential

import (
	"time"

	"github.com/weirstream/weir/serde"
	"github.com/weirstream/weir/state"
	"github.com/weirstream/weir/topology"
)

// onLeft is an operator without settings that reads the left topic as a stream.
func onLeft(name string, build func(stream)) operator {
	return operator{name: name, topics: one, build: func(b *topology.Builder, _ settings) { build(topology.From(b, left)) }}
}

var statelessOperators = []operator{
	onLeft("filter", func(s stream) { s.Peek(func(_, _ *string) error { return nil }).Filter(notB).To(out) }),
	onLeft("map-values", func(s stream) { topology.MapValues(s, letterOf).To(out) }),
	onLeft("map", func(s stream) {
		topology.Map(s, text, func(k, v *string) (*string, *string, error) { return v, k, nil }).To(out)
	}),
	onLeft("flat-map-values", func(s stream) {
		topology.FlatMapValues(s, func(k, v *string, emit func(*string)) error {
			if letter(v) != nil {
				emit(v)
				emit(k)
			}
			return nil
		}).To(out)
	}),
	onLeft("flat-map", func(s stream) {
		topology.FlatMap(s, text, func(k, v *string, emit func(_, _ *string)) error {
			if k != nil {
				emit(k, v)
				emit(v, k)
			}
			return nil
		}).To(out)
	}),
	onLeft("select-key-repartition", func(s stream) {
		// Kafka Streams drops null keys here: see differences_test.go.
		topology.SelectKey(s, text, letterOf).Repartition("letters").Filter(func(k, _ *string) (bool, error) { return k != nil, nil }).To(out)
	}),
	{name: "branch-merge", topics: both, build: func(b *topology.Builder, _ settings) {
		kept, rest := topology.From(b, left).Branch(notB)
		kept.Merge(topology.MapValues(rest, letterOf), topology.From(b, right)).To(out)
	}},
	{name: "time-from", topics: one, build: func(b *topology.Builder, _ settings) {
		topology.From(b, left.TimeFrom(func(k, v *string) (time.Time, error) {
			return time.UnixMilli(int64(len(*pair(k, v)))), nil
		})).To(out)
	}},
}

var (
	counts       = state.NewKeyValue("counts", text, serde.Int64())
	sums         = state.NewKeyValue("sums", text, serde.String())
	nullableSums = state.NewKeyValue("sums", text, text)
)

var aggregateOperators = []operator{
	onLeft("count", func(s stream) { write(topology.Count(s, counts)) }),
	onLeft("reduce", func(s stream) { write(topology.Reduce(s, nullableSums, combine)) }),
	onLeft("aggregate", func(s stream) { write(topology.Aggregate(s, nullableSums, addOrClear)) }),
	onLeft("group-by", func(s stream) { write(topology.Aggregate(topology.KeyBy(s, "letters", text, letterOf), sums, add)) }),
}

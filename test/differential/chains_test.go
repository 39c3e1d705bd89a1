package differential

import (
	"cmp"

	"github.com/weirstream/weir/processor"
	"github.com/weirstream/weir/serde"
	"github.com/weirstream/weir/state"
	"github.com/weirstream/weir/topology"
)

// chainedOperators put steps together where one could upset another's clock, order or old values.
var chainedOperators = []operator{
	{name: "chain-join-repartition-window", topics: both, settings: limits{"within": {1, 10}, "grace": {0, 8}, "size": {1, 12}, "retention": {5000, 5000}},
		avoid: avoidInStreamJoins, build: func(b *topology.Builder, s settings) {
			joined := topology.Join(topology.From(b, left), topology.From(b, right), "join", within(s),
				func(_, l, r *string) (*string, error) { return new(*l + *r), nil })
			aggregateWindows(topology.KeyBy(joined.Values(text), "letters", text, letterOf), "tumbling", "aggregate", s)
		}},
	{name: "chain-self-join", topics: one, settings: limits{"within": {1, 10}, "grace": {0, 8}},
		avoid: avoidInStreamJoins, build: func(b *topology.Builder, s settings) {
			in := topology.From(b, left)
			topology.Join(in, in, "join", within(s), inner).To(out)
		}},
	{name: "chain-shared-store", topics: both, build: func(b *topology.Builder, _ settings) {
		swap := func(c *processor.Context, k, v *string, emit func(*string)) error {
			before, err := put(c, cmp.Or(k, new("none")), v)
			emit(before)
			return err
		}
		topology.Process(topology.From(b, left), "left", swap, topology.Uses(keyValues)).To(out)
		topology.Process(topology.From(b, right), "right", swap, topology.Uses(keyValues)).To(out)
	}},
}

func regroupWindows(b *topology.Builder, s settings) {
	store := state.NewWindow("windows", text, serde.String(), s.span("retention"))
	sumByKey(topology.AggregateWindows(topology.From(b, left), topology.Tumbling(s.span("size"), s.span("grace")), store, add))
}

func regroupSessions(b *topology.Builder, s settings) {
	store := state.NewSession("windows", text, serde.String(), s.span("retention"))
	sumByKey(topology.AggregateSessions(topology.From(b, left), topology.Sessions(s.span("gap"), s.span("grace")), store, add, mergeSums))
}

// sumByKey sums each key's windows, which takes their old values.
func sumByKey(t topology.Table[windowed, string]) {
	byKey := topology.Regroup(t, "groups", text, text, func(w windowed, sum string) (_, _ *string, _ error) { return w.Key, new("(" + sum + ")"), nil })
	write(topology.AggregateGroups(byKey, sums, add, subtract))
}

package differential

import (
	"fmt"
	"maps"

	"github.com/weirstream/weir/serde"
	"github.com/weirstream/weir/state"
	"github.com/weirstream/weir/topology"
)

type windowed = topology.Windowed[*string]

func showWindow(w windowed) string {
	return fmt.Sprintf("%s[%d,%d]", *w.Key, w.Start.UnixMilli(), w.End.UnixMilli())
}

func writeWindows[V any](t topology.Table[windowed, V]) {
	topology.Map(topology.Changes(t), text, func(w windowed, v *V) (_, _ *string, _ error) {
		return new(showWindow(w)), asText(v), nil
	}).To(out)
}

func aggregateWindows(s stream, kind, how string, set settings, opts ...topology.WindowOption) {
	var w topology.Windows
	switch size, grace := set.span("size"), set.span("grace"); kind {
	case "tumbling":
		w = topology.Tumbling(size, grace)
	case "hopping":
		w = topology.Hopping(size, min(set.span("advance"), size), grace)
	case "sliding":
		w = topology.Sliding(size, grace)
	}
	switch retention := set.span("retention"); how {
	case "count":
		writeWindows(topology.CountWindows(s, w, state.NewWindow("windows", text, serde.Int64(), retention), opts...))
	case "reduce":
		writeWindows(topology.ReduceWindows(s, w, state.NewWindow("windows", text, text, retention), combine, opts...))
	case "aggregate":
		writeWindows(topology.AggregateWindows(s, w, state.NewWindow("windows", text, serde.String(), retention), add, opts...))
	}
}

func aggregateSessions(s stream, _, how string, set settings, opts ...topology.WindowOption) {
	w := topology.Sessions(set.span("gap"), set.span("grace"))
	switch retention := set.span("retention"); how {
	case "count":
		writeWindows(topology.CountSessions(s, w, state.NewSession("windows", text, serde.Int64(), retention), opts...))
	case "reduce":
		writeWindows(topology.ReduceSessions(s, w, state.NewSession("windows", text, text, retention), combine, opts...))
	case "aggregate":
		writeWindows(topology.AggregateSessions(s, w, state.NewSession("windows", text, serde.String(), retention), add, mergeSums, opts...))
	}
}

// windowOperators has every kind of window with every aggregate and way to emit.
// OnClose stands for both of Kafka Streams' ways to get final results.
func windowOperators() (list []operator) {
	for _, kind := range []struct {
		name     string
		settings limits
		build    func(stream, string, string, settings, ...topology.WindowOption)
	}{
		{"tumbling", limits{"size": {1, 12}}, aggregateWindows},
		{"hopping", limits{"size": {2, 12}, "advance": {1, 6}}, aggregateWindows},
		{"sliding", limits{"size": {1, 12}}, aggregateWindows},
		{"session", limits{"gap": {1, 8}}, aggregateSessions},
	} {
		ranges := limits{"grace": {0, 8}, "retention": {5000, 5000}}
		maps.Copy(ranges, kind.settings)
		add := func(how, emit string, opts ...topology.WindowOption) {
			ranges := maps.Clone(ranges)
			if kind.name == "session" && emit == "-on-close" {
				ranges["rocksdb"] = on // the store in memory has another order for sessions that end together
			}
			list = append(list, operator{name: kind.name + "-" + how + emit, topics: one, settings: ranges, build: func(b *topology.Builder, s settings) {
				kind.build(topology.From(b, left), kind.name, how, s, opts...)
			}})
		}
		for _, how := range []string{"count", "reduce", "aggregate"} {
			add(how, "")
			add(how, "-on-close", topology.OnClose())
		}
		if kind.name == "tumbling" || kind.name == "hopping" { // for the others, see differences_test.go
			add("aggregate", "-suppressed", topology.OnClose())
		}
	}
	return list
}

func within(s settings) topology.Within {
	either := s.span("within")
	return topology.Within{Before: either + s.span("before"), After: either + s.span("after"), Grace: s.span("grace")}
}

func streamJoinOperators() (list []operator) {
	for _, kind := range []string{"inner", "left", "outer"} {
		build := func(b *topology.Builder, s settings) {
			switch l, r, w := topology.From(b, left), topology.From(b, right), within(s); kind {
			case "inner":
				topology.Join(l, r, "join", w, inner).To(out)
			case "left":
				topology.LeftJoin(l, r, "join", w, leftOuter).To(out)
			case "outer":
				topology.OuterJoin(l, r, "join", w, fullOuter).To(out)
			}
		}
		list = append(list,
			operator{name: "streams-" + kind, topics: both, settings: limits{"within": {1, 10}, "grace": {0, 8}, "prompt": on}, avoid: avoidInStreamJoins, build: build},
			operator{name: "streams-" + kind + "-asymmetric", topics: both, settings: limits{"before": {1, 10}, "after": {1, 10}, "grace": {0, 8}, "prompt": on}, avoid: avoidInStreamJoins, build: build})
	}
	return list
}

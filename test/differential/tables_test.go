package differential

import (
	"maps"

	"github.com/weirstream/weir/serde"
	"github.com/weirstream/weir/state"
	"github.com/weirstream/weir/topology"
)

type table = topology.Table[*string, *string]

// tables builds a topology whose tables are versioned if the settings have a history.
type tables struct {
	*topology.Builder
	settings
}

func rowsOf[V any](t tables, name string, values serde.Serde[V]) state.Rows[*string, V] {
	if _, ok := t.settings["history"]; ok {
		return state.NewVersioned(name, text, values, t.span("history"))
	}
	return state.NewKeyValue(name, text, values)
}

func (t tables) table(name string) table {
	return topology.TableFrom(t.Builder, topic(name), rowsOf(t, name, text))
}

func (t tables) left() stream   { return topology.From(t.Builder, left) }
func (t tables) limited() table { return t.table("left").RateLimit("limit", t.span("interval")) }

func (t tables) global() topology.GlobalTable[*string, *string] {
	return topology.GlobalFrom(t.Builder, right, state.NewKeyValue("right", text, text))
}

func groups(t table) topology.Groups[*string, *string] {
	return topology.Regroup(t, "groups", text, text, func(k, v *string) (_, _ *string, _ error) { return letter(v), pair(k, v), nil })
}

func sumGroups(t table) { write(topology.AggregateGroups(groups(t), sums, add, subtract)) }

func onTables(name string, topics []string, ranges limits, build func(tables)) operator {
	return operator{name: name, topics: topics, settings: ranges, avoid: avoidInTables, build: func(b *topology.Builder, s settings) { build(tables{b, s}) }}
}

var plainTableOperators = []operator{
	onTables("table", one, nil, func(t tables) { write(t.table("left")) }),
	onTables("to-table", one, nil, func(t tables) { write(topology.MapValues(t.left(), letterOf).ToTable(rowsOf(t, "rows", text))) }),
	onTables("table-filter", one, nil, func(t tables) { write(t.table("left").Filter(notB)) }),
	onTables("table-map-values", one, nil, func(t tables) { write(topology.MapTableValues(t.table("left"), letterOf)) }),
	onTables("table-materialize", one, nil, func(t tables) {
		write(topology.MapTableValues(t.table("left"), letterOf).Materialize(rowsOf(t, "rows", text)).Filter(notB))
	}),
	onTables("cogroup", both, nil, func(t tables) {
		write(topology.Cogroup(sums, topology.Adding(t.left(), add), topology.Adding(topology.From(t.Builder, right), subtract)))
	}),
	onTables("rate-limit", one, limits{"interval": {1, 12}}, func(t tables) { write(t.limited()) }),

	onTables("regroup-count", one, nil, func(t tables) { write(topology.CountGroups(groups(t.table("left")), counts)) }),
	onTables("regroup-reduce", one, nil, func(t tables) {
		write(topology.ReduceGroups(groups(t.table("left")), nullableSums,
			func(sum, v *string) (*string, error) { return new(*sum + "+" + show(v)), nil },
			func(sum, v *string) (*string, error) { return new(*sum + "-" + show(v)), nil }))
	}),
	onTables("regroup-aggregate", one, nil, func(t tables) { sumGroups(t.table("left")) }),
	onTables("regroup-joined", both, nil, func(t tables) {
		sumGroups(topology.OuterJoinTables(t.table("left").Filter(notB), t.table("right"), func(_ *string, l, r **string) (*string, error) {
			return new(show(orNull(l)) + show(orNull(r))), nil
		}))
	}),

	onTables("join-table", both, nil, func(t tables) { topology.JoinTable(t.left(), t.table("right"), inner).To(out) }),
	onTables("left-join-table", both, nil, func(t tables) { topology.LeftJoinTable(t.left(), t.table("right"), leftOuter).To(out) }),
	onTables("left-join-derived-table", both, nil, func(t tables) {
		derived := topology.MapTableValues(t.table("right").Filter(notB), letterOf)
		topology.LeftJoinTable(topology.KeyBy(t.left(), "letters", text, letterOf), derived, leftOuter).To(out)
	}),
	onTables("join-global", both, nil, func(t tables) { topology.JoinGlobal(t.left(), t.global(), refer, inner).To(out) }),
	onTables("left-join-global", both, nil, func(t tables) { topology.LeftJoinGlobal(t.left(), t.global(), refer, leftOuter).To(out) }),

	onTables("join-tables", both, nil, func(t tables) { write(topology.JoinTables(t.table("left"), t.table("right"), inner)) }),
	onTables("left-join-tables", both, nil, func(t tables) { write(topology.LeftJoinTables(t.table("left"), t.table("right"), leftOuter)) }),
	onTables("outer-join-tables", both, nil, func(t tables) { write(topology.OuterJoinTables(t.table("left"), t.table("right"), fullOuter)) }),
	onTables("join-foreign-key", both, nil, func(t tables) {
		write(topology.JoinForeignKey(t.table("left"), t.table("right"), state.NewKeyValue("joined", text, text), refer, inner))
	}),
	onTables("left-join-foreign-key", both, nil, func(t tables) {
		write(topology.LeftJoinForeignKey(t.table("left"), t.table("right"), state.NewKeyValue("joined", text, text), refer, leftOuter))
	}),
}

var graceLimits = limits{"grace": {0, 9}, "history": {11, 25}}

var versionedOperators = append(versioned(
	"table", "table-filter", "regroup-aggregate", "join-table", "left-join-table",
	"join-tables", "left-join-tables", "outer-join-tables", "join-foreign-key", "left-join-foreign-key"),
	onTables("versioned-table-count", one, limits{"history": {0, 20}}, func(t tables) {
		write(topology.Count(t.left(), rowsOf(t, "counts", serde.Int64())))
	}),
	onTables("versioned-join-table-grace", both, graceLimits, func(t tables) {
		topology.JoinTable(t.left(), t.table("right"), inner, topology.JoinGrace("waiting", t.span("grace"))).To(out)
	}),
	onTables("versioned-left-join-table-grace", both, graceLimits, func(t tables) {
		topology.LeftJoinTable(t.left(), t.table("right"), leftOuter, topology.JoinGrace("waiting", t.span("grace"))).To(out)
	}),
)

func versioned(names ...string) (list []operator) {
	for _, name := range names {
		o := named(plainTableOperators, name)
		ranges := limits{"history": {0, 20}}
		maps.Copy(ranges, o.settings)
		o.name, o.settings = "versioned-"+name, ranges
		list = append(list, o)
	}
	return list
}

package topology

import (
	"slices"

	"github.com/weirstream/weir/internal/graph"
	"github.com/weirstream/weir/internal/stores"
	"github.com/weirstream/weir/internal/task"
)

// JoinTables is the table of the keys that both tables have. A change of either
// changes the result, at the later of the two rows' timestamps.
//
// Nothing is stored: join is called again for old values and for rows that
// later steps read, so its result must depend on its arguments alone.
func JoinTables[K, L, R, O any](left Table[K, L], right Table[K, R], join func(key K, left L, right R) (O, error)) Table[K, O] {
	return joinTables("join-tables", left, right, false, false, func(k K, l stores.Row[L], r stores.Row[R]) (O, error) {
		return join(k, l.Value, r.Value)
	})
}

// LeftJoinTables is [JoinTables] for all keys of the left table.
func LeftJoinTables[K, L, R, O any](left Table[K, L], right Table[K, R], join func(key K, left L, right *R) (O, error)) Table[K, O] {
	return joinTables("left-join-tables", left, right, true, false, func(k K, l stores.Row[L], r stores.Row[R]) (O, error) {
		return join(k, l.Value, rowOrNil(r))
	})
}

// OuterJoinTables is [JoinTables] for all keys of either table.
func OuterJoinTables[K, L, R, O any](left Table[K, L], right Table[K, R], join func(key K, left *L, right *R) (O, error)) Table[K, O] {
	return joinTables("outer-join-tables", left, right, true, true, func(k K, l stores.Row[L], r stores.Row[R]) (O, error) {
		return join(k, rowOrNil(l), rowOrNil(r))
	})
}

func rowOrNil[V any](row stores.Row[V]) *V {
	if !row.Found {
		return nil
	}
	return new(row.Value)
}

// rowJoin makes a row of a join's result from one of each side, present or not.
type rowJoin[K, A, B, O any] func(K, stores.Row[A], stores.Row[B]) (stores.Row[O], error)

func joinTables[K, L, R, O any](kind string, left Table[K, L], right Table[K, R], leftAlone, rightAlone bool, f func(K, stores.Row[L], stores.Row[R]) (O, error)) Table[K, O] {
	n := left.builder().Add(kind, "")
	needSameKeys(n, left.key, right.key)
	ls, rs := left.readBy(n), right.readBy(n)
	join := func(k K, l stores.Row[L], r stores.Row[R]) (o stores.Row[O], err error) {
		if o.Found = l.Found && (r.Found || leftAlone) || r.Found && rightAlone; o.Found {
			o.Value, err = f(k, l, r)
			o.Timestamp = max(l.Timestamp, r.Timestamp)
		}
		return o, err
	}
	out, withOld, p := graph.NewPort[K, change[O]](n), false, partner{ls, ls.Name, rs.Name}
	joinTableSide(left, right, out, leftAlone, &withOld, p, join)
	joinTableSide(right, left, out, rightAlone, &withOld, p.reversed(),
		func(k K, r stores.Row[R], l stores.Row[L]) (stores.Row[O], error) { return join(k, l, r) })
	return Table[K, O]{port: out, key: left.key, view: &view[K, O]{
		stores:  slices.Concat(left.view.stores, right.view.stores),
		wantOld: func() { withOld = true },
		open: func(t *task.Task) func(K) (stores.Row[O], error) {
			getLeft, getRight := left.view.open(t), right.view.open(t)
			return func(k K) (o stores.Row[O], _ error) {
				l, err := getLeft(k)
				if err != nil {
					return o, err
				}
				r, err := getRight(k)
				if err != nil {
					return o, err
				}
				return join(k, l, r)
			}
		},
	}}
}

// joinTableSide joins the changes of one table with the rows of the other. If
// alone, its rows are in the result even without a partner.
func joinTableSide[K, A, B, O any](this Table[K, A], other Table[K, B], out *graph.Port[K, change[O]], alone bool, withOld *bool, p partner, join rowJoin[K, A, B, O]) {
	this.view.wantOld()
	this.port.Connect(out.Node, func(t *task.Task) graph.Func[K, change[A]] {
		get, next, place := other.view.open(t), out.Open(t), watchPlacement(t, this.key, p)
		return func(k K, c change[A]) error {
			if c.superseded {
				return t.Drop(task.Outdated)
			}
			place(k)
			row, err := get(k)
			switch {
			case err != nil:
				return err
			case row.Found:
				t.SetTimestamp(max(t.Timestamp(), row.Timestamp))
			case !alone || !c.hasNow && !c.hasOld:
				return t.Drop(task.Unmatched)
			}
			var old stores.Row[O]
			now, err := join(k, stores.Row[A]{Value: c.now, Found: c.hasNow}, row)
			if err == nil && *withOld {
				old, err = join(k, stores.Row[A]{Value: c.old, Found: c.hasOld}, row)
			}
			if err != nil {
				return err
			}
			return next(k, change[O]{now: now.Value, hasNow: now.Found, old: old.Value, hasOld: old.Found})
		}
	})
}

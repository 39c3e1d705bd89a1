package topology

import (
	"github.com/weirstream/weir/internal/graph"
	"github.com/weirstream/weir/internal/stores"
	"github.com/weirstream/weir/internal/task"
	"github.com/weirstream/weir/state"
)

// Count counts the records of each key in a store. Like every aggregate, it
// drops records with a null key or value.
func Count[K, V any](s Stream[K, V], store state.KeyValue[K, int64]) Table[K, int64] {
	return aggregate("count", s, store, func(_ K, _ V, n int64, _ bool) (int64, error) { return n + 1, nil })
}

// Reduce combines the values of each key. The first is taken as it is.
func Reduce[K, V any](s Stream[K, V], store state.KeyValue[K, V], combine func(sum, value V) (V, error)) Table[K, V] {
	return aggregate("reduce", s, store, func(_ K, v, sum V, found bool) (V, error) {
		if !found {
			return v, nil
		}
		return combine(sum, v)
	})
}

// Aggregate folds the values of each key into a sum, which begins as the zero
// A. A sum that encodes as null deletes the row.
func Aggregate[K, V, A any](s Stream[K, V], store state.KeyValue[K, A], add func(key K, value V, sum A) (A, error)) Table[K, A] {
	return aggregate("aggregate", s, store, func(k K, v V, sum A, _ bool) (A, error) { return add(k, v, sum) })
}

func aggregate[K, V, A any](kind string, s Stream[K, V], store state.KeyValue[K, A], add func(K, V, A, bool) (A, error)) Table[K, A] {
	kv := stores.KeyValue[K, A](store)
	n := s.builder().Add(kind, "")
	n.Uses(kv.Spec())
	s.needKeys(n)
	withOld := false
	out := pipe(s.port, n, func(t *task.Task, next graph.Func[K, change[A]]) graph.Func[K, V] {
		data := t.Store(kv.Spec())
		return func(k K, v V) error {
			switch {
			case s.key.IsNull(k):
				return t.Drop(task.NullKey)
			case s.value.IsNull(v):
				return t.Drop(task.NullValue)
			}
			var c change[A]
			row, err := kv.Get(data, k)
			if err == nil && withOld {
				c.old, c.hasOld = row.Value, row.Found
				row, err = kv.Get(data, k) // a copy that add may change
			}
			if err != nil {
				return err
			}
			if c.now, err = add(k, v, row.Value, row.Found); err != nil {
				return err
			}
			c.hasNow = !kv.Codecs().Value.IsNull(c.now)
			if row.Found {
				t.SetTimestamp(max(t.Timestamp(), row.Timestamp))
			}
			if err := kv.Put(data, k, c.now, t.Timestamp()); err != nil {
				return err
			}
			return next(k, c)
		}
	})
	return storedTable(out, kv, func() { withOld = true })
}

// storedTable is the table of a step that keeps its rows in kv.
func storedTable[K, V any](out *graph.Port[K, change[V]], kv stores.KeyValue[K, V], wantOld func()) Table[K, V] {
	return Table[K, V]{port: out, key: kv.Codecs().Key, value: kv.Codecs().Value, view: &view[K, V]{
		stores:  []*task.StoreSpec{kv.Spec()},
		wantOld: wantOld,
		open: func(t *task.Task) func(K) (stores.Row[V], error) {
			data := t.Store(kv.Spec())
			return func(k K) (stores.Row[V], error) { return kv.Get(data, k) }
		},
	}}
}

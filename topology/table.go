package topology

import (
	"github.com/weirstream/weir/internal/graph"
	"github.com/weirstream/weir/internal/stores"
	"github.com/weirstream/weir/internal/task"
	"github.com/weirstream/weir/serde"
)

// Table is the latest value of each key, seen as a sequence of changes.
type Table[K, V any] struct {
	port  *graph.Port[K, change[V]]
	key   serde.Serde[K]
	value serde.Serde[V] // zero after a step that changed the type
	view  *view[K, V]
}

// change is one update of a row. The old value is there only if a later step
// has called the view's wantOld.
type change[V any] struct {
	now, old       V
	hasNow, hasOld bool
}

// view is how later steps read a table's current rows.
type view[K, V any] struct {
	stores  []*task.StoreSpec                               // that a step which reads must use
	open    func(*task.Task) func(K) (stores.Row[V], error) // nil if the table cannot be read by key
	wantOld func()
}

func (t Table[K, V]) builder() *graph.Builder { return t.port.Node.Builder() }

// To writes every change to a topic, a deleted row as a tombstone.
func (t Table[K, V]) To(topic Topic[K, V]) {
	t.port.Connect(sinkNode(t.builder(), topic), func(in *task.Task) graph.Func[K, change[V]] {
		w := newWriter(in, topic)
		return func(k K, c change[V]) error {
			if !c.hasNow {
				return w.write(k, c.old, true)
			}
			return w.write(k, c.now, false)
		}
	})
	if topic.choose != nil || topic.partition != nil {
		t.view.wantOld() // so that a tombstone follows the row that it deletes
	}
}

// Upserts returns the table's new values as a stream, without its deletions.
func (t Table[K, V]) Upserts() Stream[K, V] {
	out := pipe(t.port, t.builder().Add("upserts", ""), func(in *task.Task, next graph.Func[K, V]) graph.Func[K, change[V]] {
		return func(k K, c change[V]) error {
			if !c.hasNow {
				return in.Drop(task.NullValue)
			}
			return next(k, c.now)
		}
	})
	return Stream[K, V]{port: out, key: t.key, value: t.value}
}

// Changes returns a table's changes as a stream, a deleted row as nil. It is
// Kafka Streams' toStream.
func Changes[K, V any](t Table[K, V]) Stream[K, *V] {
	out := pipe(t.port, t.builder().Add("changes", ""), func(_ *task.Task, next graph.Func[K, *V]) graph.Func[K, change[V]] {
		return func(k K, c change[V]) error {
			if !c.hasNow {
				return next(k, nil)
			}
			return next(k, &c.now)
		}
	})
	return Stream[K, *V]{port: out, key: t.key, value: serde.Nullable(t.value)}
}

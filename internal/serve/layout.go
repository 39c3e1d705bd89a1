package serve

import (
	"github.com/weirstream/weir/internal/storage"
	"github.com/weirstream/weir/internal/stores"
	"github.com/weirstream/weir/internal/task"
	"github.com/weirstream/weir/internal/view"
)

// part is the committed state of one partition of a store.
type part struct {
	view.State
	id    storage.ID
	cells map[string]int64
}

// layout reads one kind of store.
type layout struct {
	kind string
	get  func(p part, q *Query, key []byte) (Row, bool, error)
	// scan visits, in the query's order, at least the rows that it selects. Their
	// bytes are valid only during the visit.
	scan func(p part, q *Query, visit func(Row) bool) error
	// change returns the row that a write stands for, if any.
	change func(storage.Entry) (Row, bool)
}

func layoutOf(spec *task.StoreSpec) (layout, bool) {
	return layout{
		kind: "key-value",
		get: func(p part, _ *Query, key []byte) (Row, bool, error) {
			e, found, err := p.Get(p.id, key)
			return plain(e), found, err
		},
		scan: func(p part, q *Query, visit func(Row) bool) error {
			from, to := q.remaining()
			return p.Scan(p.id, from, to, q.Backward, func(e storage.Entry) bool { return visit(plain(e)) })
		},
		change: func(e storage.Entry) (Row, bool) { return plain(e), true },
	}, spec.Kind == stores.KindKeyValue
}

func plain(e storage.Entry) Row { return Row{Key: e.Key, Value: e.Value, Timestamp: e.Timestamp} }

package state

import (
	"time"

	"github.com/weirstream/weir/internal/stores"
	"github.com/weirstream/weir/internal/task"
)

// Option is an option of [NewKeyValue].
type Option struct{ apply func(*task.StoreSpec) }

// TTL gives rows a time to live. A row is gone, from reads at once and then from
// the disk and the changelog, when stream time is more than ttl past the latest
// event time at which the row was put. No tombstone goes to later steps.
//
// The duration may change between deployments; whether a store has one may not.
func TTL(ttl time.Duration) Option {
	return Option{func(spec *task.StoreSpec) { stores.SetTTL(spec, ttl) }}
}

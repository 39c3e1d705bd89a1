package registry

import (
	"context"
	"sync"
)

// cache keeps what the registry has answered. A hit takes no lock. On a miss
// one caller asks, so that an outage is retried and logged once, not once a task.
type cache[K comparable, V any] struct {
	known  sync.Map // K to V
	asking sync.Map // K to a channel that closes when the asker has finished
}

// get returns the value for key. Errors are not kept: when the asker's context
// ends, the next caller takes over.
func (c *cache[K, V]) get(ctx context.Context, key K, ask func() (V, error)) (v V, err error) {
	for {
		if known, ok := c.known.Load(key); ok {
			return known.(V), nil
		}
		mine := make(chan struct{})
		other, taken := c.asking.LoadOrStore(key, mine)
		if !taken {
			defer close(mine)
			defer c.asking.Delete(key)
			break
		}
		select {
		case <-other.(chan struct{}):
		case <-ctx.Done():
			return v, context.Cause(ctx)
		}
	}
	if known, ok := c.known.Load(key); ok { // another asker finished just before this one began
		return known.(V), nil
	}
	if v, err = ask(); err == nil {
		c.known.Store(key, v)
	}
	return v, err
}

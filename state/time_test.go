package state_test

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weirstream/weir/processor"
	"github.com/weirstream/weir/serde"
	"github.com/weirstream/weir/state"
	"github.com/weirstream/weir/weirtest"
)

const timeRetention = 20

var timeKeys = []string{"", "\x00", "\x00\x01", "a", "a\x00"}

func (s *kvScript) at(ms int64, step func(*processor.Context) error) {
	s.steps = append(s.steps, step)
	weirtest.Send(s.Driver, kvSteps, "", len(s.steps)-1, weirtest.At(time.UnixMilli(ms)))
}

// againstModel runs step at random times, through failures and crashes. It gets
// a copy of the model, which is kept if the record succeeds. In the end all has
// expired, and so must have left the store's changelogs.
func againstModel[K comparable, V any](t *testing.T, store state.Store, step func(*processor.Context, *rand.Rand, map[K]V)) {
	for seed := range uint64(15) {
		random, kept, failures := rand.New(rand.NewPCG(seed, 0)), map[K]V{}, 0
		s := newKVScript(t, store)
		for batch := range int64(15) {
			s.Batch(func() {
				for range 4 {
					s.at(batch*6+random.Int64N(25), func(c *processor.Context) error {
						model := maps.Clone(kept)
						step(c, random, model)
						if random.IntN(5) == 0 {
							failures++
							return errors.New("undo")
						}
						kept = model
						return nil
					})
				}
			})
			if random.IntN(4) == 0 {
				s.Crash()
			}
		}
		s.at(1000, func(*processor.Context) error { return nil })
		require.NoError(t, s.Err())
		require.Len(t, s.DeadLetters("dlq"), failures)
		for _, name := range []string{store.Name(), store.Name() + "-index"} {
			last := map[string][]byte{}
			for _, r := range weirtest.Read(s.Driver, weirtest.RawTopic("test-"+name+"-changelog")) {
				last[string(r.Key)] = r.Value
			}
			require.NotEmpty(t, last)
			maps.DeleteFunc(last, func(_ string, v []byte) bool { return v == nil })
			require.Empty(t, last, "seed %d, store %s", seed, name)
		}
	}
}

type modelSpan struct {
	key        string
	start, end int64
}

func randomSpan(c *processor.Context, random *rand.Rand) (modelSpan, state.Windowed[string]) {
	start := c.StreamTime().UnixMilli() - 30 + random.Int64N(40)
	m := modelSpan{timeKeys[random.IntN(len(timeKeys))], start, start + random.Int64N(8)}
	return m, state.Windowed[string]{Key: m.key, Start: time.UnixMilli(m.start), End: time.UnixMilli(m.end)}
}

func (m modelSpan) expired(c *processor.Context) bool {
	return m.end < c.StreamTime().UnixMilli()-timeRetention
}

func modelRows(model map[modelSpan]string, keep func(modelSpan) bool) (lines []string) {
	spans := slices.SortedFunc(maps.Keys(model), func(a, b modelSpan) int {
		return cmp.Or(cmp.Compare(a.key, b.key), cmp.Compare(a.start, b.start))
	})
	for _, m := range spans {
		if keep(m) {
			lines = append(lines, fmt.Sprint(m, model[m]))
		}
	}
	return lines
}

func spanRows(rows iter.Seq2[state.Windowed[string], string]) (lines []string) {
	for w, v := range rows {
		lines = append(lines, fmt.Sprint(modelSpan{w.Key, w.Start.UnixMilli(), w.End.UnixMilli()}, v))
	}
	return lines
}

// spanHandle is what window and session stores have in common.
type spanHandle interface {
	Get(*processor.Context, string, time.Time) (string, bool, error)
	Put(*processor.Context, state.Windowed[string], string) error
	Delete(*processor.Context, string, time.Time) error
	All(*processor.Context) iter.Seq2[state.Windowed[string], string]
}

// changeSpan puts or deletes a span in both the store and the model, and compares them.
func changeSpan(t *testing.T, c *processor.Context, random *rand.Rand, store spanHandle, model map[modelSpan]string, replaces func(a, b modelSpan) bool) {
	remove := func(match func(modelSpan) bool) {
		maps.DeleteFunc(model, func(m modelSpan, _ string) bool { return match(m) })
	}
	remove(func(m modelSpan) bool { return m.expired(c) })
	m, w := randomSpan(c, random)
	if random.IntN(4) == 0 {
		for _, other := range slices.SortedFunc(maps.Keys(model), func(a, b modelSpan) int { return cmp.Compare(a.start, b.start) }) {
			if other.key == m.key && random.IntN(2) == 0 {
				m = other
			}
		}
		require.NoError(t, store.Delete(c, m.key, time.UnixMilli(m.start)))
		remove(func(o modelSpan) bool { return o.key == m.key && o.start == m.start })
	} else {
		value := timeKeys[random.IntN(len(timeKeys))]
		require.NoError(t, store.Put(c, w, value))
		if !m.expired(c) {
			remove(func(o modelSpan) bool { return o.key == m.key && replaces(m, o) })
			model[m] = value
		}
	}
	require.Equal(t, modelRows(model, func(modelSpan) bool { return true }), spanRows(store.All(c)))
	for m, want := range model {
		got, found, err := store.Get(c, m.key, time.UnixMilli(m.start))
		require.Equal(t, []any{want, true, nil}, []any{got, found, err})
	}
}

func TestAWindowStoreAgreesWithAMap(t *testing.T) {
	store := state.NewWindow("windows", serde.String(), serde.String(), timeRetention*time.Millisecond)
	againstModel(t, store, func(c *processor.Context, random *rand.Rand, model map[modelSpan]string) {
		for range 4 {
			changeSpan(t, c, random, store, model, func(a, b modelSpan) bool { return a.start == b.start })
			q, w := randomSpan(c, random)
			want := modelRows(model, func(m modelSpan) bool { return m.key == q.key && q.start <= m.start && m.start <= q.end })
			require.Equal(t, want, spanRows(store.Range(c, q.key, w.Start, w.End)))
			slices.Reverse(want)
			require.Equal(t, want, spanRows(store.Backward(c, q.key, w.Start, w.End)))
		}
	})
}

func TestASessionStoreAgreesWithAMap(t *testing.T) {
	store := state.NewSession("sessions", serde.String(), serde.String(), timeRetention*time.Millisecond)
	overlap := func(a, b modelSpan) bool { return a.start <= b.end && b.start <= a.end }
	againstModel(t, store, func(c *processor.Context, random *rand.Rand, model map[modelSpan]string) {
		for range 4 {
			changeSpan(t, c, random, store, model, overlap)
			q, w := randomSpan(c, random)
			want := modelRows(model, func(m modelSpan) bool { return m.key == q.key && overlap(m, q) })
			require.Equal(t, want, spanRows(store.Range(c, q.key, w.Start, w.End)))
		}
	})
}

func TestAStoreWithATimeToLiveAgreesWithAMap(t *testing.T) {
	store := state.NewKeyValue("ttl", serde.String(), serde.String(), state.TTL(timeRetention*time.Millisecond))
	againstModel(t, store, func(c *processor.Context, random *rand.Rand, written map[string]int64) {
		key := timeKeys[random.IntN(len(timeKeys))]
		if random.IntN(5) == 0 {
			require.NoError(t, store.Delete(c, key))
			delete(written, key)
		} else {
			require.NoError(t, store.Put(c, key, "v"))
			written[key] = max(written[key], c.Timestamp().UnixMilli())
		}
		maps.DeleteFunc(written, func(_ string, at int64) bool { return at < c.StreamTime().UnixMilli()-timeRetention })
		require.ElementsMatch(t, slices.Collect(maps.Keys(written)), slices.Collect(maps.Keys(maps.Collect(store.All(c)))))
		for _, key := range timeKeys {
			_, want := written[key]
			_, found, err := store.Get(c, key)
			require.Equal(t, []any{want, nil}, []any{found, err})
		}
	})
}

func TestAWindowThatEndsBeforeItsStartFailsItsRecord(t *testing.T) {
	store := state.NewWindow("windows", serde.String(), serde.String(), time.Hour)
	s := newKVScript(t, store)
	s.do(func(c *processor.Context) error {
		return store.Put(c, state.Windowed[string]{Key: "k", Start: c.Timestamp()}, "no end")
	})
	letters := s.DeadLetters("dlq")
	require.Len(t, letters, 1)
	assert.Contains(t, letters[0].Cause, "before its start")
}

package differential

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"strings"
	"time"

	"github.com/weirstream/weir/processor"
	"github.com/weirstream/weir/state"
	"github.com/weirstream/weir/topology"
)

// storeHandler changes a store, and returns what it then reads.
type storeHandler func(c *processor.Context, key, value *string) (*string, error)

func process(b *topology.Builder, store state.Store, handle storeHandler) stream {
	in := topology.From(b, left)
	topology.Process(in, "handle", func(c *processor.Context, k, v *string, emit func(*string)) error {
		read, err := handle(c, cmp.Or(k, new("none")), v)
		emit(read)
		return err
	}, topology.Uses(store)).To(out)
	return in
}

func rows[K any](all iter.Seq2[K, *string], key func(K) string) string {
	var list []string
	for k, v := range all {
		list = append(list, key(k)+"="+*v)
	}
	return "{" + strings.Join(list, ",") + "}"
}

func plainKey(k *string) string { return *k }

var keyValues = state.NewKeyValue("store", text, text)

func put(c *processor.Context, k, v *string) (*string, error) {
	before, _, err := keyValues.Get(c, k)
	return before, errors.Join(err, keyValues.Put(c, k, v))
}

func keyValueStore(b *topology.Builder, _ settings) {
	process(b, keyValues, func(c *processor.Context, k, v *string) (*string, error) {
		before, err := put(c, k, v)
		return new(show(before) + rows(keyValues.Range(c, new("a"), k), plainKey) + rows(keyValues.Backward(c, k, new("b")), plainKey) +
			rows(keyValues.Prefix(c, new("a")), plainKey)), err
	})
}

func windowStore(b *topology.Builder, s settings) {
	store := state.NewWindow("store", text, text, s.span("retention"))
	start := func(w windowed) string { return fmt.Sprint(w.Start.UnixMilli()) }
	process(b, store, func(c *processor.Context, k, v *string) (*string, error) {
		at := c.Timestamp()
		if err := store.Put(c, windowed{Key: k, Start: at, End: at.Add(s.span("size"))}, v); err != nil {
			return nil, err
		}
		stored, _, err := store.Get(c, k, at)
		first, last := at.Add(-15*time.Millisecond), at.Add(5*time.Millisecond)
		return new(show(stored) + rows(store.Range(c, k, first, last), start) + rows(store.Backward(c, k, first, last), start)), err
	})
}

func sessionStore(b *topology.Builder, s settings) {
	store := state.NewSession("store", text, text, s.span("retention"))
	process(b, store, func(c *processor.Context, k, v *string) (*string, error) {
		at := c.Timestamp()
		start, end := at.UnixMilli(), at.UnixMilli()
		near := rows(store.Range(c, k, at.Add(-s.span("gap")), at.Add(s.span("gap"))), func(w windowed) string {
			start, end = min(start, w.Start.UnixMilli()), max(end, w.End.UnixMilli())
			return showWindow(w)
		})
		merged := windowed{Key: k, Start: time.UnixMilli(start), End: time.UnixMilli(end)}
		if err := store.Put(c, merged, new(show(v))); err != nil {
			return nil, err
		}
		stored, _, err := store.Get(c, k, merged.Start)
		return new(near + show(stored)), err
	})
}

func versionedStore(b *topology.Builder, s settings) {
	store := state.NewVersioned("store", text, text, s.span("history"))
	process(b, store, func(c *processor.Context, k, v *string) (*string, error) {
		stored, failed := store.Put(c, k, v, c.Timestamp())
		version := func(v state.Version[*string], found bool, err error) string {
			if failed = errors.Join(failed, err); !found {
				return "{}"
			}
			return fmt.Sprintf("{%s@%d}", *v.Value, v.From.UnixMilli())
		}
		earlier := time.UnixMilli(max(0, c.Timestamp().UnixMilli()-s["back"]))
		read := fmt.Sprint(stored) + version(store.Get(c, k)) + version(store.AsOf(c, k, earlier))
		return &read, failed
	})
}

func punctuate(clock processor.Clock) func(*topology.Builder, settings) {
	return func(b *topology.Builder, s settings) {
		topology.Punctuate(process(b, keyValues, put), "tick", clock, s.span("every"), func(c *processor.Context, _ time.Time, emit func(_, _ *string)) error {
			emit(new("tick"), new(rows(keyValues.All(c), plainKey)))
			return nil
		}, topology.Uses(keyValues)).To(out)
	}
}

var processorOperators = []operator{
	{name: "store-key-value", topics: one, build: keyValueStore},
	{name: "store-window", topics: one, settings: limits{"size": {1, 6}, "retention": {0, 12}}, build: windowStore},
	{name: "store-session", topics: one, settings: limits{"gap": {1, 6}, "retention": {6, 15}}, build: sessionStore},
	{name: "store-versioned", topics: one, settings: limits{"history": {0, 20}, "back": {0, 12}}, avoid: avoidInTables, build: versionedStore},
	{name: "punctuate-stream-time", topics: one, settings: limits{"every": {1, 12}}, build: punctuate(processor.StreamTime)},
	{name: "punctuate-wall-clock", topics: []string{"left", wait}, settings: limits{"every": {1, 12}}, build: punctuate(processor.WallClock)},
}

package weirtest

import (
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/weirstream/weir/processor"
	"github.com/weirstream/weir/serde"
	"github.com/weirstream/weir/state"
	"github.com/weirstream/weir/topology"
)

func words(name string) topology.Topic[string, string] {
	return topology.NewTopic(name, serde.String(), serde.String())
}

// everyLayout has each kind of store and of internal topic.
func everyLayout(b *topology.Builder) {
	text, number := serde.String(), serde.Int64()
	both := func(_, a, b string) (string, error) { return a + b, nil }
	b.OnFailure(processor.DeadLetter("dead"))
	left, right := topology.From(b, words("left")), topology.From(b, words("right"))

	topology.Count(left.Dedupe("seen", time.Minute, func(k, v string) string { return k + v }), state.NewKeyValue("counts", text, number, state.TTL(time.Minute)))
	topology.CountWindows(left, topology.Tumbling(time.Minute, 0), state.NewWindow("windows", text, number, time.Hour), topology.OnClose())
	topology.CountWindows(left, topology.Sliding(time.Minute, 0), state.NewWindow("sliding", text, number, time.Hour))
	topology.CountSessions(left, topology.Sessions(time.Minute, 0), state.NewSession("sessions", text, number, time.Hour), topology.OnClose())
	topology.OuterJoin(left, right, "pairs", topology.Within{After: time.Minute}, func(k string, _, _ *string) (string, error) { return k, nil })

	timers := state.NewTimers("timers", text, processor.StreamTime)
	topology.Process(left, "set", func(c *processor.Context, k, _ string, _ func(string)) error {
		return timers.Set(c, k, c.Timestamp().Add(time.Minute))
	}, topology.Uses(timers))
	topology.FromTimers(b, timers)
	topology.Async(topology.From(b, words("calls")), "call", func(_ processor.Call, _, v string) (string, error) { return v, nil }, text, topology.Calls{})

	topology.JoinTable(left, right.ToTable(state.NewVersioned("versions", text, text, time.Hour)), both, topology.JoinGrace("grace", time.Minute))
	lefts, rights := left.ToTable(state.NewKeyValue("lefts", text, text)), right.ToTable(state.NewKeyValue("rights", text, text))
	lefts.RateLimit("limit", time.Minute)
	groups := topology.Regroup(lefts, "groups", text, text, func(k, v string) (string, string, error) { return v, k, nil })
	topology.CountGroups(groups, state.NewKeyValue("sizes", text, number))
	topology.JoinForeignKey(lefts, rights, state.NewKeyValue("joined", text, text), func(_, v string) (string, bool, error) { return v, true, nil }, both)
}

func (d *Driver) feed(times ...time.Duration) {
	for _, after := range times {
		d.Advance(after)
		Send(d, words("left"), "a", "b")
		Send(d, words("left"), "c", "b")
		Send(d, words("right"), "b", "x")
		Send(d, words("right"), "a", "y")
	}
}

// FuzzDamage changes one record that the app wrote for itself, and runs the app
// on. Whatever the bytes, it does not panic or hang, and it blames no good
// record for damaged state.
func FuzzDamage(f *testing.F) {
	start := func(tb testing.TB) (d *Driver, written []string, nth []int) {
		d = New(tb, everyLayout, AllowStop(), Quiet(), HoldCalls(), StartAt(time.UnixMilli(1e12)))
		d.feed(0, 70*time.Second)
		Send(d, words("calls"), "a", "b")
		require.NoError(tb, d.Err())
		for _, name := range slices.Sorted(maps.Keys(d.topics)) {
			// The last record of each shape stands for the others.
			shapes := map[[2]int]bool{}
			for i, r := range slices.Backward(d.topics[name].logs[0]) {
				if shape := [2]int{len(r.Key), len(r.Value)}; strings.HasPrefix(name, AppID) && r.Value != nil && !shapes[shape] {
					written, nth, shapes[shape] = append(written, name), append(nth, i), true
				}
			}
		}
		return d, written, nth
	}
	_, written, _ := start(f)
	for i := range uint8(len(written)) {
		f.Add(i, uint8(0), []byte{}, uint8(1), []byte{})
		f.Add(i, uint8(3), []byte{}, uint8(0), []byte{})
	}
	f.Fuzz(func(t *testing.T, which, keyCut uint8, keyMask []byte, valueCut uint8, valueMask []byte) {
		d, written, nth := start(t)
		i := int(which) % len(written)
		topic := d.topics[written[i]]
		r := topic.logs[0][nth[i]].Clone()
		r.Key, r.Value = damage(r.Key, keyCut, keyMask), damage(r.Value, valueCut, valueMask)
		topic.append(0, r)
		d.Crash()
		for d.Err() == nil && len(d.Calls()) > 0 {
			d.Calls()[0].Finish()
		}
		d.feed(time.Second, 2*time.Minute, 3*time.Hour)
		if err := d.Err(); err != nil {
			require.NotContains(t, err.Error(), "panic")
		}
		for _, l := range d.DeadLetters("dead") {
			require.NotContains(t, l.Cause, "panic")
			require.Equal(t, topic.Name, l.Topic, "a good record was dead-lettered: %s", l.Cause)
		}
	})
}

// damage cuts bytes off the end of b, and flips the bits of mask, which may be longer.
func damage(b []byte, cut uint8, mask []byte) []byte {
	b = b[:max(len(b)-int(cut), 0)]
	b = append(b, make([]byte, max(len(mask)-len(b), 0))...)
	for i, bits := range mask {
		b[i] ^= bits
	}
	return b
}

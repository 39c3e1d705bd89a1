package topology_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weirstream/weir/serde"
	"github.com/weirstream/weir/state"
	"github.com/weirstream/weir/topology"
	"github.com/weirstream/weir/weirtest"
)

const milli = time.Millisecond

var (
	timeIn    = topology.NewTopic("in", serde.String(), serde.String())
	timeRight = topology.NewTopic("right", serde.String(), serde.String())
	timeOut   = topology.NewTopic("out", serde.String(), serde.String())
)

func timeWindowStore(retention time.Duration) state.Window[string, string] {
	return state.NewWindow("sums", serde.String(), serde.String(), retention)
}

func timeSessionStore(retention time.Duration) state.Session[string, string] {
	return state.NewSession("sums", serde.String(), serde.String(), retention)
}

func timeConcat(sum, v string) (string, error) { return sum + v, nil }

// timeShow writes a windowed table to timeOut, with keys like "a[0,10]".
func timeShow[V any](table topology.Table[topology.Windowed[string], V]) {
	topology.Map(topology.Changes(table), serde.String(), func(w topology.Windowed[string], v *V) (string, string, error) {
		return fmt.Sprintf("%s[%d,%d]", w.Key, w.Start.UnixMilli(), w.End.UnixMilli()), timeText(v), nil
	}).To(timeOut)
}

func timeShowLate(s topology.Stream[string, string]) {
	topology.MapValues(s.Late(), func(_, v string) (string, error) { return "late:" + v, nil }).To(timeOut)
}

func timeText[V any](v *V) string {
	if v == nil {
		return "null"
	}
	return fmt.Sprint(*v)
}

func timePair(_ string, l, r *string) (string, error) { return timeText(l) + "+" + timeText(r), nil }

func timeLeftPair(k, l string, r *string) (string, error) { return timePair(k, &l, r) }

// timeSend sends a record, in which "null" stands for a null key or value.
func timeSend(d *weirtest.Driver, topic topology.Topic[string, string], key, value string, at int64) {
	raw := func(s string) []byte {
		if s == "null" {
			return nil
		}
		return []byte(s)
	}
	weirtest.Send(d, weirtest.RawTopic(topic.Name()), raw(key), raw(value), coreAt(at))
}

// timeScript runs lines of the form "key value time -> outputs". A line that
// begins with "right" goes to that topic, and "crash" is one.
func timeScript(t *testing.T, d *weirtest.Driver, script string) {
	t.Helper()
	for line := range strings.Lines(strings.TrimSpace(script)) {
		input, want, _ := strings.Cut(strings.TrimSpace(line), "->")
		topic := timeIn
		if rest, ok := strings.CutPrefix(input, "right "); ok {
			topic, input = timeRight, rest
		}
		if input == "crash" {
			d.Crash()
		} else {
			var key, value string
			var at int64
			_, err := fmt.Sscan(input, &key, &value, &at)
			require.NoError(t, err, line)
			timeSend(d, topic, key, value, at)
		}
		assert.Equal(t, strings.TrimSpace(want), strings.Join(coreRead(d, timeOut), " "), line)
	}
}

// timeLive reads a changelog to its end, and returns how many keys compaction would leave.
func timeLive(d *weirtest.Driver, live map[string]bool, stores ...string) int {
	for _, store := range stores {
		for _, r := range weirtest.Read(d, weirtest.RawTopic("test-"+store+"-changelog")) {
			if key := store + string(r.Key); r.Value == nil {
				delete(live, key)
			} else {
				live[key] = true
			}
		}
	}
	return len(live)
}

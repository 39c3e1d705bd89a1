package topology_test

import (
	"fmt"
	"strconv"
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

// The tests of tables write a record as "key=value@time", with "-" for null,
// and an input as "topic:key=value@time".

type (
	tblTable  = topology.Table[string, string]
	tblStream = topology.Stream[string, string]
)

var (
	tblOut  = tblTopic("out")
	tblText = serde.String()
)

func tblTopic(name string) topology.Topic[string, string] {
	return topology.NewTopic(name, serde.String(), serde.String())
}

func tblStore(name string) state.KeyValue[string, string] {
	return state.NewKeyValue(name, serde.String(), serde.String())
}

func tblVersions(name string, ms int64) state.Versioned[string, string] {
	return state.NewVersioned(name, serde.String(), serde.String(), time.Duration(ms)*time.Millisecond)
}

func tblFrom(b *topology.Builder, topic string) tblTable {
	return topology.TableFrom(b, tblTopic(topic), tblStore(topic))
}

func tblVersioned(b *topology.Builder, topic string, ms int64) tblTable {
	return topology.TableFrom(b, tblTopic(topic), tblVersions(topic, ms))
}

func tblPair(_, l, r string) (string, error) { return l + "+" + r, nil }

func tblLeftPair(k, l string, r *string) (string, error) { return tblOuterPair(k, &l, r) }

func tblOuterPair(_ string, l, r *string) (string, error) {
	show := func(p *string) string {
		if p == nil {
			return "_"
		}
		return *p
	}
	return show(l) + "+" + show(r), nil
}

// tblRefer takes a value's first letter as its foreign key, of which "z" is none.
func tblRefer(_, v string) (string, bool, error) { return v[:1], v[0] != 'z', nil }

func tblNotZ(_, v string) (bool, error) { return v[0] != 'z', nil }

func tblByLetter(t tblTable) topology.Groups[string, string] {
	return topology.Regroup(t, "by-letter", serde.String(), serde.String(), func(_, v string) (string, string, error) { return v[:1], v, nil })
}

// tblTrace shows each addition to a group and each subtraction.
func tblTrace(g topology.Groups[string, string]) tblTable {
	return topology.AggregateGroups(g, tblStore("trace"),
		func(_, v, sum string) (string, error) { return sum + "+" + v, nil },
		func(_, v, sum string) (string, error) { return sum + "~" + v, nil })
}

func tblCounted(g topology.Groups[string, string]) tblTable {
	counts := topology.CountGroups(g, state.NewKeyValue("counts", serde.String(), serde.Int64()))
	return topology.MapTableValues(counts, func(_ string, n int64) (string, error) { return fmt.Sprint(n), nil })
}

func tblParse(input string) (topic string, key, value []byte, at time.Time) {
	field := func(s string) []byte {
		if s == "-" {
			return nil
		}
		return []byte(s)
	}
	topic, rest, _ := strings.Cut(input, ":")
	k, rest, _ := strings.Cut(rest, "=")
	v, rest, _ := strings.Cut(rest, "@")
	ms, _ := strconv.ParseInt(rest, 10, 64)
	return topic, field(k), field(v), time.UnixMilli(ms)
}

func tblSend(d *weirtest.Driver, inputs ...string) {
	for _, input := range inputs {
		topic, key, value, at := tblParse(input)
		weirtest.Send(d, weirtest.RawTopic(topic), key, value, weirtest.At(at))
	}
}

func tblRead(d *weirtest.Driver) []string {
	show := func(b []byte) string {
		if b == nil {
			return "-"
		}
		return string(b)
	}
	out := []string{}
	for _, r := range weirtest.Read(d, weirtest.RawTopic("out")) {
		out = append(out, fmt.Sprintf("%s=%s@%d", show(r.Key), show(r.Value), r.Timestamp.UnixMilli()))
	}
	return out
}

// tblScript runs lines of "inputs > outputs". The inputs of a line commit together.
func tblScript(t *testing.T, build func(*topology.Builder), script string, opts ...weirtest.Option) *weirtest.Driver {
	t.Helper()
	d := weirtest.New(t, build, opts...)
	tblPlay(t, d, script)
	return d
}

func tblPlay(t *testing.T, d *weirtest.Driver, script string) {
	t.Helper()
	for line := range strings.Lines(strings.TrimSpace(script)) {
		inputs, outputs, ok := strings.Cut(line, ">")
		require.True(t, ok, line)
		d.Batch(func() { tblSend(d, strings.Fields(inputs)...) })
		assert.Equal(t, strings.Fields(outputs), tblRead(d), strings.TrimSpace(line))
	}
}

// tblLive returns how many keys compaction would leave in a store's changelog.
func tblLive(d *weirtest.Driver, store string) int {
	live := map[string]bool{}
	for _, r := range weirtest.Read(d, weirtest.RawTopic("test-"+store+"-changelog")) {
		if key := fmt.Sprintf("%d %q", r.Partition, r.Key); r.Value == nil {
			delete(live, key)
		} else {
			live[key] = true
		}
	}
	return len(live)
}

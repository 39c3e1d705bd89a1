package differential

import (
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/weirstream/weir/serde"
	"github.com/weirstream/weir/topology"
	"github.com/weirstream/weir/weirtest"
)

// operator is a topology that java/Topologies.java has under the same name.
type operator struct {
	name     string
	topics   []string // that it reads, and wait if the wall clock matters
	settings limits
	key      func(*rand.Rand) string // if the usual few keys will not do
	avoid    func(*script)           // changes a random input so that it meets no deliberate difference
	build    func(*topology.Builder, settings)
}

// limits holds the range of each setting, both ends included.
type limits map[string]limit

type limit struct{ least, most int64 }

// on is for a setting that is a switch of java/Reference.java.
var on = limit{1, 1}

var operators = slices.Concat(formatOperators, statelessOperators, aggregateOperators, plainTableOperators, versionedOperators,
	windowOperators(), streamJoinOperators(), processorOperators, chainedOperators)

func named(list []operator, name string) operator {
	return list[slices.IndexFunc(list, func(o operator) bool { return o.name == name })]
}

type stream = topology.Stream[*string, *string]

var (
	text = serde.Nullable(serde.String())

	left, right, out = topic("left"), topic("right"), topic("out")

	one, both = []string{"left"}, []string{"left", "right"}
)

func topic(name string) topology.Topic[*string, *string] { return topology.NewTopic(name, text, text) }

// run returns the script with Weir's results.
func (o operator) run(tb testing.TB, s script, opts ...weirtest.Option) script {
	scope := &scope{TB: tb}
	defer func() { scope.close() }()
	opts = append(opts, weirtest.StartAt(time.UnixMilli(1_000_000)), weirtest.Partitions(int32(max(s.settings["partitions"], 1)), "typed"))
	d := weirtest.New(scope, func(b *topology.Builder) { o.build(b, s.settings) }, opts...)
	s.steps = slices.Clone(s.steps)
	for i := range s.steps {
		st := &s.steps[i]
		if st.topic == wait {
			d.Advance(time.Duration(st.time) * time.Millisecond)
		} else {
			weirtest.Send(d, topic(st.topic), st.key, st.value, weirtest.At(time.UnixMilli(st.time)))
		}
		st.results = nil
		for _, r := range weirtest.Read(d, out) {
			st.results = append(st.results, fmt.Sprintf("%s %s %d", show(r.Key), show(r.Value), r.Timestamp.UnixMilli()))
		}
	}
	return s
}

// scope closes a driver before its test ends, since one test runs hundreds.
type scope struct {
	testing.TB
	close func()
}

func (s *scope) Cleanup(f func())  { s.close = f }
func (s *scope) Output() io.Writer { return io.Discard }

// compare runs the input of a script from Kafka Streams in Weir, and returns
// the two runs as text.
func (o operator) compare(tb testing.TB, reference script, opts ...weirtest.Option) (want, got string) {
	return reference.String(), o.run(tb, reference, opts...).String()
}

func (o operator) differs(tb testing.TB, reference script) bool {
	want, got := o.compare(tb, reference)
	return want != got
}

// noticesOneMore reports whether any of the scripts tells Weir from a Weir in which a setting is larger by one.
func (o operator) noticesOneMore(tb testing.TB, setting string, references []script) bool {
	return slices.ContainsFunc(references, func(reference script) bool {
		wrong := reference
		wrong.settings = maps.Clone(reference.settings)
		wrong.settings[setting]++
		return o.differs(tb, wrong)
	})
}

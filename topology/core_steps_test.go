package topology_test

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weirstream/weir/processor"
	"github.com/weirstream/weir/serde"
	"github.com/weirstream/weir/state"
	"github.com/weirstream/weir/topology"
	"github.com/weirstream/weir/weirtest"
)

var coreIn, coreOut = coreTopic("in"), coreTopic("out")

func coreTopic(name string) topology.Topic[string, string] {
	return topology.NewTopic(name, serde.String(), serde.String())
}

func coreAt(ms int64) weirtest.SendOption { return weirtest.At(time.UnixMilli(ms)) }

// coreRead returns a topic's new records as key=value@time.
func coreRead[K, V any](d *weirtest.Driver, topic topology.Topic[K, V]) (lines []string) {
	for _, r := range weirtest.Read(d, topic) {
		lines = append(lines, fmt.Sprintf("%v=%v@%d", r.Key, r.Value, r.Timestamp.UnixMilli()))
	}
	return lines
}

func coreValueAsKey(_, v string) (string, error) { return v, nil }

func TestStatelessStepsKeepTimestampAndHeaders(t *testing.T) {
	var peeked []string
	d := weirtest.New(t, func(b *topology.Builder) {
		words := topology.FlatMapValues(topology.From(b, coreIn), func(_, line string, emit func(string)) error {
			for word := range strings.FieldsSeq(line) {
				emit(word)
			}
			return nil
		}).
			Filter(func(_, word string) (bool, error) { return word != "the", nil }).
			Peek(func(_, word string) error { peeked = append(peeked, word); return nil })
		upper := topology.MapValues(words, func(_, word string) (string, error) { return strings.ToUpper(word), nil })
		swapped := topology.Map(upper, serde.String(), func(k, v string) (string, string, error) { return v, k, nil })
		topology.FlatMap(swapped, serde.String(), func(k, v string, emit func(string, string)) error {
			emit(k, v)
			emit(k+"!", v)
			return nil
		}).Repartition("words").To(coreOut)
	})
	weirtest.Send(d, coreIn, "k", "over the weir", coreAt(7), weirtest.WithHeader("trace", []byte("t1")))

	assert.Equal(t, []string{"over", "weir"}, peeked)
	var keys []string
	for _, r := range weirtest.Read(d, coreOut) {
		keys = append(keys, r.Key)
		assert.Equal(t, "k", r.Value)
		assert.EqualValues(t, 7, r.Timestamp.UnixMilli())
		assert.Equal(t, []processor.Header{{Key: "trace", Value: []byte("t1")}}, r.Headers)
	}
	assert.Equal(t, []string{"OVER", "OVER!", "WEIR", "WEIR!"}, keys)
}

func TestMergeReadsItsTopicsInEventTimeOrder(t *testing.T) {
	other := coreTopic("other").TimeFrom(func(_, v string) (time.Time, error) {
		ms, err := strconv.ParseInt(v, 10, 64)
		return time.UnixMilli(ms), err
	})
	d := weirtest.New(t, func(b *topology.Builder) {
		b.OnFailure(processor.Skip())
		topology.From(b, coreIn).Merge(topology.From(b, other)).To(coreOut)
	})
	d.Batch(func() {
		weirtest.Send(d, coreIn, "a", "", coreAt(20))
		weirtest.Send(d, coreIn, "a", "", coreAt(40))
		weirtest.Send(d, coreIn, "a", "", coreAt(5))
		for _, v := range []string{"10", "no time", "30", "50"} {
			weirtest.Send(d, other, "b", v, coreAt(999))
		}
	})
	assert.Equal(t, []string{"b=10@10", "a=@20", "b=30@30", "a=@40", "a=@5", "b=50@50"}, coreRead(d, coreOut))
}

func TestMergeTakesTopicsOfDifferentSizes(t *testing.T) {
	wide := coreTopic("wide")
	d := weirtest.New(t, func(b *topology.Builder) {
		topology.From(b, coreIn).Merge(topology.From(b, wide)).To(coreOut)
	}, weirtest.Partitions(3, "wide"))
	weirtest.Send(d, wide, "k", "1", weirtest.InPartition(2))
	d.Crash()
	weirtest.Send(d, coreIn, "k", "2")
	assert.Equal(t, []string{"1", "2"}, weirtest.Values(d, coreOut))
}

func TestSinksChooseTopicAndPartition(t *testing.T) {
	byValue := topology.ComputedTopic(coreValueAsKey, serde.String(), serde.String()).
		PartitionBy(func(k, _ string, _ int32) (int32, error) { return int32(len(k)), nil })
	d := weirtest.New(t, func(b *topology.Builder) {
		b.OnFailure(processor.DeadLetter("dlq"))
		topology.From(b, coreIn).To(byValue)
	}, weirtest.Partitions(3))
	weirtest.Send(d, coreIn, "kk", "red")
	weirtest.Send(d, coreIn, "k", "blue")
	weirtest.Send(d, coreIn, "kkk", "blue")

	for name, partition := range map[string]int32{"red": 2, "blue": 1} {
		records := weirtest.Read(d, coreTopic(name))
		require.Len(t, records, 1)
		assert.Equal(t, partition, records[0].Partition)
	}
	letters := d.DeadLetters("dlq")
	require.Len(t, letters, 1)
	assert.Contains(t, letters[0].Cause, `"blue" has 3 partitions, and the partitioner chose 3`)
}

func TestNullAndEmptyPassThroughAsTheyAre(t *testing.T) {
	in, out := weirtest.RawTopic("in"), weirtest.RawTopic("out")
	d := weirtest.New(t, func(b *topology.Builder) { topology.From(b, in).Repartition("r").To(out) })
	for _, key := range [][]byte{{}, nil, {}} {
		for _, value := range [][]byte{{}, nil, {}} {
			weirtest.Send(d, in, key, value, weirtest.WithHeader("h", value))
			records := weirtest.Read(d, out)
			require.Len(t, records, 1)
			assert.Equal(t, [][]byte{key, value, value}, [][]byte{records[0].Key, records[0].Value, records[0].Headers[0].Value})
		}
	}
}

func TestNullUnderAPlainSerdeFailsAndNamesTheWayOut(t *testing.T) {
	d := weirtest.New(t, func(b *topology.Builder) { topology.From(b, coreIn).To(coreOut) }, weirtest.AllowStop())
	weirtest.SendTombstone(d, coreIn, "k")
	assert.ErrorContains(t, d.Err(), "serde.Nullable")
}

func TestAnAggregateThatBecomesNullDeletesItsRow(t *testing.T) {
	nullable := serde.Nullable(serde.String())
	joined := state.NewKeyValue("joined", serde.String(), nullable)
	upserts := topology.NewTopic("upserts", serde.String(), nullable)
	d := weirtest.New(t, func(b *topology.Builder) {
		table := topology.Aggregate(topology.From(b, coreIn), joined, func(_, v string, sum *string) (*string, error) {
			switch {
			case v == "clear":
				return nil, nil
			case sum != nil:
				v = *sum + v
			}
			return &v, nil
		})
		table.To(topology.NewTopic("out", serde.String(), nullable))
		table.Upserts().To(upserts)
	})
	for i, v := range []string{"a", "b", "clear", "c"} {
		weirtest.Send(d, coreIn, "k", v, coreAt(int64(9-i)))
	}
	assert.Equal(t, []string{"[107]=[97]@9", "[107]=[97 98]@9", "[107]=[]@9", "[107]=[99]@6"}, coreRead(d, weirtest.RawTopic("out")))
	assert.Len(t, weirtest.Read(d, upserts), 3)
}

func TestAFailureInAnyStepNamesThatStep(t *testing.T) {
	boom := errors.New("boom")
	type stream = topology.Stream[string, string]
	fail := func(_, _ string) (string, error) { return "", boom }
	refuse := func(_, _ string) (bool, error) { return false, boom }
	for kind, step := range map[string]func(stream){
		"filter":     func(s stream) { s.Filter(refuse) },
		"branch":     func(s stream) { s.Branch(refuse) },
		"peek":       func(s stream) { s.Peek(func(_, _ string) error { return boom }) },
		"map-values": func(s stream) { topology.MapValues(s, fail) },
		"select-key": func(s stream) { topology.SelectKey(s, serde.String(), fail) },
		"sink":       func(s stream) { s.To(topology.ComputedTopic(fail, serde.String(), serde.String())) },
		"flat-map": func(s stream) {
			topology.FlatMap(s, serde.String(), func(_, _ string, _ func(string, string)) error { return boom })
		},
		"aggregate": func(s stream) {
			topology.Aggregate(s, state.NewKeyValue("s", serde.String(), serde.String()), func(_, _, _ string) (string, error) { return "", boom })
		},
	} {
		t.Run(kind, func(t *testing.T) {
			d := weirtest.New(t, func(b *topology.Builder) {
				step(topology.FlatMapValues(topology.From(b, coreIn), func(_, v string, emit func(string)) error {
					emit(v)
					return nil
				}))
			}, weirtest.AllowStop())
			weirtest.Send(d, coreIn, "k", "v")
			var failure *processor.Failure
			require.ErrorAs(t, d.Err(), &failure)
			assert.ErrorIs(t, failure, boom)
			assert.Equal(t, kind+"#3", failure.Step)
		})
	}
}

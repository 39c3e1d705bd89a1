package processor_test

import (
	"errors"
	"fmt"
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

var (
	input  = topology.NewTopic("in", serde.String(), serde.String())
	output = topology.NewTopic("out", serde.String(), serde.String())
	latest = state.NewKeyValue("latest", serde.String(), serde.String())
)

func TestContextDescribesTheRecord(t *testing.T) {
	now := time.Date(2030, 1, 2, 3, 4, 5, 0, time.UTC)
	d := weirtest.New(t, func(b *topology.Builder) {
		topology.Process(topology.From(b, input), "describe", func(c *processor.Context, _, _ string, emit func(string)) error {
			last, found := c.Header("h")
			emit(fmt.Sprintf("%s[%d]@%d at %d, header %q %t of %d", c.Topic(), c.Partition(), c.Offset(), c.Timestamp().UnixMilli(), last, found, len(c.Headers())))
			assert.Equal(t, now, c.Now())
			return c.Err()
		}).To(output)
	}, weirtest.Partitions(3), weirtest.StartAt(now))
	weirtest.Send(d, input, "k", "", weirtest.InPartition(2), weirtest.At(time.UnixMilli(5)))
	weirtest.Send(d, input, "k", "", weirtest.InPartition(2), weirtest.At(time.UnixMilli(4)),
		weirtest.WithHeader("h", []byte("1")), weirtest.WithHeader("h", []byte("2")))
	assert.Equal(t, []string{`in[2]@0 at 5, header "" false of 0`, `in[2]@1 at 4, header "2" true of 2`}, weirtest.Values(d, output))
}

func TestMetadataChangesReachOnlyWhatIsEmittedAfterThem(t *testing.T) {
	d := weirtest.New(t, func(b *topology.Builder) {
		in := topology.From(b, input)
		topology.Process(in, "change", func(c *processor.Context, _, _ string, emit func(string)) error {
			c.Headers()[0].Value[0] = 'x' // a copy
			emit("before")
			c.SetTimestamp(time.UnixMilli(2))
			c.SetHeader("h", []byte("new"))
			emit("after")
			c.SetHeaders(nil)
			emit("bare")
			return nil
		}).To(output)
		in.To(output)
	})
	weirtest.Send(d, input, "k", "sibling", weirtest.At(time.UnixMilli(1)), weirtest.WithHeader("h", []byte("old")))
	var got []string
	for _, r := range weirtest.Read(d, output) {
		got = append(got, fmt.Sprintf("%s %d %s", r.Value, r.Timestamp.UnixMilli(), r.Headers))
	}
	assert.Equal(t, []string{"before 1 [{h old}]", "after 2 [{h new}]", "bare 2 []", "sibling 1 [{h old}]"}, got)
}

func TestEachTaskStartsAfterRestoreAndStopsWithItsOwnLocal(t *testing.T) {
	var handled processor.Local[int]
	var events []string
	d := weirtest.New(t, func(b *topology.Builder) {
		topology.Process(topology.From(b, input), "p", func(c *processor.Context, k, v string, _ func(string)) error {
			*handled.Of(c)++
			return latest.Put(c, k, v)
		}, topology.Uses(latest), topology.OnStart(func(c *processor.Context) error {
			v, _, err := latest.Get(c, "k")
			events = append(events, fmt.Sprintf("start %d: %q, handled %d", c.Partition(), v, *handled.Of(c)))
			return err
		}), topology.OnStop(func(c *processor.Context) {
			assert.Error(t, c.Err())
			events = append(events, fmt.Sprintf("stop %d: handled %d", c.Partition(), *handled.Of(c)))
		}))
	}, weirtest.Partitions(2))
	weirtest.Send(d, input, "k", "v", weirtest.InPartition(1))
	d.Crash()
	assert.Equal(t, []string{
		`start 0: "", handled 0`, `start 1: "", handled 0`, "stop 0: handled 0", "stop 1: handled 1",
		`start 0: "", handled 0`, `start 1: "v", handled 0`,
	}, events)
}

func TestAFailedStartStopsTheAppUnderEveryPolicy(t *testing.T) {
	boom := errors.New("boom")
	for _, policy := range []processor.Policy{processor.Stop(), processor.Skip(), processor.DeadLetter("dlq")} {
		d := weirtest.New(t, func(b *topology.Builder) {
			b.OnFailure(policy)
			topology.Process(topology.From(b, input), "p", remember, topology.OnStart(func(*processor.Context) error { return boom }))
		}, weirtest.AllowStop())
		require.ErrorIs(t, d.Err(), boom)
		assert.NotContains(t, d.Err().Error(), "OnFailure", "no policy would help")
		assert.Empty(t, d.DeadLetters("dlq"))
	}
}

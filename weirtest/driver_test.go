package weirtest_test

import (
	"fmt"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weirstream/weir/processor"
	"github.com/weirstream/weir/serde"
	"github.com/weirstream/weir/topology"
	"github.com/weirstream/weir/weirtest"
)

// stopped is a test whose first failure is kept.
type stopped struct {
	testing.TB
	message string
}

func (s *stopped) Fatal(args ...any) { s.Fatalf("%s", fmt.Sprint(args...)) }

func (s *stopped) Fatalf(format string, args ...any) {
	s.message = fmt.Sprintf(format, args...)
	runtime.Goexit()
}

func failureOf(t *testing.T, test func(testing.TB)) string {
	s, done := &stopped{TB: t}, make(chan struct{})
	go func() {
		defer close(done)
		test(s)
	}()
	<-done
	return s.message
}

func sendVisits(d *weirtest.Driver) {
	for i, page := range strings.Fields("home cart home help cart home") {
		weirtest.Send(d, visits, fmt.Sprint("user-", i), page, weirtest.At(time.UnixMilli(int64(i))))
	}
}

func TestAMissingRepartitionShowsOnSeveralPartitions(t *testing.T) {
	forgetful := func(b *topology.Builder) {
		byPage := topology.SelectKey(topology.From(b, visits), serde.String(), page)
		topology.Process(byPage, "count", func(c *processor.Context, page, _ string, _ func(int64)) error {
			n, _, err := views.Get(c, page)
			if err != nil {
				return err
			}
			return views.Put(c, page, n+1)
		}, topology.Uses(views))
	}
	outcome := func(build func(*topology.Builder), partitions int32) string {
		return failureOf(t, func(tb testing.TB) {
			d := weirtest.New(tb, build, weirtest.Partitions(partitions))
			sendVisits(d)
			n, _ := weirtest.Get(d, views, "home")
			assert.EqualValues(t, 3, n)
		})
	}
	assert.Empty(t, outcome(forgetful, 1))
	assert.Contains(t, outcome(forgetful, 4), `store "views" has key "home" in several partitions`)
	assert.Empty(t, outcome(countViews, 4))
}

func TestACrashAtAnyRecordChangesNothingCommitted(t *testing.T) {
	for _, batched := range []bool{false, true} {
		run := func(crashAfter int, opts ...weirtest.Option) (out []weirtest.Record[string, int64], handled int) {
			d := weirtest.New(t, func(b *topology.Builder) {
				count := func(_, _ string) error { handled++; return nil }
				byPage := topology.KeyBy(topology.From(b, visits).Peek(count), "by-page", serde.String(), page)
				topology.Count(byPage.Peek(count), views).To(totals)
			}, append(opts, weirtest.Partitions(3))...)
			d.CrashAfter(crashAfter)
			if batched {
				d.Batch(func() { sendVisits(d) })
			} else {
				sendVisits(d)
			}
			return weirtest.Read(d, totals), handled
		}
		want, units := run(0)
		require.Len(t, want, 6)
		for n := 1; n <= units; n++ {
			got, handled := run(n)
			assert.Equal(t, want, got, "crash after %d", n)
			assert.Greater(t, handled, units, "the crash after %d lost no work", n)
		}
		repeated := 0
		for seed := range uint64(10) {
			got, handled := run(0, weirtest.RandomCrashes(seed))
			assert.Equal(t, want, got, "seed %d", seed)
			repeated += handled - units
		}
		assert.Positive(t, repeated)
	}
}

func TestABatchCommitsEachKeyToTheChangelogOnce(t *testing.T) {
	d := weirtest.New(t, countViews)
	d.Batch(func() {
		sendVisits(d)
		assert.Empty(t, weirtest.Read(d, totals))
	})
	assert.Equal(t, []int64{1, 1, 2, 1, 2, 3}, weirtest.Values(d, totals))
	assert.Len(t, weirtest.Read(d, weirtest.RawTopic("test-views-changelog")), 3)
}

func TestRecordsTakeTheDriversClock(t *testing.T) {
	start := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	d := weirtest.New(t, countViews, weirtest.StartAt(start))
	d.Advance(time.Minute)
	weirtest.Send(d, visits, "user", "home")
	assert.Equal(t, start.Add(time.Minute), weirtest.Read(d, totals)[0].Timestamp)
}

func TestMistakesInATestFailIt(t *testing.T) {
	for want, mistake := range map[string]func(*weirtest.Driver){
		`does not read topic "totals"`:  func(d *weirtest.Driver) { weirtest.Send(d, totals, "home", 1) },
		`does not write topic "totlas"`: func(d *weirtest.Driver) { weirtest.Read(d, weirtest.RawTopic("totlas")) },
		"has no partition 1":            func(d *weirtest.Driver) { weirtest.Send(d, visits, "user", "home", weirtest.InPartition(1)) },
		"the clock cannot go back":      func(d *weirtest.Driver) { d.Advance(-time.Second) },
		"the app stopped":               func(d *weirtest.Driver) { weirtest.SendTombstone(d, visits, "user") },
	} {
		assert.Contains(t, failureOf(t, func(tb testing.TB) { mistake(weirtest.New(tb, countViews)) }), want)
	}
	assert.Contains(t, failureOf(t, func(tb testing.TB) { weirtest.New(tb, countViews, weirtest.Partitions(-1)) }), "at least one partition")
}

func TestAnInvalidTopologyStaysStopped(t *testing.T) {
	d := weirtest.New(t, func(*topology.Builder) {}, weirtest.AllowStop())
	d.Crash()
	d.Advance(time.Second)
	assert.ErrorContains(t, d.Err(), "the topology is not valid")
}

package topology_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weirstream/weir/processor"
	"github.com/weirstream/weir/topology"
	"github.com/weirstream/weir/weirtest"
)

func idleApp(t *testing.T, wallClock int64, build func(*topology.Builder)) *weirtest.Driver {
	return weirtest.New(t, func(b *topology.Builder) {
		b.IdleTimeout(time.Second)
		build(b)
	}, weirtest.StartAt(time.UnixMilli(wallClock)))
}

// idleUntil checks that nothing goes out until wait is over, and then want.
func idleUntil(t *testing.T, d *weirtest.Driver, wait time.Duration, want ...string) {
	t.Helper()
	d.Advance(wait - milli)
	assert.Empty(t, coreRead(d, timeOut))
	d.Advance(milli)
	assert.Equal(t, want, coreRead(d, timeOut))
}

var idleWindows = windowsApp(topology.Tumbling(10*time.Second, 2*time.Second), time.Hour, topology.OnClose())

func TestWithoutAnIdleTimeoutTheLastWindowStaysOpen(t *testing.T) {
	d := weirtest.New(t, idleWindows)
	timeScript(t, d, "a p 1")
	idleUntil(t, d, 1000*time.Hour)
}

func TestAQuietWindowClosesOnceAcrossCrashes(t *testing.T) {
	d := idleApp(t, 1e9, idleWindows)
	timeScript(t, d, "a p 1")
	d.Advance(900 * milli)
	timeScript(t, d, "crash")
	d.CrashAfter(2) // the clock has moved and the result is made, but neither has committed
	idleUntil(t, d, time.Second)
	idleUntil(t, d, time.Second, "a[0,10000]=p@1")
	timeScript(t, d, `
		crash
		a q 2 -> a=late:q@2`)
	idleUntil(t, d, time.Hour)
	timeScript(t, d, "a r 10000") // the clock went no further than that window needed
	idleUntil(t, d, time.Second, "a[10000,20000]=r@10000")
}

func TestIdlenessClosesNoWindowThatTheWallClockHasNotPassed(t *testing.T) {
	d := idleApp(t, 1, idleWindows)
	timeScript(t, d, "a p 1")
	d.Advance(9 * time.Second)
	timeScript(t, d, "a q 9001")
	idleUntil(t, d, 3999*milli, "a[0,10000]=pq@9001")
}

func TestNoWindowClosesDuringLagOrAnOutage(t *testing.T) {
	d := idleApp(t, 1e9, idleWindows)
	timeScript(t, d, "a p 1")
	d.Batch(func() {
		timeSend(d, timeIn, "a", "q", 2)
		d.Advance(time.Minute)
	})
	d.Outage(time.Minute)
	timeScript(t, d, "a r 3")
	idleUntil(t, d, time.Second, "a[0,10000]=pqr@3")
}

func TestIdlenessEndsSessionsAndTheWaitOfUnmatchedRecords(t *testing.T) {
	d := idleApp(t, 1e9, sessionsApp(topology.Sessions(10*milli, 0), 10*milli, topology.OnClose()))
	timeScript(t, d, "a p 1\na q 9")
	idleUntil(t, d, time.Second, "a[1,9]=pq@9")

	d = idleApp(t, 1e9, outerJoinApp(topology.Within{Before: 10 * milli, After: 10 * milli}))
	timeScript(t, d, "a p 1\nright b v 2")
	idleUntil(t, d, time.Second, "a=p+null@1", "b=null+v@2")
}

func TestWhatIdlenessReleasesReachesALaterWindowBeforeThatCloses(t *testing.T) {
	d := idleApp(t, 1e9, func(b *topology.Builder) {
		joined := topology.LeftJoin(topology.From(b, timeIn), topology.From(b, timeRight), "j", topology.Within{After: 10 * milli}, timeLeftPair)
		timeShow(topology.ReduceWindows(joined, topology.Tumbling(time.Second, 0), timeWindowStore(0), timeConcat, topology.OnClose()))
	})
	timeScript(t, d, "a p 1\nright a v 2")
	d.Advance(500 * milli)
	timeScript(t, d, "a q 50")
	idleUntil(t, d, 2*time.Second, "a[0,1000]=p+vq+null@50")
}

func TestATimestampFromTheFutureIsSetAsideAndMovesNoClock(t *testing.T) {
	future := time.Date(2099, 1, 1, 0, 0, 0, 0, time.UTC)
	for name, stamp := range map[string]func(*weirtest.Driver){
		"on the record":  func(d *weirtest.Driver) { timeSend(d, timeIn, "a", "x", future.UnixMilli()) },
		"set by handler": func(d *weirtest.Driver) { timeSend(d, timeIn, "a", "restamp", 1) },
	} {
		t.Run(name, func(t *testing.T) {
			d := weirtest.New(t, func(b *topology.Builder) {
				b.OnFailure(processor.DeadLetter("dlq"))
				in := topology.Process(topology.From(b, timeIn), "stamp", func(c *processor.Context, _, v string, emit func(string)) error {
					if v == "restamp" {
						c.SetTimestamp(future)
					}
					emit(v)
					return nil
				})
				timeShow(topology.ReduceWindows(in, topology.Tumbling(10*milli, 0), timeWindowStore(0), timeConcat, topology.OnClose()))
			}, weirtest.StartAt(time.UnixMilli(1e12)), weirtest.Quiet())
			stamp(d)
			timeScript(t, d, "a p 1")
			stamp(d)
			timeScript(t, d, `
				a q 2
				crash
				a r 3
				a s 10 -> a[0,10]=pqr@3`)
			letters := d.DeadLetters("dlq")
			require.Len(t, letters, 2)
			assert.Contains(t, letters[0].Cause, "2099-01-01T00:00:00Z is more than 1h0m0s ahead of the clock")
		})
	}
}

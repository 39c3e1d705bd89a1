package topology_test

import (
	"errors"
	"fmt"
	"strconv"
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

// timersApp sets a key's timer to the time in the value, or cancels it if the
// value is no number. A timer that fires calls check after it has emitted.
func timersApp(timers state.Timers[string], check func(c *processor.Context, key string) error) func(*topology.Builder) {
	return func(b *topology.Builder) {
		topology.Process(topology.From(b, timeIn), "set", func(c *processor.Context, k, v string, _ func(string)) error {
			if due, err := strconv.ParseInt(v, 10, 64); err == nil {
				return timers.Set(c, k, time.UnixMilli(due))
			}
			return timers.Cancel(c, k)
		}, topology.Uses(timers))
		topology.Process(topology.FromTimers(b, timers), "fire", func(c *processor.Context, k string, due time.Time, emit func(string)) error {
			emit(fmt.Sprint("due", due.UnixMilli()))
			return check(c, k)
		}, topology.Uses(timers)).To(timeOut)
	}
}

func timersOn(clock processor.Clock) state.Timers[string] {
	return state.NewTimers("timers", serde.String(), clock)
}

func timersPass(*processor.Context, string) error { return nil }

var timersFromZero = weirtest.StartAt(time.UnixMilli(0))

func TestTimersOnStreamTimeFireInOrderAndCanBeMoved(t *testing.T) {
	d := weirtest.New(t, timersApp(timersOn(processor.StreamTime), timersPass))
	timeScript(t, d, `
		later 10 0
		later 30 1
		sooner 50 2
		sooner 20 3
		gone 15 4
		gone cancel 5
		crash
		x cancel 19
		past 5 19   -> past=due5@5
		x cancel 30 -> sooner=due20@20 later=due30@30
		crash
		x cancel 99`)
	assert.Zero(t, timeLive(d, map[string]bool{}, "timers"))
}

func TestTimersOnTheWallClockOutliveARestart(t *testing.T) {
	timers := timersOn(processor.WallClock)
	d := weirtest.New(t, timersApp(timers, timersPass), timersFromZero)
	timeScript(t, d, "a 1000 0\nb 500 0\nb 3000 0\ncrash")
	due, found := weirtest.Timer(d, timers, "b")
	assert.True(t, found)
	assert.Equal(t, int64(3000), due.UnixMilli())
	d.CrashAfter(2) // the second piece of work is the firing
	idleUntil(t, d, time.Second, "a=due1000@1000")
	timeScript(t, d, "crash")
	idleUntil(t, d, 2*time.Second, "b=due3000@3000")
	_, found = weirtest.Timer(d, timers, "b")
	assert.False(t, found)
}

func TestATimerCanSetItselfAgain(t *testing.T) {
	timers := timersOn(processor.WallClock)
	d := weirtest.New(t, timersApp(timers, func(c *processor.Context, k string) error {
		if _, found, err := timers.Get(c, k); found || err != nil {
			return errors.Join(err, errors.New("the timer is still set while it fires"))
		}
		return timers.Set(c, k, c.Timestamp().Add(time.Second))
	}), timersFromZero)
	timeScript(t, d, "a 1000 0")
	d.Advance(3500 * milli)
	assert.Equal(t, []string{"due1000", "due2000", "due3000"}, weirtest.Values(d, timeOut))
}

func TestIdlenessFiresTimersOnStreamTime(t *testing.T) {
	d := idleApp(t, 1e9, timersApp(timersOn(processor.StreamTime), timersPass))
	timeScript(t, d, "a 500 1")
	idleUntil(t, d, time.Second, "a=due500@500")
}

func TestATimerThatFailsFollowsTheFailurePolicy(t *testing.T) {
	for _, clock := range []processor.Clock{processor.StreamTime, processor.WallClock} {
		timers, failures := timersOn(clock), 0
		run := func(policy processor.Policy, retry processor.Retry, n int) (*weirtest.Driver, []string) {
			failures = n
			d := weirtest.New(t, func(b *topology.Builder) {
				b.OnFailure(policy)
				b.Retry(retry)
				timersApp(timers, func(c *processor.Context, k string) error {
					if k != "bad" || failures == 0 {
						return nil
					}
					failures--
					return errors.Join(timers.Set(c, "undone", time.UnixMilli(1)), errors.New("not now"))
				})(b)
			}, timersFromZero, weirtest.AllowStop(), weirtest.Quiet())
			timeScript(t, d, "bad 10 0\ngood 20 0")
			timeSend(d, timeIn, "x", "cancel", 20)
			d.Advance(time.Second)
			return d, coreRead(d, timeOut)
		}
		bad, good := "bad=due10@10", "good=due20@20"

		d, out := run(processor.Stop(), processor.Retry{}, 1)
		assert.ErrorContains(t, d.Err(), `step "fire" failed on the record with key "bad"`)
		assert.Empty(t, out)
		d.Crash()
		assert.Equal(t, []string{bad, good}, coreRead(d, timeOut))

		_, out = run(processor.Stop(), processor.Retry{Attempts: 3}, 2)
		assert.Equal(t, []string{bad, good}, out)

		d, out = run(processor.Skip(), processor.Retry{}, 1)
		assert.Equal(t, []string{good}, out)
		timeScript(t, d, "crash")

		d, out = run(processor.DeadLetter("dlq"), processor.Retry{Attempts: 2}, 2)
		assert.Equal(t, []string{good}, out)
		timeScript(t, d, "crash")
		letters := d.DeadLetters("dlq")
		require.Len(t, letters, 1)
		assert.Equal(t, 2, letters[0].Attempts)
		d.Replay(letters...)
		assert.Equal(t, []string{bad}, coreRead(d, timeOut))
	}
}

// punctuateApp emits the sum of the values so far, and calls check.
func punctuateApp(clock processor.Clock, every time.Duration, check func(time.Time) error) func(*topology.Builder) {
	sums := state.NewKeyValue("sums", serde.String(), serde.String())
	return func(b *topology.Builder) {
		in := topology.From(b, timeIn)
		topology.Reduce(in, sums, timeConcat)
		topology.Punctuate(in, "report", clock, every, func(c *processor.Context, now time.Time, emit func(string, string)) error {
			for k, sum := range sums.All(c) {
				emit(k, sum)
			}
			return check(now)
		}, topology.Uses(sums)).To(timeOut)
	}
}

func punctuatePass(time.Time) error { return nil }

func TestPunctuationOnStreamTimeKeepsToMultiplesAcrossARestart(t *testing.T) {
	timeScript(t, weirtest.New(t, punctuateApp(processor.StreamTime, 10*milli, punctuatePass)), `
		a p 13 -> a=p@13
		crash
		a q 19
		a r 20 -> a=pqr@20
		a s 55 -> a=pqrs@55
		a t 59
		a u 60 -> a=pqrstu@60`)
}

func TestPunctuationOnTheWallClockKeepsItsScheduleAcrossARestart(t *testing.T) {
	d := weirtest.New(t, punctuateApp(processor.WallClock, time.Second, punctuatePass), weirtest.StartAt(time.UnixMilli(300)))
	timeScript(t, d, "a p 1")
	d.Advance(600 * milli)
	d.Crash()
	idleUntil(t, d, 400*milli, "a=p@1300")
	d.Batch(func() { d.Advance(3500 * milli) })
	assert.Equal(t, []string{"a=p@4800"}, coreRead(d, timeOut))
	idleUntil(t, d, 500*milli, "a=p@5300")
}

func TestAPunctuationThatFailsIsDeadLetteredAndReplayed(t *testing.T) {
	failure := errors.New("not now")
	d := weirtest.New(t, func(b *topology.Builder) {
		b.OnFailure(processor.DeadLetter("dlq"))
		punctuateApp(processor.StreamTime, 10*milli, func(time.Time) error { return failure })(b)
	}, weirtest.Quiet())
	timeScript(t, d, "a p 13\na q 14")
	failure = nil
	d.Replay(d.DeadLetters("dlq")...)
	assert.Equal(t, []string{"a=pq@13"}, coreRead(d, timeOut))
}

func TestAHandlerReadsStreamTimeOnlyIfTheTaskKeepsIt(t *testing.T) {
	build := func(opts ...topology.ProcessOption) func(*topology.Builder) {
		return func(b *topology.Builder) {
			topology.Process(topology.From(b, timeIn), "p", func(c *processor.Context, _, _ string, emit func(int64)) error {
				emit(c.StreamTime().UnixMilli())
				return nil
			}, opts...).To(topology.NewTopic("out", serde.String(), serde.JSON[int64]()))
		}
	}
	timeScript(t, weirtest.New(t, build(topology.UsesStreamTime())), "a p 9 -> a=9@9\ncrash\na q 3 -> a=9@3")
	d := weirtest.New(t, build(), weirtest.AllowStop())
	timeScript(t, d, "a p 9")
	assert.ErrorContains(t, d.Err(), "pass topology.UsesStreamTime()")
}

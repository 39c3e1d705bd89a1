package topology_test

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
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

type timeRecord struct {
	right      bool
	key, value string
	at         int64
}

// timeRecords makes records with ties, leaps, and up to disorder of delay. Each
// value is a letter of its own.
func timeRecords(seed uint64, n int, disorder int64) (records []timeRecord) {
	random := rand.New(rand.NewPCG(seed, 1))
	var now int64
	for i := range n {
		if now += random.Int64N(4); random.IntN(15) == 0 {
			now += 25
		}
		key := []string{"", "a", "a\x00"}[random.IntN(3)]
		records = append(records, timeRecord{random.IntN(2) == 0, key, string(rune('Ā' + i)), max(now-random.Int64N(disorder+1), 0)})
	}
	return records
}

func (r timeRecord) send(d *weirtest.Driver, twoInputs bool) {
	if twoInputs && r.right {
		timeSend(d, timeRight, r.key, r.value, r.at)
	} else {
		timeSend(d, timeIn, r.key, r.value, r.at)
	}
}

type timeApp struct {
	build     func(*topology.Builder)
	stores    []string
	twoInputs bool
}

// timeApps are the stateful steps, each with the least retention that it allows.
func timeApps() map[string]timeApp {
	indexed, sides := []string{"sums", "sums-index"}, []string{"j-left", "j-right"}
	within := topology.Within{Before: 3 * milli, After: 8 * milli, Grace: 4 * milli}
	apps := map[string]timeApp{
		"join":       {innerJoinApp(within), sides, true},
		"left join":  {leftJoinApp(within), sides, true},
		"outer join": {outerJoinApp(within), sides, true},
		"time to live": {func(b *topology.Builder) {
			topology.Reduce(topology.From(b, timeIn), state.NewKeyValue("sums", serde.String(), serde.String(), state.TTL(8*milli)), timeConcat).To(timeOut)
		}, indexed, false},
	}
	for name, opts := range map[string][]topology.WindowOption{"": nil, " on close": {topology.OnClose()}} {
		apps["tumbling"+name] = timeApp{windowsApp(topology.Tumbling(10*milli, 4*milli), 4*milli, opts...), indexed, false}
		apps["hopping"+name] = timeApp{windowsApp(topology.Hopping(10*milli, 3*milli, 4*milli), 4*milli, opts...), indexed, false}
		apps["sliding"+name] = timeApp{windowsApp(topology.Sliding(6*milli, 4*milli), 16*milli, opts...), indexed, false}
		apps["sessions"+name] = timeApp{sessionsApp(topology.Sessions(5*milli, 4*milli), 9*milli, opts...), indexed, false}
	}
	for name, clock := range map[string]processor.Clock{"stream time": processor.StreamTime, "the wall clock": processor.WallClock} {
		apps["punctuation on "+name] = timeApp{punctuateApp(clock, 7*milli, punctuatePass), nil, false}
		apps["timers on "+name] = timeApp{func(b *topology.Builder) {
			timers := timersOn(clock)
			topology.Process(topology.From(b, timeIn), "set", func(c *processor.Context, k, _ string, _ func(string)) error {
				if clock == processor.WallClock {
					return timers.Set(c, k, c.Now().Add(15*milli))
				}
				return timers.Set(c, k, c.Timestamp().Add(5*milli))
			}, topology.Uses(timers))
			topology.MapValues(topology.FromTimers(b, timers), func(string, time.Time) (string, error) { return "fired", nil }).To(timeOut)
		}, []string{"timers"}, false}
	}
	return apps
}

func TestACrashAtAnyPointChangesNoResultOfAStepInTime(t *testing.T) {
	for name, app := range timeApps() {
		t.Run(name, func(t *testing.T) {
			run := func(seed uint64, opts ...weirtest.Option) []string {
				d := weirtest.New(t, app.build, append(opts, timersFromZero)...)
				for batch := range slices.Chunk(timeRecords(seed, 36, 20), 4) {
					d.Batch(func() {
						for _, r := range batch {
							r.send(d, app.twoInputs)
						}
					})
					d.Advance(10 * milli)
				}
				return coreRead(d, timeOut)
			}
			for seed := range uint64(3) {
				want := run(seed)
				require.NotEmpty(t, want)
				require.Equal(t, want, run(seed, weirtest.RandomCrashes(seed)), "seed %d", seed)
			}
		})
	}
}

func TestExpiredStateLeavesTheChangelog(t *testing.T) {
	for name, app := range timeApps() {
		if app.stores == nil {
			continue
		}
		t.Run(name, func(t *testing.T) {
			// After a leap in time, no more is left than if nothing had come before.
			left := func(records []timeRecord) int {
				d := weirtest.New(t, app.build, timersFromZero)
				for _, r := range append(records, timeRecord{false, "z", "z", 1e6}, timeRecord{true, "z", "z", 1e6}) {
					r.send(d, app.twoInputs)
				}
				d.Advance(time.Minute)
				return timeLive(d, map[string]bool{}, app.stores...)
			}
			assert.Equal(t, left([]timeRecord{{key: "z"}}), left(timeRecords(1, 150, 20)))
		})
	}
}

// timeFinals sends records that are all on time, and returns the letters in each final result.
func timeFinals(t *testing.T, build func(*topology.Builder), records []timeRecord) map[string]string {
	d := weirtest.New(t, build)
	for _, r := range append(slices.Clone(records), timeRecord{key: "z", at: 1e6}) {
		r.send(d, false)
	}
	finals := map[string]string{}
	for _, r := range weirtest.Read(d, timeOut) {
		require.NotContains(t, finals, r.Key)
		finals[r.Key] = string(slices.Sorted(slices.Values([]rune(r.Value))))
	}
	return finals
}

// timeCollect adds the records of a key in [first, last], if there are any, under a window's name.
func timeCollect(windows map[string]string, records []timeRecord, key string, first, last, end int64) {
	var sum strings.Builder
	for _, r := range records {
		if r.key == key && first <= r.at && r.at <= last {
			sum.WriteString(r.value)
		}
	}
	if sum.Len() > 0 {
		windows[fmt.Sprintf("%s[%d,%d]", key, first, end)] = sum.String()
	}
}

func TestFinalResultsHoldExactlyTheRecordsOfTheirWindows(t *testing.T) {
	const size, grace = 7, 12
	for seed := range uint64(30) {
		records := timeRecords(seed, 60, grace)
		hopping, sliding, sessions := map[string]string{}, map[string]string{}, map[string]string{}
		for _, r := range records {
			for start := int64(0); start <= r.at; start += 3 {
				timeCollect(hopping, records, r.key, start, start+size-1, start+size)
			}
			for _, start := range []int64{max(r.at-size, 0), r.at + 1} {
				timeCollect(sliding, records, r.key, start, start+size, start+size)
			}
			first, last := r.at, r.at
			for range records {
				for _, o := range records {
					if o.key == r.key && first-size <= o.at && o.at <= last+size {
						first, last = min(first, o.at), max(last, o.at)
					}
				}
			}
			timeCollect(sessions, records, r.key, first, last, last)
		}
		onClose := topology.OnClose()
		require.Equal(t, hopping, timeFinals(t, windowsApp(topology.Hopping(size*milli, 3*milli, grace*milli), grace*milli, onClose), records), "seed %d", seed)
		require.Equal(t, sliding, timeFinals(t, windowsApp(topology.Sliding(size*milli, grace*milli), (2*size+grace)*milli, onClose), records), "seed %d", seed)
		require.Equal(t, sessions, timeFinals(t, sessionsApp(topology.Sessions(size*milli, grace*milli), (size+grace)*milli, onClose), records), "seed %d", seed)
	}
}

func TestRetentionChangesNoResultOfSlidingWindows(t *testing.T) {
	for seed := range uint64(30) {
		run := func(retention time.Duration) []string {
			d := weirtest.New(t, windowsApp(topology.Sliding(5*milli, 2*milli), retention))
			for _, r := range timeRecords(seed, 100, 12) {
				r.send(d, false)
			}
			return coreRead(d, timeOut)
		}
		require.Equal(t, run(time.Hour), run(12*milli), "seed %d", seed)
	}
}

func TestALeftJoinEmitsEachPairAndEachUnmatchedRecordOnce(t *testing.T) {
	const grace = 4
	for seed := range uint64(30) {
		before, after := int64(seed%3)*3-1, int64(grace+1+seed%4)
		records := timeRecords(seed, 60, grace)
		want := map[string]bool{}
		for _, r := range records {
			alone := true
			for _, o := range records {
				if l, r := r, o; l.key == r.key && l.right != r.right {
					if l.right {
						l, r = r, l
					}
					if l.at-before <= r.at && r.at <= l.at+after {
						want[l.value+"+"+r.value], alone = true, false
					}
				}
			}
			if alone && !r.right {
				want[r.value+"+null"] = true
			}
		}
		d := weirtest.New(t, leftJoinApp(topology.Within{Before: time.Duration(before) * milli, After: time.Duration(after) * milli, Grace: grace * milli}))
		for _, r := range append(records, timeRecord{true, "z", "z", 1e6}) {
			r.send(d, true)
		}
		require.ElementsMatch(t, slices.Collect(maps.Keys(want)), weirtest.Values(d, timeOut), "seed %d", seed)
	}
}

func TestARecordThatFailsLeavesNoTraceInTime(t *testing.T) {
	within := topology.Within{Before: 3 * milli, After: 8 * milli, Grace: 4 * milli}
	type stream = topology.Stream[string, string]
	for name, step := range map[string]func(left, right stream){
		"sliding": func(left, right stream) {
			timeShow(topology.ReduceWindows(left.Merge(right), topology.Sliding(6*milli, 4*milli), timeWindowStore(16*milli), timeConcat, topology.OnClose()))
		},
		"sessions": func(left, right stream) {
			timeShow(topology.ReduceSessions(left.Merge(right), topology.Sessions(5*milli, 4*milli), timeSessionStore(9*milli), timeConcat, topology.OnClose()))
		},
		"join": func(left, right stream) { topology.OuterJoin(left, right, "j", within, timePair).To(timeOut) },
	} {
		run := func(records []timeRecord) []string {
			d := weirtest.New(t, func(b *topology.Builder) {
				b.OnFailure(processor.Skip())
				left, right := topology.From(b, timeIn), topology.From(b, timeRight)
				step(left, right)
				left.Merge(right).Peek(func(_, v string) error {
					if _, err := strconv.Atoi(v); err == nil {
						return errors.New("after the step has run")
					}
					return nil
				})
			}, weirtest.Quiet())
			for _, r := range records {
				r.send(d, true)
			}
			return coreRead(d, timeOut)
		}
		for seed := range uint64(10) {
			good, failing := timeRecords(seed, 60, 10), timeRecords(seed+100, 60, 10)
			var mixed []timeRecord
			for i, r := range failing {
				r.value = strconv.Itoa(i)
				mixed = append(mixed, r, good[i])
			}
			require.Equal(t, run(good), run(mixed), "%s, seed %d", name, seed)
		}
	}
}

package topology

import (
	"time"

	"github.com/weirstream/weir/internal/graph"
	"github.com/weirstream/weir/internal/record"
	"github.com/weirstream/weir/internal/stores"
	"github.com/weirstream/weir/internal/task"
	"github.com/weirstream/weir/processor"
)

// Punctuate calls f at intervals in each task that s passes through, and returns
// what f emits, with the clock's time as its timestamp. It takes no records from
// s: to share a store with a [Process], pass [Uses] to both.
//
// On stream time f runs after the first record, and then whenever stream time
// reaches another multiple of every. On the wall clock it runs every so long
// from when the task first opened. Calls that were missed are not made up for.
// The schedule is state, so a restart neither resets it nor repeats a call.
//
// A call is all or nothing, and one that fails follows the failure policy.
func Punctuate[K, V, R any](s Stream[K, V], name string, clock processor.Clock, every time.Duration,
	f func(c *processor.Context, now time.Time, emit func(K, R)) error, opts ...ProcessOption,
) Stream[K, R] {
	n := processNode(s.builder(), name, opts)
	n.Step.Kind, n.Clocked = "punctuate", n.Clocked || clock == processor.StreamTime
	n.After(s.port.Node)
	interval, err := stores.Millis("interval", every, time.Millisecond)
	if err != nil {
		n.Errorf("%w", err)
	}
	out := graph.NewPort[K, R](n)
	n.Step.Open = func(t *task.Task) {
		emit := newEmitter(t, out.Open(t)).record
		openOptions(t, opts)
		p := &punctuation{task: t, name: name, stage: "punctuate:" + name, every: interval, wall: clock == processor.WallClock}
		p.call = func(r *record.Record) error {
			return t.Outcome(f((*processor.Context)(t), time.UnixMilli(r.Timestamp).UTC(), emit))
		}
		if p.wall {
			p.last = t.Cell("wall-tick:" + name)
		} else {
			p.last = t.Cell("tick:" + name)
		}
		t.AddChore(p)
		t.AddStage(p.stage, p.call)
	}
	return Stream[K, R]{port: out, key: s.key, value: sameType[R](s.value), rekeyed: true}
}

// punctuation is the chore of [Punctuate].
type punctuation struct {
	task        *task.Task
	name, stage string
	every       int64
	wall        bool
	last        *task.Cell // when the last call was due, or the wall-clock schedule began
	call        func(*record.Record) error
}

func (p *punctuation) now() int64 {
	if p.wall {
		return p.task.Now().UnixMilli()
	}
	return p.task.StreamTime()
}

func (p *punctuation) Ready() bool {
	now, last := p.now(), p.last.Get()
	return now >= 0 && (last == task.Unset || now >= last+p.every)
}

// tick moves the schedule up to the clock, and reports whether a call is due.
func (p *punctuation) tick() (now int64, due bool) {
	now, last := p.now(), p.last.Get()
	switch {
	case !p.wall:
		p.last.Set(now - now%p.every)
	case last == task.Unset:
		p.last.Set(now)
		return now, false
	default:
		p.last.Set(now - (now-last)%p.every)
	}
	return now, true
}

func (p *punctuation) Run() error {
	now, due := p.tick()
	if !due {
		return nil
	}
	r := &record.Record{Key: []byte(p.name), Value: []byte{}, Timestamp: now, Offset: -1}
	p.task.Begin(&task.Origin{Stage: p.stage, Record: r})
	return p.call(r)
}

func (p *punctuation) Discard() error {
	p.tick()
	return nil
}

func (p *punctuation) Deadline() time.Time {
	if last := p.last.Get(); p.wall && last != task.Unset {
		return time.UnixMilli(last + p.every)
	}
	return time.Time{}
}

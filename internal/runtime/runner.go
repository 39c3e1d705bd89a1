package runtime

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime/pprof"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weirstream/weir/internal/engine/assign"
	"github.com/weirstream/weir/internal/engine/storage"
	"github.com/weirstream/weir/internal/engine/task"
	"github.com/weirstream/weir/internal/engine/waiting"
	"github.com/weirstream/weir/internal/observe/view"
	"github.com/weirstream/weir/internal/runtime/refusal"
	"github.com/weirstream/weir/internal/runtime/restore"
	"github.com/weirstream/weir/internal/runtime/wait"
)

// runnerEnv is what all runners of an instance use. It never changes.
type runnerEnv struct {
	open     func(*runner) error
	onOpened func()
	seeker   *seeker
	inbox    *inbox
	memory   *taskMemory
	working  *atomic.Int64 // counts the goroutines that run user code

	turnstile *wait.Turnstile // which a task passes to do units

	isCurrent func() bool  // whether the instance is sure to have its tasks still
	changed   *wait.Beacon // fired when that may have changed
	fail      func(error)  // stops the instance

	recheck func(context.Context) error // drops the tasks of a pattern's topic that is gone

	finishWithin time.Duration // how long a task may take to commit and close
	grace        time.Duration // how long a handler may take to return once it is dropped
	log          *slog.Logger
}

// runner is one opening of an active task: it opens, runs, and then either
// finishes with a commit or is dropped without one. It never opens again. If the
// instance still has the task, the slot makes a new runner.
//
// The slot's goroutine calls run. User code runs on a second one, the task's
// goroutine, so that a handler which never returns can be left behind.
type runner struct {
	env  *runnerEnv
	id   assign.Task
	name string
	plan *task.Plan

	// drop ends ctx, which is the handlers' context too. After that, no draft of
	// this runner enters a round. Any goroutine may call it.
	ctx  context.Context
	drop context.CancelFunc

	// The opener sets these. Others read them once it has submitted a draft or set opened.
	inputs      []*input             // one per source; nil where the topic lacks the partition
	baseSeq     uint64               // what the bookmarks of this opening count from
	checkpoints []storage.Checkpoint // one per store; the applier's from then on
	task        *task.Task
	opened      atomic.Pointer[time.Time]

	follower *restore.Follower // restores the stores during the opening

	// For the task's goroutine. It reads attention between any two units, and the
	// others when that is set: see poke.
	wake       wait.Nudge
	attention  atomic.Bool
	sealWanted atomic.Bool
	finishing  atomic.Bool
	applied    atomic.Uint64 // the number of the last draft in storage
	unapplied  atomic.Int64  // bytes of sealed drafts that are not

	// For the status and for queries.
	cached   atomic.Int64 // bytes
	position atomic.Pointer[position]

	// These describe the open draft, and belong to the task's goroutine.
	noted          bool      // the inbox knows that it has work
	firstTimestamp int64     // of its first record
	movedSince     time.Time // since when it has had nothing but moved offsets

	sealed   []*draft       // not yet committed; guarded by the inbox's mutex
	inFlight sync.WaitGroup // the rounds and applies that hold the task
}

// position is what local storage reflects: the last draft that was applied. It is never modified.
type position struct {
	view.Position
	committed []int64 // by source
	backlog   task.Backlog
	delay     time.Duration // from the request to commit those offsets until they were shown
}

func newRunner(life context.Context, env *runnerEnv, id assign.Task, plan *task.Plan, follower *restore.Follower) *runner {
	r := &runner{
		env: env, id: id, name: fmt.Sprintf("%s[%d]", id.Sub, id.Partition), plan: plan,
		follower: follower, wake: wait.NewNudge(),
	}
	opening, drop := context.WithCancel(life)
	r.ctx = waiting.With(opening, waiting.In(life).Task(opening, id))
	r.drop = drop
	context.AfterFunc(r.ctx, r.poke)
	return r
}

func (r *runner) dropped() bool { return r.ctx.Err() != nil }

// running reports whether the task is open, and has not been dropped.
func (r *runner) running() bool { return r.opened.Load() != nil && !r.dropped() }

// poke makes the task's goroutine look at its flags, whether it works or rests.
func (r *runner) poke() {
	r.attention.Store(true)
	r.wake.Send()
}

// askToSeal makes the task submit its open draft after the unit in hand.
func (r *runner) askToSeal() {
	r.sealWanted.Store(true)
	r.poke()
}

// finish makes the task commit its work and close, and does not wait for that. A
// task that takes too long is dropped.
func (r *runner) finish() {
	if r.dropped() {
		return
	}
	if already := r.finishing.Swap(true); already {
		return
	}
	r.poke()
	if r.opened.Load() == nil { // it has no work to lose
		r.drop()
		return
	}
	timer := time.AfterFunc(r.env.finishWithin, func() {
		r.env.log.Warn("a task did not finish in time; its uncommitted work will be done again", "task", r.name)
		r.drop()
	})
	context.AfterFunc(r.ctx, func() { timer.Stop() })
}

// run returns once nothing of this opening can reach Kafka or the disk.
func (r *runner) run() {
	defer r.close()
	if err := r.env.open(r); err != nil {
		switch {
		case errors.Is(err, restore.ErrBehind): // the next opening rebuilds the store
			_ = wait.Sleep(r.ctx, time.Second)
		case !r.dropped():
			r.fail(refusal.TagKafka(fmt.Errorf("open task %s: %w", r.name, err)))
		}
		return
	}
	r.env.onOpened()

	returned := make(chan struct{})
	r.env.working.Add(1)
	go pprof.Do(r.ctx, pprof.Labels("weir.task", r.name), func(context.Context) {
		defer close(returned)
		defer r.env.working.Add(-1)
		r.runTask()
	})
	<-r.ctx.Done()
	select {
	case <-returned:
	case <-time.After(r.env.grace):
		r.env.log.Warn("a handler ignores its context and is left behind; nothing that it does will commit", "task", r.name)
	}
}

// close keeps new rounds from taking the task, and waits for those that have.
func (r *runner) close() {
	r.drop()
	r.env.inbox.forget(r)
	r.inFlight.Wait()
}

// runTask is the task's goroutine.
func (r *runner) runTask() {
	defer r.closeInputs()
	defer r.task.Close()
	defer r.drop()
	returned := false
	defer func() {
		if !returned {
			r.env.fail(fmt.Errorf("task %s: a step called runtime.Goexit, as testing's FailNow does: return an error instead", r.name))
		}
	}()
	err := r.work()
	returned = true
	if r.dropped() {
		return
	}
	if err != nil {
		r.fail(err)
	}
	r.seal()             // what came before a failure stands
	_ = r.awaitApplied() // if it is dropped first, the next owner does that work again
}

// fail stops the instance, once that is known to hold the task still. What a
// former owner runs into, such as input that its successor has trimmed, is no fault.
func (r *runner) fail(err error) {
	if r.plan.Matched {
		_ = r.env.recheck(r.ctx) // unless it drops the task, err stands
	}
	if !r.env.isCurrent() {
		r.env.log.Warn("a task has failed, which stops the app unless another instance has taken it over", "task", r.name, "err", err)
	}
	_ = r.env.changed.Until(r.ctx, r.env.isCurrent) // or until the task is dropped
	if !r.dropped() {
		r.env.fail(err)
	}
}

func (r *runner) closeInputs() {
	for _, in := range r.inputs {
		if in != nil {
			in.Close()
			in.grown.closeCarried()
		}
	}
}

// submit hands a draft to the committer, or with nil, tells it that there is none.
func (r *runner) submit(d *task.Draft) {
	const overhead = 256 // so that a draft without records counts too
	var sealed *draft
	if d != nil {
		sealed = &draft{Draft: d, bytes: int64(d.Log.Bytes()) + overhead, firstTimestamp: r.firstTimestamp}
		sealed.anchors = anchorsAt(r.inputs, d.Offsets)
		sealed.carries = r.noteCarried(d)
		r.unapplied.Add(sealed.bytes)
	}
	r.env.inbox.submit(r, sealed)
}

// awaitApplied waits until every sealed draft has committed and is in storage. It
// returns an error if the task is dropped.
func (r *runner) awaitApplied() error {
	r.env.inbox.hurry(1)
	defer r.env.inbox.hurry(-1)
	for r.unapplied.Load() > 0 && !r.dropped() {
		<-r.wake
	}
	return r.ctx.Err()
}

// showPosition tells queries and the status that the stores now reflect d.
func (r *runner) showPosition(d *task.Draft, delay time.Duration) {
	offsets := make(map[string]int64, len(d.Offsets))
	for i, offset := range d.Offsets {
		topic := r.plan.Sources[i].Topic
		if offset < 0 || topic == r.plan.Replay {
			continue
		}
		// A record that waits in a step has its offset committed, but no result yet.
		if held, ok := d.Backlog.Offsets[topic]; ok {
			offset = min(offset, held)
		}
		offsets[topic] = offset
	}
	changelogs := make([]int64, len(r.checkpoints))
	for i, at := range r.checkpoints {
		changelogs[i] = at.Offset
	}
	if before := r.position.Load(); before != nil && slices.Equal(before.committed, d.Offsets) {
		delay = before.delay // A commit in which only a timer fired says nothing of the offsets' age.
	}
	shown := view.Position{Offsets: offsets, Cells: d.Cells, Changelogs: changelogs}
	r.position.Store(&position{Position: shown, committed: d.Offsets, backlog: d.Backlog, delay: delay})
}

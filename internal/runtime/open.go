package runtime

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	"github.com/weirstream/weir/internal/engine/storage"
	"github.com/weirstream/weir/internal/engine/task"
	"github.com/weirstream/weir/internal/engine/waiting"
	"github.com/weirstream/weir/internal/format/record"
	"github.com/weirstream/weir/internal/kafka"
	"github.com/weirstream/weir/internal/meta"
	"github.com/weirstream/weir/internal/runtime/orders"
	"github.com/weirstream/weir/internal/runtime/provision"
	"github.com/weirstream/weir/internal/runtime/refusal"
)

// opener brings tasks to where their last commit left them. It never changes,
// and each slot's goroutine uses it for its own task.
type opener struct {
	cluster   *kafka.Cluster
	fetcher   *kafka.Fetcher
	db        *storage.DB
	topics    *provision.Topics
	app       string
	seeker    *seeker
	orders    *orders.Follower
	policy    refusal.Policy
	unitBytes int

	announce     func() // a task has begun to restore
	awaitGlobals func(context.Context) error
	log          *slog.Logger
}

// open makes a runner's task. It runs no user code.
//
//  1. Read the committed offsets, waiting for any transaction that holds some.
//     An earlier owner can commit nothing after that: its offsets were either
//     pending, and have been waited for, or will be refused.
//  2. So the changelogs' high watermarks, taken now, lie past all that was
//     committed. Restore up to them.
//  3. If an input has no offset of ours, commit one. Until then a start such as
//     "latest" would move with every crash, and skip what had arrived meanwhile.
func (o *opener) open(r *runner) error {
	ctx := r.ctx
	if err := o.topics.CheckCommands(ctx); err != nil {
		return err
	}
	if err := o.topics.AwaitTask(ctx, r.id); err != nil {
		return err
	}
	parts := o.makeInputs(r)
	if len(parts) == 0 && r.plan.Matched { // its topic has just gone, and the next opening waits for it
		r.drop()
		return ctx.Err()
	}

	const awaitPending = true
	committed, err := meta.Offsets(ctx, o.cluster, o.app, awaitPending, parts...) // step 1
	if err != nil {
		return err
	}
	start, err := o.findStart(r, committed)
	if err != nil {
		return err
	}

	r.checkpoints, err = r.follower.Restore(ctx, r.id, o.announce) // step 2
	if err != nil {
		return err
	}
	if len(committed) == 0 {
		if err := o.refuseOrphanedState(r); err != nil {
			return err
		}
	}

	if start.Log.Len() > 0 { // step 3
		r.submit(start)
		if err := r.awaitApplied(); err != nil {
			return err
		}
	}
	globals := waiting.In(ctx).Note(waiting.Restore, "read the global tables")
	globals.Set(nil)
	if err := o.awaitGlobals(ctx); err != nil {
		return err
	}
	globals.Clear()
	if err := o.orders.CatchUp(ctx, start.Cells); err != nil {
		return err
	}
	return o.build(r, start.Offsets, start.Cells)
}

// makeInputs sets a runner's inputs, which do not read yet, and returns their partitions.
func (o *opener) makeInputs(r *runner) (parts []record.Partition) {
	r.inputs = make([]*input, len(r.plan.Sources))
	for i, source := range r.plan.Sources {
		topic := o.topics.Get(source.Topic)
		// Without state, a task's topics may differ in size. A pattern may have none.
		if topic != nil && r.id.Partition < topic.Partitions {
			r.inputs[i] = &input{fetcher: o.fetcher, wake: r.wake, waits: waiting.In(r.ctx), source: source, topic: topic, partition: r.id.Partition}
			parts = append(parts, r.inputs[i].part())
		}
	}
	return parts
}

// findStart returns a draft with the offsets and clocks at which the task begins,
// and sets the runner's baseSeq. The draft's log has a note for each input that
// has no offset of ours yet.
func (o *opener) findStart(r *runner, committed map[record.Partition]meta.Committed) (*task.Draft, error) {
	start := &task.Draft{Log: new(record.Log), Offsets: make([]int64, len(r.inputs))}
	var lastSeq uint64
	for i, in := range r.inputs {
		if in == nil {
			start.Offsets[i] = -1
			continue
		}
		c, found, err := o.committedFor(r, in, committed)
		if err != nil {
			return nil, err
		}
		o.watchGrowth(r, in, c.Carry())
		if found {
			start.Offsets[i], err = o.seeker.resume(in, c)
		} else {
			start.Offsets[i], err = o.seeker.begin(r.ctx, in)
		}
		if err != nil {
			return nil, err
		}
		// Bookmarks can differ after a change of the topology. The newest has the clocks.
		if c.Bookmark != nil && c.Bookmark.Seq >= lastSeq {
			lastSeq = c.Bookmark.Seq
			start.Cells = c.Bookmark.Cells
		}
		if !found || c.Foreign() || c.TopicID() != in.topicID() {
			o.topics.NoteOpened(start.Log, in.topic, in.partition, in.topicID())
		}
	}
	r.baseSeq = lastSeq + 1
	return start, o.beginLoads(r.ctx, r.inputs, committed, start)
}

// refuseOrphanedState is for a task that has no offsets at all. If it has state,
// it has lost them, even if the notes that would say so are gone too.
func (o *opener) refuseOrphanedState(r *runner) error {
	for _, s := range r.plan.Stores {
		empty := true
		err := o.db.Scan(storage.ID{Store: s.Name, Partition: r.id.Partition}, nil, nil, false, func(storage.Entry) bool {
			empty = false
			return false
		})
		if err != nil {
			return err
		}
		if empty {
			continue
		}
		problem := fmt.Sprintf("changelog %s[%d] has data, but no offset says which input it reflects", s.Changelog, r.id.Partition)
		effect := "begin at the source's start position with that state, which may count records twice"
		if err := o.policy.Refuse(refusal.AllowMissingOffsets, problem, effect); err != nil {
			return err
		}
	}
	return nil
}

// build starts the inputs at offsets, and makes the task.
func (o *opener) build(r *runner, offsets []int64, cells map[string]int64) error {
	env := task.Env{
		Context: r.ctx, Partition: r.id.Partition, Inputs: make([]task.Input, len(r.inputs)), Cells: cells, DB: o.db,
		Logger: o.log.With("task", r.name), UnitBytes: o.unitBytes, Topic: o.topics.LookUp, Now: time.Now, Wake: r.wake.Send,
		Measure: kafka.Measure, Orders: o.orders.ForTasks(),
	}
	for i, in := range r.inputs {
		if in != nil {
			in.MoveTo(offsets[i])
		}
	}
	if err := o.giveInputs(r, env.Inputs); err != nil {
		r.closeInputs()
		return err
	}
	t, err := task.New(r.plan, env)
	if err != nil {
		r.closeInputs()
		return err
	}
	r.task = t
	opening := &task.Draft{Offsets: offsets, Cells: cells, Backlog: t.Backlog()}
	r.noteCarried(opening)
	r.showPosition(opening, 0)
	r.opened.Store(new(time.Now())) // last, since it tells other goroutines that the rest is set
	return nil
}

package runtime

import (
	"cmp"
	goruntime "runtime"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/weirstream/weir/internal/engine/storage"
	"github.com/weirstream/weir/internal/format/record"
	"github.com/weirstream/weir/internal/observe/view"
	"github.com/weirstream/weir/internal/runtime/restore"
	"github.com/weirstream/weir/internal/runtime/wait"
)

// applier does step 5 of the commit protocol: it brings committed drafts to local
// storage, while the next round runs. It belongs to the goroutine that calls
// run. Only that one, and those that it waits for, write the stores of a running task.
type applier struct {
	committed <-chan outcome
	batches   []*storage.Batch // all empty between calls
	shown     *shownState
	inbox     *inbox
	watch     *changelogWatch
	runners   func() []*runner
	isCurrent func() bool // whether the instance is sure to have its tasks still

	changed  *wait.Beacon
	markDue  wait.Nudge
	fail     func(error)       // stops the instance and drops its tasks
	onCommit func(view.Commit) // may be nil
	point    testPoint
}

// outcome is a round that has committed. Its tasks are held until it is applied.
type outcome struct {
	contributions []contribution
	ends          map[record.Partition]int64 // where its records ended
	began, ended  time.Time
	asked         time.Time // when the brokers were asked to commit it
}

// run returns when the committer has.
func (a *applier) run() {
	tick := time.NewTicker(restore.FreshEvery)
	defer tick.Stop()
	for {
		select {
		case round, ok := <-a.committed:
			if !ok {
				return
			}
			a.apply(round)
		case checked := <-a.watch.checked:
			a.anchor(checked)
		case <-tick.C:
			a.refresh()
		}
	}
}

// apply writes a round, and lets its tasks go on. It does so also for a task that
// was dropped meanwhile: the data is committed, and the task's next opening waits.
func (a *applier) apply(round outcome) {
	err := a.write(round)
	if err != nil {
		a.fail(err)
	}
	a.point.reach("applied")
	a.count(round)
	for _, c := range round.contributions {
		r := c.runner
		if err == nil { // from here on, the task reads these writes from storage
			r.applied.Store(c.last().Seq)
		}
		for _, d := range c.drafts {
			d.Release()
			r.unapplied.Add(-d.bytes)
		}
		if r.plan.Tracked {
			a.markDue.Send()
		}
		r.poke()
		r.inFlight.Done()
	}
	a.changed.Fire()
}

// applyBytes is the size from which a batch takes no further task's writes. Pebble copies a
// batch, and keeps a very large one beside its write buffers, where no budget counts it.
const applyBytes = 1 << 20

// newApplyBatches returns as many batches as the applier writes at once. Writing takes up
// to a seventh of an app's CPU time, so one goroutine could not keep up with many cores.
func newApplyBatches(db *storage.DB) []*storage.Batch {
	batches := make([]*storage.Batch, max(goruntime.GOMAXPROCS(0)/4, 2))
	for i := range batches {
		batches[i] = db.NewBatch()
	}
	return batches
}

// write puts each task's part of a round in one batch, so that after a crash each store
// matches its checkpoint. No two tasks share a store, so their batches may land in any order.
func (a *applier) write(round outcome) error {
	for groups := range slices.Chunk(groupByBytes(round.contributions), len(a.batches)) {
		_ = sideBySide(len(groups), func(i int) error { // filling cannot fail
			for _, c := range groups[i] {
				a.fill(a.batches[i], c, round)
			}
			return nil
		})
		if len(groups) > 1 {
			a.point.reach("filled several batches")
		}
		if err := a.show(groups, round.asked); err != nil {
			return err
		}
	}
	return nil
}

// groupByBytes divides contributions into those that share a batch.
func groupByBytes(contributions []contribution) (groups [][]contribution) {
	first, bytes := 0, 0
	for n, c := range contributions {
		for _, d := range c.drafts {
			bytes += d.WrittenBytes
		}
		if last := n == len(contributions)-1; last || bytes >= applyBytes {
			groups = append(groups, contributions[first:n+1])
			first, bytes = n+1, 0
		}
	}
	return groups
}

// sideBySide calls f with each number below n, all at once. A small round starts no goroutine.
func sideBySide(n int, f func(int) error) error {
	var others errgroup.Group
	for i := 1; i < n; i++ {
		others.Go(func() error { return f(i) })
	}
	err := f(0)
	return cmp.Or(others.Wait(), err)
}

// fill adds a contribution's writes and checkpoints to a batch.
func (a *applier) fill(batch *storage.Batch, c contribution, round outcome) {
	c.writes(batch.Put)
	r := c.runner
	for i := range r.plan.Stores {
		if end, written := round.ends[r.changelog(i)]; written {
			advance(&r.checkpoints[i], end)
			checkpoint(batch, r, i, round.began)
			a.watch.note(r, i)
		}
	}
}

// show commits the batches, which hold those contributions, and shows them to queries and watches.
func (a *applier) show(groups [][]contribution, asked time.Time) error {
	a.shown.mu.Lock()
	defer a.shown.mu.Unlock()
	if err := sideBySide(len(groups), func(i int) error { return a.batches[i].Commit() }); err != nil {
		return err
	}
	for _, contributions := range groups {
		for _, c := range contributions {
			before := c.runner.position.Load()
			c.runner.showPosition(c.last().Draft, time.Since(asked))
			if before != nil && len(a.shown.watchers) > 0 { // a task's first commit writes no store
				a.tellWatchers(c, before.Changelogs)
			}
		}
	}
	return nil
}

// tellWatchers shows a contribution, given where the task's changelogs ended before it.
func (a *applier) tellWatchers(c contribution, before []int64) {
	r := c.runner
	for i, store := range r.plan.Stores {
		if r.checkpoints[i].Offset == before[i] {
			continue
		}
		id := storage.ID{Store: store.Name, Partition: r.id.Partition}
		for w := range a.shown.watchers {
			w.see(view.Written{Store: id, From: before[i], To: r.checkpoints[i].Offset, Entries: c.writes})
		}
	}
}

// advance moves a checkpoint to where a round's records ended.
func advance(at *storage.Checkpoint, end int64) {
	if end <= at.Offset {
		// The log was cut short, under a later epoch than the anchor's. So that epoch
		// ended before the old offset, which the watch or the next opening will find.
		at.Anchor.Offset = max(at.Anchor.Offset, at.Offset)
	}
	at.Offset = end
}

// anchor gives checkpoints the anchors that the watch has found.
func (a *applier) anchor(checked []*anchoring) {
	for _, found := range checked {
		r := found.runner
		if held := a.inbox.hold(r); !held {
			continue
		}
		defer r.inFlight.Done() // after the batch, which must not overwrite a next role's checkpoint
		at := &r.checkpoints[found.store]
		outdated := at.Anchor != found.before
		if !outdated && found.Anchor != found.before {
			at.Anchor = found.Anchor
			checkpoint(a.batches[0], r, found.store, time.UnixMilli(at.Fresh))
		}
		if outdated || at.Anchor.Offset != at.Offset {
			a.watch.note(r, found.store)
		}
	}
	_ = a.batches[0].Commit() // a fault stops the instance
}

// checkpoint adds a store's checkpoint to a batch, saying that it was current at fresh.
func checkpoint(batch *storage.Batch, r *runner, store int, fresh time.Time) {
	r.checkpoints[store].Fresh = fresh.UnixMilli()
	batch.SetCheckpoint(storage.ID{Store: r.plan.Stores[store].Name, Partition: r.id.Partition}, r.checkpoints[store])
}

// refresh notes that the stores of running tasks are current, so that an idle
// one is not rebuilt for its age.
func (a *applier) refresh() {
	now := time.Now() // before the check, which then vouches for this moment
	if !a.isCurrent() {
		return
	}
	for _, r := range a.runners() {
		if held := a.inbox.hold(r); held {
			defer r.inFlight.Done() // after the batch, which must not overwrite a next role's checkpoint
			for i := range r.checkpoints {
				checkpoint(a.batches[0], r, i, now)
			}
		}
	}
	_ = a.batches[0].Commit() // a fault stops the instance
}

// count reports a round to the metrics. Its drafts must not have been released.
func (a *applier) count(round outcome) {
	if a.onCommit == nil {
		return
	}
	commit := view.Commit{Took: round.ended.Sub(round.began)}
	for _, c := range round.contributions {
		for _, d := range c.drafts {
			commit.Records += d.Log.Len()
			commit.Bytes += d.Log.Bytes()
			if d.firstTimestamp > 0 {
				commit.Ages = append(commit.Ages, round.ended.Sub(time.UnixMilli(d.firstTimestamp)))
			}
		}
	}
	a.onCommit(commit)
}

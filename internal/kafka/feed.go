package kafka

import (
	"slices"
	"time"
)

// feed is the side of a Reader that the fetcher fills. The consumer never
// keeps a pointer into its queue, so the queue can be dropped and fetched again.
type feed struct {
	queue  [][]byte // runs of committed data batches, still compressed
	used   int      // bytes of queue[0] that have been opened
	queued int      // the capacity of the queue's buffers
	taken  int64    // the consumer has every record before this offset
	next   int64    // and the queue every one from there to this
	want   int      // what to ask for if its batches exceed its share, or 0

	lent    bool      // the consumer is reading the queue
	hungry  bool      // the consumer has found the queue empty
	evicted bool      // the queue was dropped, and is not refilled until the consumer asks
	touched time.Time // when the queue was last filled or read
	failure error     // what follows the queue, for good
	closed  bool

	source  *source // nil while it has no leader
	epoch   int32   // the leader's
	run     trouble
	retryAt time.Time
}

// lend returns the reader's first queued batch and the first offset wanted of
// it. If there is none, it returns where the feed has got to and what ended it.
func (f *Fetcher) lend(r *Reader) (batch, int64, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	r.touched = time.Now()
	if len(r.queue) > 0 {
		r.lent = true
		b := batch(r.queue[0][r.used:])
		return b[:b.size()], r.taken, nil
	}
	r.news.Store(false)
	r.taken, r.hungry, r.evicted = r.next, true, false
	r.source.nudge()
	return nil, r.next, r.failure
}

// giveBack ends a loan, by which the consumer took the records before an offset.
func (f *Fetcher) giveBack(r *Reader, b batch, upTo int64) {
	f.mu.Lock()
	defer f.mu.Unlock()
	r.lent, r.taken = false, upTo
	if upTo >= b.next() {
		r.used += len(b)
	}
	if r.used == len(r.queue[0]) {
		wasFull := f.queued >= f.quarter
		f.dequeue(r, 1)
		r.source.nudge()
		if wasFull && f.queued < f.quarter {
			f.nudgeAll()
		}
	}
}

// lendAll returns the reader's queue and the first offset wanted of it, until endLoan.
func (f *Fetcher) lendAll(r *Reader) (runs [][]byte, from int64) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if runs, r.lent = slices.Clone(r.queue), true; len(runs) > 0 {
		runs[0] = runs[0][r.used:]
	}
	return runs, r.taken
}

func (f *Fetcher) endLoan(r *Reader) {
	f.mu.Lock()
	defer f.mu.Unlock()
	r.lent = false
}

func (f *Fetcher) enqueue(r *Reader, batches []byte) {
	buf := append(getBuffer(len(batches)), batches...)
	r.queue = append(r.queue, buf)
	r.queued += cap(buf)
	f.queued += int64(cap(buf))
	r.hungry = false
}

func (f *Fetcher) dequeue(r *Reader, n int) {
	for _, buf := range r.queue[:n] {
		r.queued -= cap(buf)
		f.queued -= int64(cap(buf))
		putBuffer(buf)
	}
	r.queue, r.used = slices.Delete(r.queue, 0, n), 0
}

// evict drops the queues that hold more than keep bytes and are not being
// read, until all queues together hold less than target.
func (f *Fetcher) evict(now time.Time, keep int, target int64) {
	for r := range f.readers {
		if f.queued < target {
			f.nudgeAll()
			return
		}
		if r.queued > keep && !r.lent && r.failure == nil && now.Sub(r.touched) >= stuckAfter {
			f.dequeue(r, len(r.queue))
			r.next, r.evicted = r.taken, true
		}
	}
}

package task

import (
	"fmt"
	"time"
)

// StreamTimeCell names the cell that holds a task's stream time.
const StreamTimeCell = "stream-time"

// Observe advances a clock to the event time of the record in hand. A time that
// no clock may take fails the record.
func (t *Task) Observe(clock *Cell) error {
	ts := t.frame.timestamp
	if ts < 0 {
		return Permanent(fmt.Errorf("its timestamp %d is before 1970, and the topology depends on time: give the topic a timestamp extractor", ts))
	}
	clock.quiet = time.Time{}
	if ts <= clock.value {
		return nil
	}
	// What is not past stream time has been checked before.
	if ts > t.clock.value && ts > t.Now().Add(t.plan.MaxAhead).UnixMilli() {
		return Permanent(fmt.Errorf("its timestamp %s is more than %s ahead of the clock, and would close windows early: fix the producer, or raise Builder.MaxClockSkew",
			formatMillis(ts), t.plan.MaxAhead))
	}
	clock.Advance(min(ts, t.horizon().Clocks))
	return nil
}

// WhenIdle lets the plan's idle timeout, if it has one, move a clock. Next
// returns the earliest time that something waits for the clock to reach, or
// false if nothing does.
func (t *Task) WhenIdle(clock *Cell, next func() (int64, bool)) {
	if t.plan.IdleTimeout == 0 {
		return
	}
	i := Local(t, &t.plan.IdleTimeout, func() *idler {
		i := &idler{task: t}
		t.AddChore(i)
		return i
	})
	i.waiters = append(i.waiters, waiter{clock, next})
}

// idlePoll is how often an idle timeout that has passed looks again whether the
// task has caught up.
const idlePoll = 100 * time.Millisecond

// idler moves clocks that no record moves. A clock goes to the next time that
// is waited for once the task is known to have had no input left a timeout
// after both that time and the clock's last record. So it never passes the wall
// clock, and never goes further than is needed.
//
// The earliest of all waiters goes first, since what it releases may belong in
// the window of a later step.
type idler struct {
	task    *Task
	waiters []waiter

	// What Ready found.
	clock *Cell
	to    int64
	at    time.Time
}

type waiter struct {
	clock *Cell
	next  func() (int64, bool)
}

func (i *idler) Ready() bool {
	now, timeout := i.task.Now(), i.task.plan.IdleTimeout
	i.clock, i.at = nil, time.Time{}
	for _, w := range i.waiters {
		if w.clock.quiet.IsZero() {
			w.clock.quiet = now
		}
		switch to, ok := w.next(); {
		case !ok:
		case to <= w.clock.value: // its own chore is about to run
			i.clock = nil
			return false
		case i.clock == nil || to < i.to:
			i.clock, i.to = w.clock, to
		}
	}
	if i.clock == nil {
		return false
	}
	if i.at = time.UnixMilli(i.to); i.at.Before(i.clock.quiet) {
		i.at = i.clock.quiet
	}
	i.at = i.at.Add(timeout)
	return !now.Before(i.at) && !i.task.CaughtUp().Before(i.at)
}

func (i *idler) Run() error {
	i.clock.Advance(i.to)
	return nil
}

func (i *idler) Discard() error { return nil } // Run does not fail

func (i *idler) Deadline() time.Time {
	if now := i.task.Now(); !i.at.IsZero() && !now.Before(i.at) {
		return now.Add(idlePoll)
	}
	return i.at
}

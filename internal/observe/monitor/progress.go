package monitor

import (
	"fmt"
	"slices"
	"time"

	"github.com/weirstream/weir/internal/engine/assign"
	"github.com/weirstream/weir/internal/engine/progress"
	"github.com/weirstream/weir/internal/engine/task"
	"github.com/weirstream/weir/internal/engine/waiting"
	"github.com/weirstream/weir/internal/observe/view"
)

// Task is one task, and how it gets on.
type Task struct {
	view.TaskStatus
	Inputs []Input
	// Stalled is how long it has been in one handler, or has had input waiting
	// and committed none. Waiting for another task, or for the end of a pause, does not count.
	Stalled time.Duration
	// InHandler is how long it has been in the unit of its Glance.
	InHandler time.Duration
	// Waits is never empty once Stalled has reached ShownAfter.
	Waits []waiting.Wait

	paused  time.Duration // how long it has left its input unread for the sake of other tasks
	excused bool          // it does so now, for their sake or an operator's
}

// Name is like "orders[3]".
func (t *Task) Name() string { return TaskName(t.Task) }

// LagKnown reports whether the task runs, and knows where each of its inputs ends.
// The lag ends at an open transaction, so what lies behind one is not counted.
func (t *Task) LagKnown() bool {
	unheard := slices.ContainsFunc(t.Inputs, func(in Input) bool { return in.Unknown })
	hidden := slices.ContainsFunc(t.Waits, func(w waiting.Wait) bool { return w.On == waiting.Transaction })
	return t.Phase == view.Running && !unheard && !hidden
}

// TaskName is like "orders[3]".
func TaskName(id assign.Task) string { return fmt.Sprintf("%s[%d]", id.Sub, id.Partition) }

// Input is one input partition.
type Input struct {
	view.InputStatus
	Sink   string        // the sink that reads it, if any
	Lag    int64         // offsets from the committed one to the end
	Behind time.Duration // about how old the first of them is
	// Unknown says that its leader has not said lately where it ends. Lag may then be too low.
	Unknown bool
}

// course is what earlier looks saw of one opening of a task.
type course struct {
	opened time.Time
	unit   standstill
	task   standstill
	paused standstill
	inputs []standstill
	drift  drift // this alone passes on to the next opening
}

// standstill times how long a number has stayed the same while it should not.
type standstill struct {
	value int64
	since time.Time
}

func (s *standstill) see(value int64, due bool, now time.Time) time.Duration {
	if !due {
		*s = standstill{}
		return 0
	}
	if s.since.IsZero() || value != s.value {
		*s = standstill{value, now}
	}
	return now.Sub(s.since)
}

// seeLate is see for a number whose changes show only after a delay. A new value is
// timed from when it may have come about, but not from before the last one.
func (s *standstill) seeLate(value int64, delay time.Duration, due bool, now time.Time) time.Duration {
	if due && !s.since.IsZero() && value != s.value {
		*s = standstill{value, now.Add(-min(delay, now.Sub(s.since)))}
	}
	return s.see(value, due, now)
}

// judge compares a look at a task with the earlier ones. Held says that an operator has paused one of its inputs.
func (p *course) judge(plan *task.Plan, status view.TaskStatus, held bool, now time.Time) Task {
	t := Task{TaskStatus: status}
	if len(p.inputs) != len(status.Inputs) {
		p.inputs = make([]standstill, len(status.Inputs))
	}
	var committed, lag int64
	for i, status := range status.Inputs {
		in := Input{InputStatus: status, Lag: max(status.End-status.Committed, 0)}
		in.Unknown = status.End < 0 || now.Sub(status.Heard) >= ShownAfter
		if step := plan.Sources[0].Step; isSink(step) {
			in.Sink = step.Name
		}
		// No timestamp is at hand for records that are read and not committed, as
		// when commits fail. They are at least as old as the standstill.
		in.Behind = p.inputs[i].see(in.Committed, in.Lag > 0, now)
		if in.Lag > 0 && in.Timestamp > 0 {
			in.Behind = max(in.Behind, now.Sub(time.UnixMilli(in.Timestamp)))
		}
		t.Inputs, committed, lag = append(t.Inputs, in), committed+in.Committed, lag+in.Lag
	}
	t.InHandler = p.unit.see(int64(status.Glance.Units), status.Glance.Busy, now)
	paused := lag > 0 && t.waitsForOthers(plan)
	t.paused = p.paused.see(committed, paused, now)
	uncommitted := slices.ContainsFunc(t.Inputs, func(in Input) bool { return in.Position > in.Committed })
	t.excused = paused || held && !uncommitted
	due := lag > 0 && !t.excused || status.Glance.Retrying != nil
	t.Stalled = max(t.InHandler, p.task.seeLate(committed, status.CommitDelay, due, now))
	return t
}

// waitsForOthers reports whether the task leaves its input unread on purpose: it is
// too far ahead, or an earlier record may yet come from a repartition. The task to
// look at is then the one that it waits for.
func (t *Task) waitsForOthers(plan *task.Plan) bool {
	if t.Clock == nil {
		return false
	}
	hold := t.Clock.Hold
	awaitsTurn := plan.Ordered && hold != nil && hold.Reason != progress.Holding && hold.Task != t.Task
	if !t.Clock.Waiting && !awaitsTurn {
		return false
	}
	// Neither keeps it from committing what it has read, nor from reading its repartitions.
	return !slices.ContainsFunc(t.Inputs, func(in Input) bool {
		internal := slices.ContainsFunc(plan.Sources, func(s *task.Source) bool { return s.Topic == in.Topic && s.Internal })
		return in.Position > in.Committed || internal && in.Lag > 0
	})
}

// isSink reports whether a step writes to a store that holds its position.
func isSink(step *task.Step) bool { return step.Kind == "sql" || step.Kind == "store" }

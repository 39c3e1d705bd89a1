package monitor

import (
	"fmt"
	"time"

	"github.com/weirstream/weir/internal/task"
	"github.com/weirstream/weir/internal/view"
)

// Task is one task, and how it gets on.
type Task struct {
	view.TaskStatus
	Inputs []Input
	// Stalled is how long it has been in one handler, or has had input waiting
	// and committed none.
	Stalled time.Duration
	// InHandler is how long it has been in the unit of its Glance.
	InHandler time.Duration
}

// Name is like "orders[3]".
func (t *Task) Name() string { return fmt.Sprintf("%s[%d]", t.Sub, t.Partition) }

// Input is one input partition.
type Input struct {
	view.InputStatus
	Sink   string        // the SQL sink that reads it, if any
	Lag    int64         // offsets from the committed one to the end
	Behind time.Duration // about how old the first of them is
}

// progress is what earlier looks saw of one opening of a task.
type progress struct {
	opened time.Time
	unit   standstill
	task   standstill
	inputs []standstill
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

func (p *progress) judge(plan *task.Plan, status view.TaskStatus, now time.Time) Task {
	t := Task{TaskStatus: status}
	if len(p.inputs) != len(status.Inputs) {
		p.inputs = make([]standstill, len(status.Inputs))
	}
	var committed, lag int64
	for i, status := range status.Inputs {
		in := Input{InputStatus: status, Lag: max(status.End-status.Committed, 0)}
		if step := plan.Sources[0].Step; step.Kind == "sql" {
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
	t.Stalled = max(t.InHandler, p.task.see(committed, lag > 0 || status.Glance.Retrying != nil, now))
	return t
}

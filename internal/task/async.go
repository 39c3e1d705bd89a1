package task

import (
	"slices"
	"time"
)

// Call is one attempt of an async step at one record.
type Call struct {
	Step           string
	Key            []byte
	IdempotencyKey string
	Attempt        int
	Deadline       time.Time // on the task's clock

	// Run makes the call and hands its outcome to the task. Fail hands over an
	// error in its place. Exactly one of them is called, on any goroutine.
	Run  func()
	Fail func(error)
}

// Launch starts a call beside the task.
func (t *Task) Launch(c Call) {
	if t.env.Launch != nil {
		t.env.Launch(c)
		return
	}
	go c.Run()
}

// buffer is a step that keeps records back.
type buffer struct {
	before, behind []bool // by step index: whether that step feeds this one, or is fed by it
	full           func() bool
	streamTime     func() (at int64, held, leaving bool)
}

// AddBuffer says that the step being built keeps records back.
//
// While full returns true, the task's input pauses, and so do the chores of
// the steps that feed this one.
//
// While it holds records, streamTime returns what stream time was when the
// oldest arrived. Steps behind this one see no later time, so that waiting
// never makes a record late; and until the oldest is itself leaving, no record
// that overtakes it takes their own clocks any further.
func (t *Task) AddBuffer(full func() bool, streamTime func() (at int64, held, leaving bool)) {
	step, n := t.frame.step, len(t.plan.Steps)
	b := buffer{make([]bool, n), make([]bool, n), full, streamTime}
	// A step is declared after its parents, so one pass each way finds them all.
	for _, s := range t.plan.Steps {
		b.behind[s.Index] = slices.ContainsFunc(s.Parents, func(p *Step) bool { return p == step || b.behind[p.Index] })
	}
	for _, s := range slices.Backward(t.plan.Steps) {
		for _, p := range s.Parents {
			b.before[p.Index] = b.before[p.Index] || s == step || b.before[s.Index]
		}
	}
	t.buffers = append(t.buffers, b)
	t.AddGate(func() bool { return !full() })
}

// paused reports whether chore i would feed a buffer that is full.
func (t *Task) paused(i int) bool {
	for _, b := range t.buffers {
		if i >= t.starters && b.before[t.chores[i].step.Index] && b.full() {
			return true
		}
	}
	return false
}

// heldBack limits a time to what the current step may see. That is either the
// task's stream time or, if own, that of the record in hand.
func (t *Task) heldBack(ms int64, own bool) int64 {
	for _, b := range t.buffers {
		if b.behind[t.frame.step.Index] {
			if at, held, leaving := b.streamTime(); held && (!own || !leaving) {
				ms = min(ms, at)
			}
		}
	}
	return ms
}

package processor

import (
	"errors"
	"time"
)

// Clock is what a timer or a punctuation goes by.
type Clock int

const (
	// StreamTime is the largest event time of the task's input so far. It
	// stands still while there is no input, unless an idle timeout moves it.
	StreamTime Clock = iota
	// WallClock is the time of day.
	WallClock
)

// StreamTime returns the task's stream time, which is zero before its first
// record. A task keeps it only if one of its steps or stores depends on it; in
// any other, pass topology.UsesStreamTime to the step, or the app stops.
func (c *Context) StreamTime() time.Time {
	t := c.task()
	if !t.Plan().Clocked {
		_ = t.Fatal(errors.New("it reads stream time without declaring that: pass topology.UsesStreamTime() to the step"))
	}
	if ms := t.StreamTime(); ms >= 0 {
		return time.UnixMilli(ms).UTC()
	}
	return time.Time{}
}

package weirtest

import (
	"sync/atomic"
	"time"
)

// clock is read by goroutines that steps start, too.
type clock struct{ nanos atomic.Int64 }

func (c *clock) now() time.Time  { return time.Unix(0, c.nanos.Load()).UTC() }
func (c *clock) set(t time.Time) { c.nanos.Store(t.UnixNano()) }

// Now returns the driver's wall clock.
func (d *Driver) Now() time.Time { return d.clock.now() }

// Advance moves the wall clock on, and stops wherever a retry or a timer is due
// on the way. Stream time moves only with the timestamps of records.
func (d *Driver) Advance(by time.Duration) {
	d.tb.Helper()
	if by < 0 {
		d.tb.Fatalf("the clock cannot go back by %s", -by)
	}
	for end := d.Now().Add(by); d.Now().Before(end); {
		next := d.callDeadline(end)
		for _, s := range d.tasks {
			if d.err != nil {
				break
			}
			if at := s.task.Deadline(); at.After(d.Now()) && at.Before(next) {
				next = at
			}
		}
		d.clock.set(next)
		d.settle()
	}
}

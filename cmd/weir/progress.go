package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/mattn/go-isatty"
)

// watchdog ends a context once the work has made no progress for a while, so
// that one timeout serves a lookup and a copy of any length.
type watchdog struct {
	timer   *time.Timer
	timeout time.Duration
	end     context.CancelFunc
	off     bool
}

func watch(ctx context.Context, timeout time.Duration) (context.Context, *watchdog) {
	ctx, cancel := context.WithCancel(ctx)
	return ctx, &watchdog{timer: time.AfterFunc(timeout, cancel), timeout: timeout, end: cancel}
}

func (w *watchdog) feed() {
	if !w.off {
		w.timer.Reset(w.timeout)
	}
}

// pause lasts until the next feed.
func (w *watchdog) pause() { w.timer.Stop() }

// dismiss is for work that may rightly wait for ever.
func (w *watchdog) dismiss() {
	w.off = true
	w.pause()
}

// patientWriter waits for a pager as long as that likes.
type patientWriter struct {
	io.Writer
	dog   *watchdog
	meter *meter
}

func (w patientWriter) Write(p []byte) (int, error) {
	w.meter.clear()
	w.dog.pause()
	defer w.dog.feed()
	return w.Writer.Write(p)
}

// meter shows the progress of work that takes more than a moment: on a terminal
// as one line that it rewrites, and elsewhere as a line now and then.
type meter struct {
	to             io.Writer
	json, terminal bool
	next           time.Time
	drawn          bool
}

func newMeter(to io.Writer, json bool) *meter {
	file, _ := to.(*os.File)
	return &meter{to: to, json: json, terminal: file != nil && !json && isatty.IsTerminal(file.Fd()), next: time.Now().Add(time.Second)}
}

func (m *meter) show(what string, done, total int64) {
	if what == "" || time.Now().Before(m.next) {
		return
	}
	line := what + ": " + humanize.Comma(done)
	if total > 0 {
		line += fmt.Sprintf(" of %s (%.0f%%)", humanize.Comma(total), 100*float64(done)/float64(total))
	}
	m.next = time.Now().Add(5 * time.Second)
	switch {
	case m.json:
		_ = writeJSON(m.to, struct {
			Work  string `json:"progress"`
			Done  int64  `json:"done"`
			Total int64  `json:"total,omitempty"`
		}{what, done, total})
	case m.terminal:
		fmt.Fprint(m.to, "\r\x1b[K", line)
		m.next, m.drawn = time.Now().Add(100*time.Millisecond), true
	default:
		fmt.Fprintln(m.to, line)
	}
}

func (m *meter) clear() {
	if m.drawn {
		fmt.Fprint(m.to, "\r\x1b[K")
		m.drawn = false
	}
}

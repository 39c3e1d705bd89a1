package kafka

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/twmb/franz-go/pkg/kerr"
)

const (
	firstBackoff = time.Millisecond // a transaction's markers take about this long
	lastBackoff  = 500 * time.Millisecond
	warnAfter    = 2 * time.Second // longer than an election or a coordinator's move
	warnEvery    = 30 * time.Second

	unexplainedFor = 30 * time.Second
)

// trouble is a run of failures. The zero value is none.
type trouble struct {
	since time.Time
	delay backoff.ExponentialBackOff
}

// fail notes a failure, warns if the run has grown long, and returns how long to wait.
func (t *trouble) fail(c *Cluster, what string, err error) time.Duration {
	if t.since.IsZero() {
		t.since = time.Now()
		t.delay = backoff.ExponentialBackOff{
			InitialInterval: firstBackoff, MaxInterval: lastBackoff, Multiplier: 1.6, RandomizationFactor: 0.2,
		}
	}
	if lasted := time.Since(t.since); lasted >= warnAfter && c.mayWarn(what) {
		c.log.Warn("Kafka is not answering as it should; still trying",
			"to", what, "for", lasted.Round(time.Second), "error", err)
	}
	return t.delay.NextBackOff()
}

func (c *Cluster) mayWarn(what string) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if last, ok := c.warned[what]; ok && time.Since(last) < warnEvery {
		return false
	}
	c.warned[what] = time.Now()
	return true
}

// Retry calls try until it succeeds, fails with an error that is not
// Retriable, or ctx ends. What says what is tried, in a few fixed words.
//
// UNKNOWN_SERVER_ERROR says nothing of whether it will pass, so it is given
// some time to.
func (c *Cluster) Retry(ctx context.Context, what string, try func() error) error {
	return c.retry(ctx, what, unexplainedFor, try)
}

// RetryInTransaction is Retry for a caller that has a surer cure for
// UNKNOWN_SERVER_ERROR: to abort, and begin again.
func (c *Cluster) RetryInTransaction(ctx context.Context, what string, try func() error) error {
	return c.retry(ctx, what, 0, try)
}

func (c *Cluster) retry(ctx context.Context, what string, patience time.Duration, try func() error) error {
	var run trouble
	var last error
	var unexplained time.Time // since when
	for {
		err := try()
		if err == nil {
			return nil
		}
		if !errors.Is(err, kerr.UnknownServerError) {
			unexplained = time.Time{}
		} else if unexplained.IsZero() {
			unexplained = time.Now()
		}
		if !Retriable(err) && (unexplained.IsZero() || time.Since(unexplained) >= patience) {
			return fmt.Errorf("%s: %w", what, err)
		}
		if last == nil || ctx.Err() == nil {
			last = err
		}
		if ctx.Err() == nil {
			select {
			case <-time.After(run.fail(c, what, err)):
				continue
			case <-ctx.Done():
			}
		}
		return fmt.Errorf("%s: %w, after: %w", what, ctx.Err(), last)
	}
}

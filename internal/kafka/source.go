package kafka

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	idleWait   = 500 * time.Millisecond // how long a broker may hold a fetch
	briefWait  = 2 * time.Millisecond   // and how long if a reader is about to need one
	stuckAfter = 100 * time.Millisecond // a queue unread for this long is not about to drain
	probeEvery = time.Second            // how often a reader that takes no data learns its end
	worthAbort = 50 * time.Millisecond  // a longer wait costs more than a new connection
)

// source fetches from one broker, one request at a time. Its fields are guarded
// by the fetcher's mutex.
type source struct {
	fetcher *Fetcher
	broker  int32
	changed chan struct{}

	readers []*Reader // those that have waited longest for data come first
	added   time.Time // when the last one came
	probed  time.Time

	abort func() // ends the request in flight
	until time.Time
}

// partitionKey tells partitions apart within a request.
type partitionKey struct {
	topic string
	index int32
}

// claim is one reader's part in a request.
type claim struct {
	reader *Reader
	offset int64
	bytes  int // 0 asks only for the end
	epoch  int32
}

func (c claim) key() partitionKey { return partitionKey{c.reader.topic.Name, c.reader.index} }

// answer is what a response has for one partition.
type answer struct {
	batches []byte
	next    int64
	end     int64
	err     error // follows the batches
}

func (s *source) nudge() {
	if s != nil {
		signal(s.changed)
	}
}

func (s *source) add(r *Reader) {
	s.readers = append(s.readers, r)
	// A reader that is only retrying does not get to disturb the others.
	if now := time.Now(); r.run.since.IsZero() || now.Sub(r.run.since) < worthAbort {
		s.added = now
		if s.abort != nil && s.until.Sub(now) > worthAbort {
			s.abort()
		}
	}
	s.nudge()
}

func (s *source) run() {
	f := s.fetcher
	for f.ctx.Err() == nil {
		f.mu.Lock()
		now := time.Now()
		claims, wait := s.plan(now)
		ctx, abort := context.WithCancel(f.ctx)
		s.abort, s.until = abort, now.Add(wait)
		f.mu.Unlock()
		if len(claims) == 0 {
			f.sleep(s.changed, wait)
		} else {
			s.fetch(ctx, claims, now, wait)
		}
		abort()
	}
}

func (s *source) fetch(ctx context.Context, claims []claim, sent time.Time, wait time.Duration) {
	f := s.fetcher
	req, firsts := s.request(claims, wait)
	raw, err := f.cluster.reads.ask(ctx, s.broker, req)
	if err != nil && ctx.Err() != nil {
		return
	}
	var answers map[partitionKey]answer
	if err == nil {
		answers, err = readAnswers(raw.(*kmsg.FetchResponse), firsts)
	}
	if err != nil {
		err = fmt.Errorf("broker %d: %w", s.broker, err)
	}
	// The ends were read after the request left, and after the wait if the
	// broker had nothing to send.
	seen := sent
	if time.Since(sent) >= wait && quiet(answers, firsts) {
		seen = sent.Add(wait)
	}

	var woken, served []*Reader
	f.mu.Lock()
	for _, c := range claims {
		r := c.reader
		a, answered := answers[c.key()]
		switch {
		case r.source != s || r.next != c.offset: // closed or evicted meanwhile
		case err != nil:
			if f.setback(r, err) {
				woken = append(woken, r)
			}
		case answered:
			if f.deliver(c, a, seen) {
				woken = append(woken, r)
			}
			if r.next != c.offset && r.source == s {
				served = append(served, r)
			}
		}
	}
	s.sendBack(served)
	f.mu.Unlock()
	for _, r := range woken {
		r.wake()
	}
}

func quiet(answers map[partitionKey]answer, asked map[partitionKey]claim) bool {
	for key, a := range answers {
		if a.err != nil || a.end > asked[key].offset {
			return false
		}
	}
	return true
}

// sendBack moves readers, given in their present order, to the end of the line.
func (s *source) sendBack(readers []*Reader) {
	moved := make(map[*Reader]bool, len(readers))
	for _, r := range readers {
		moved[r] = true
	}
	s.readers = append(slices.DeleteFunc(s.readers, func(r *Reader) bool { return moved[r] }), readers...)
}

// request returns the request for claims, and the claim that stands for each partition.
func (s *source) request(claims []claim, wait time.Duration) (kmsg.Request, map[partitionKey]claim) {
	req := kmsg.NewPtrFetchRequest()
	req.ReplicaID, req.SessionEpoch, req.IsolationLevel = -1, -1, readCommitted
	req.MaxWaitMillis, req.MinBytes = int32(wait.Milliseconds()), s.fetcher.minBytes
	// The partitions' own limits bound the response. kfake, if it stops at this
	// one, omits the last partition's aborted transactions.
	req.MaxBytes = math.MaxInt32
	version := req.MaxVersion()
	firsts := make(map[partitionKey]claim, len(claims))
	for _, c := range claims {
		if _, ok := firsts[c.key()]; ok {
			continue
		}
		firsts[c.key()] = c
		topic := c.reader.topic
		if !hasID(topic.ID) {
			version = 12 // the last to name topics
		}
		// Order matters, so a topic appears once for each run of its partitions.
		if n := len(req.Topics); n == 0 || req.Topics[n-1].Topic != topic.Name || req.Topics[n-1].TopicID != topic.ID {
			req.Topics = append(req.Topics, kmsg.FetchRequestTopic{Topic: topic.Name, TopicID: topic.ID})
		}
		p := kmsg.NewFetchRequestTopicPartition()
		p.Partition, p.FetchOffset, p.CurrentLeaderEpoch, p.PartitionMaxBytes = c.reader.index, c.offset, c.epoch, int32(max(c.bytes, 1))
		t := &req.Topics[len(req.Topics)-1]
		t.Partitions = append(t.Partitions, p)
	}
	if version < req.MaxVersion() {
		return Pin(req, version), firsts
	}
	return req, firsts
}

func readAnswers(resp *kmsg.FetchResponse, asked map[partitionKey]claim) (map[partitionKey]answer, error) {
	if err := kerr.ErrorForCode(resp.ErrorCode); err != nil {
		return nil, err
	}
	names := map[[16]byte]string{}
	for _, c := range asked {
		names[c.reader.topic.ID] = c.reader.topic.Name
	}
	answers := make(map[partitionKey]answer, len(asked))
	for _, t := range resp.Topics {
		if resp.Version >= 13 {
			t.Topic = names[t.TopicID]
		}
		for i := range t.Partitions {
			p := &t.Partitions[i]
			key := partitionKey{t.Topic, p.Partition}
			c, ok := asked[key]
			if !ok {
				continue
			}
			a := answer{next: c.offset, end: -1, err: fetchError(t.Topic, p.ErrorCode)}
			if a.err == nil {
				a.end = p.LastStableOffset
				a.batches, a.next, a.err = sift(p.RecordBatches, c.offset, p.AbortedTransactions)
			}
			answers[key] = a
		}
	}
	return answers, nil
}

func fetchError(topic string, code int16) error {
	switch code {
	case 0:
		return nil
	case kerr.OffsetOutOfRange.Code:
		return ErrOutOfRange
	case kerr.CorruptMessage.Code:
		return fmt.Errorf("%w: the broker found its log damaged", errUnreadable)
	case kerr.UnknownServerError.Code: // passing, as a rule, and reading again does no harm
		return errors.New(kerr.UnknownServerError.Error())
	}
	return Need{Operation: "Read", Topic: topic}.Explain(kerr.ErrorForCode(code))
}

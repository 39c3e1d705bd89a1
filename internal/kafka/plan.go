package kafka

import "time"

// plan decides what to ask the broker for and how long it may wait. With no
// claims, wait is how long to sleep unless nudged: 0 for ever.
func (s *source) plan(now time.Time) (claims []claim, wait time.Duration) {
	f := s.fetcher
	if len(s.readers) == 0 {
		return nil, 0
	}
	share := f.share()
	s.makeRoom(now, share)

	// Two portions make a share, so one is fetched while the other is read.
	portion := max(min(share/2, f.partBytes, f.totalBytes/len(s.readers)), 1)
	// Large batches count against the limit on a response too, which the request does not state.
	room := min((f.quarter-f.queued)/int64(len(f.sources)), int64(f.totalBytes/2))
	if f.queued < f.quarter {
		room = max(room, 1)
	}
	// More readers are likely to follow a new one.
	wait = min(max(now.Sub(s.added), 5*briefWait), f.maxWait)

	asked := make(map[partitionKey]claim, len(s.readers))
	var left []*Reader
	for _, r := range s.readers {
		c := claim{r, r.next, portion, r.epoch}
		first, taken := asked[c.key()]
		fits := r.queued+portion <= min(share, 2*f.partBytes)
		if r.want > 0 {
			fits, c.bytes = room > 0 && r.queued <= r.want && (r.queued == 0 || f.queued < f.quarter/2), max(r.want, portion)
		}
		if !fits || r.evicted || taken && !first.serves(c) {
			// The longer it has gone unread, the longer it is likely to stay so.
			wait = min(wait, max(now.Sub(r.touched)/2, briefWait), stuckAfter)
			left = append(left, r)
			continue
		}
		if r.want > 0 {
			room -= int64(c.bytes)
		}
		if !taken {
			asked[c.key()] = c
		}
		claims = append(claims, c)
	}
	s.putFirst(left)

	if len(left) > 0 && now.Sub(s.probed) >= probeEvery {
		s.probed = now
		for _, r := range left {
			c := claim{r, r.next, 0, r.epoch}
			if first, taken := asked[c.key()]; !taken {
				asked[c.key()], claims = c, append(claims, c)
			} else if first.serves(c) {
				claims = append(claims, c)
			}
		}
	}
	if len(claims) == 0 {
		return nil, stuckAfter
	}
	return claims, wait
}

// serves reports whether the answer to c is also the answer to other, a claim
// on the same partition. A request can name a partition only once.
func (c claim) serves(other claim) bool {
	return c.offset == other.offset && c.reader.topic.ID == other.reader.topic.ID
}

// putFirst moves readers to the front of the line, so that two readers of one
// partition take turns.
func (s *source) putFirst(readers []*Reader) {
	if len(readers) == 0 {
		return
	}
	s.sendBack(readers)
	copy(s.readers[len(readers):], s.readers)
	copy(s.readers, readers)
}

// makeRoom drops idle queues if they keep a consumer waiting, or if they date
// from a time of larger shares and now exceed the budget.
func (s *source) makeRoom(now time.Time, share int) {
	f := s.fetcher
	if f.queued > 2*f.quarter {
		f.evict(now, share, 2*f.quarter)
	}
	if f.queued < f.quarter {
		return
	}
	for _, r := range s.readers {
		if r.hungry && r.want > 0 {
			f.evict(now, 0, f.quarter/2+1)
			return
		}
	}
}

// deliver gives a reader its answer, and reports whether it has news.
func (f *Fetcher) deliver(c claim, a answer, seen time.Time) (news bool) {
	r := c.reader
	large := len(a.batches) > f.share()/2
	accept := c.bytes > 0 && (!large || f.queued < f.quarter)
	if accept && a.next > r.next {
		if len(a.batches) > 0 {
			f.enqueue(r, a.batches)
		}
		r.next, r.touched, news = a.next, time.Now(), true
		r.news.Store(true)
	}
	if c.bytes > 0 {
		r.want = f.nextWant(c, a, large)
	}
	if a.end >= 0 {
		news = r.endAt.Swap(a.end) != a.end || news
		r.seen.Store(seen.UnixNano())
	}
	switch {
	case a.err == nil:
		r.run = trouble{}
	case r.next == a.next: // or else the batches before the error are still to come
		news = f.setback(r, a.err) || news
	}
	return news
}

// nextWant guesses the size of a reader's next batch, if that exceeds a
// portion. A broker sends a batch larger than was asked for only if it is the
// first in the response, and otherwise nothing.
func (f *Fetcher) nextWant(c claim, a answer, large bool) int {
	switch {
	case c.reader.next >= a.end:
		return 0
	case large:
		return 2 * floorPow2(batch(a.batches).size())
	case a.next == c.offset:
		return max(min(2*c.bytes, f.partBytes), c.bytes)
	case c.reader.want > 0 && len(a.batches) > 0 && 2*batch(a.batches).size() > c.bytes:
		return c.reader.want
	}
	return 0
}

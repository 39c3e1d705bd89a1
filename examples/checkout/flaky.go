package main

import (
	"io"
	"net/http"
	"sync"
)

// flakyRisk is the demo's risk service. It refuses the card "stolen". It answers
// the first request of every fourth order with 503, and leaves that of every
// 25th unanswered, knowing an order by its idempotency key.
type flakyRisk struct {
	mu   sync.Mutex
	seen map[string]bool
}

func (f *flakyRisk) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	card, err := io.ReadAll(http.MaxBytesReader(w, r.Body, 1024))
	switch n, first := f.note(r.Header.Get("Idempotency-Key")); {
	case first && n%25 == 0:
		<-r.Context().Done()
	case first && n%4 == 0:
		w.WriteHeader(http.StatusServiceUnavailable)
	case err != nil || string(card) == "stolen":
		w.WriteHeader(http.StatusUnprocessableEntity)
	}
}

// note returns how many keys there have been, and whether this one is new.
func (f *flakyRisk) note(key string) (n int, first bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.seen == nil {
		f.seen = map[string]bool{}
	}
	first = !f.seen[key]
	f.seen[key] = true
	return len(f.seen), first
}

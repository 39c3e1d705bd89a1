package simulation

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/weirstream/weir/internal/apptest"
	"github.com/weirstream/weir/internal/kafkatest"
)

var (
	first     = flag.Uint64("first", 1, "the first seed")
	schedules = flag.Uint64("schedules", 20, "how many seeds to run")
)

const faultsPerSchedule = 10

// Some pauses end within a commit, and some outlast every timeout.
var pauses = []time.Duration{0, time.Millisecond, 7 * time.Millisecond, 60 * time.Millisecond, 400 * time.Millisecond, 1500 * time.Millisecond, 7 * time.Second}

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

func TestSchedules(t *testing.T) {
	for seed := *first; seed < *first+*schedules; seed++ {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			t.Parallel()
			apptest.Virtual(t, func(t *testing.T, c *kafkatest.Cluster) { run(newWorld(t, c, seed)) },
				kfake.NumBrokers(3), kfake.BrokerConfigs(map[string]string{"log.cleaner.backoff.ms": "3153600000000"}))
		})
	}
}

func run(w *world) {
	for range faultsPerSchedule {
		pick(w.random, faults...)(w, pick(w.random, w.nodes...))
		for range 2 {
			w.send(1 + w.random.IntN(5))
			time.Sleep(pick(w.random, pauses...))
			synctest.Wait()
			w.supervise()
			w.ask(pick(w.random, w.nodes...))
		}
	}
	w.calm()
	w.verify()
}

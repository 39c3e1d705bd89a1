package simulation

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/weirstream/weir/internal/testkit/apptest"
	"github.com/weirstream/weir/internal/testkit/kafkatest"
)

var (
	first     = flag.Uint64("first", 1, "the first seed")
	schedules = flag.Uint64("schedules", 20, "how many seeds to run")
)

const faultsPerSchedule = 10

// Some pauses end within a commit, and some outlast every timeout.
var pauses = []time.Duration{0, time.Millisecond, 7 * time.Millisecond, 60 * time.Millisecond, 400 * time.Millisecond, 1500 * time.Millisecond, 7 * time.Second}

var brokerConfigs = map[string]string{
	"log.cleaner.backoff.ms": "3153600000000", // compaction is one of the faults
	"log.retention.ms":       "-1",            // event times are old, and kfake deletes by age even in a compacted topic
}

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

func TestSchedules(t *testing.T) { simulate(t, newShopping) }

func TestSchedulesInEventTime(t *testing.T) { simulate(t, newSelling) }

func TestRareSchedules(t *testing.T) {
	simulateSeed(t, 22422, newShopping, briefFaults) // a member is removed while it joins
	simulateSeed(t, 23786, newShopping, briefFaults) // a commit shows 9 s late, and then its instance is cut off
	simulateSeed(t, 23870, newShopping, briefFaults) // an instance with current state joins during a handover
}

func simulate(t *testing.T, newLoad func(*world) workload) {
	simulateSome(t, *schedules, newLoad, briefFaults)
}

func simulateSome(t *testing.T, seeds uint64, newLoad func(*world) workload, faults func(*world)) {
	for seed := *first; seed < *first+seeds; seed++ {
		simulateSeed(t, seed, newLoad, faults)
	}
}

func simulateSeed(t *testing.T, seed uint64, newLoad func(*world) workload, faults func(*world)) {
	t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
		t.Parallel()
		apptest.Virtual(t, func(t *testing.T, c *kafkatest.Cluster) { run(newWorld(t, c, seed, newLoad), faults) },
			kfake.NumBrokers(3), kfake.BrokerConfigs(brokerConfigs))
	})
}

func briefFaults(w *world) {
	for range faultsPerSchedule {
		pick(w.random, faults...)(w, pick(w.random, w.nodes...))
		for range 2 {
			w.load.send(1 + w.random.IntN(5))
			time.Sleep(pick(w.random, pauses...))
			synctest.Wait()
			w.supervise()
			w.load.ask(pick(w.random, w.nodes...))
		}
	}
}

func run(w *world, faults func(*world)) {
	faults(w)
	w.calm()
	ctx, cancel := context.WithTimeout(w.Context(), 3*time.Minute)
	defer cancel()
	w.load.verify(ctx)
}

//go:build servers && linux

package crash

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/weirstream/weir/internal/kafkatest"
)

var rounds = flag.Int("rounds", 1, "how often the campaign goes through all faults")

type fault struct {
	name   string
	strike func(d *deployment, n node, random *rand.Rand)
}

// Each fault leaves three instances running.
var faults = []fault{
	{"kill -9", func(d *deployment, n node, _ *rand.Rand) {
		n.Kill()
		require.NoError(d, n.Start())
	}},
	{"kill -9, again while starting", func(d *deployment, n node, random *rand.Rand) {
		for range 3 {
			n.Kill()
			require.NoError(d, n.Start())
			time.Sleep(upTo(random, time.Second))
		}
	}},
	{"kill -9 of all", func(d *deployment, _ node, _ *rand.Rand) {
		for _, n := range d.nodes {
			n.Kill()
		}
		for _, n := range d.nodes {
			require.NoError(d, n.Start())
		}
	}},
	{"kill -9, disk wiped", func(d *deployment, n node, _ *rand.Rand) {
		require.NoError(d, n.Wipe())
		require.NoError(d, n.Start())
	}},
	{"SIGSTOP past the session timeout", func(d *deployment, n node, _ *rand.Rand) {
		require.NoError(d, n.Freeze())
		d.run(sessionTimeout + time.Second)
		require.NoError(d, n.Thaw())
	}},
	{"cut off past the session timeout", func(d *deployment, n node, _ *rand.Rand) {
		n.proxy.Cut()
		d.run(sessionTimeout + time.Second)
		n.proxy.Heal()
	}},
	{"connections dropped", func(_ *deployment, n node, random *rand.Rand) {
		for range 5 {
			n.proxy.Cut()
			n.proxy.Heal()
			time.Sleep(upTo(random, 500*time.Millisecond))
		}
	}},
	{"SIGTERM", func(d *deployment, n node, _ *rand.Rand) {
		d.stop(n)
		d.run(500 * time.Millisecond)
		d.start(n)
	}},
	{"one joins, another leaves", func(d *deployment, n node, random *rand.Rand) {
		d.start(d.add())
		time.Sleep(upTo(random, 2*time.Second))
		d.stop(n)
	}},
}

func upTo(random *rand.Rand, d time.Duration) time.Duration {
	return time.Duration(random.Int64N(int64(d)))
}

func TestFaultsUnderLoadLoseAndDoubleNothing(t *testing.T) {
	d := deploy(t, ordersApp)
	for range 3 {
		d.start(d.add())
	}
	d.startLoad(2000, customers)
	d.settle()

	t.Logf("seed %d", *seed)
	random := rand.New(rand.NewPCG(*seed, 1))
	for round := range *rounds {
		for _, i := range random.Perm(len(faults)) {
			time.Sleep(upTo(random, time.Second))
			victim, from := d.nodes[random.IntN(len(d.nodes))], d.load.Sent()
			t.Logf("%s: %s", victim, faults[i].name)
			d.kafka.Produce(kafkatest.Record(d.app.Input, fmt.Sprint("c-", i), fmt.Sprint("unreadable in round ", round)))
			faults[i].strike(d, victim, random)
			d.settle()
			t.Logf("\tlongest wait %v", d.load.Waits(from).Longest().Round(time.Millisecond))
		}
	}
	d.verify()
}

//go:build servers && linux

package crash

import (
	"math/rand/v2"
	"time"

	"github.com/stretchr/testify/require"
)

type fault struct {
	name   string
	kills  bool // the process ends
	strike func(d *deployment, n node, random *rand.Rand)
}

// Each fault leaves three instances running.
var faults = []fault{
	{"kill -9", true, func(d *deployment, n node, _ *rand.Rand) {
		n.Kill()
		require.NoError(d, n.Start())
	}},
	{"kill -9, again while starting", true, func(d *deployment, n node, random *rand.Rand) {
		for range 3 {
			n.Kill()
			require.NoError(d, n.Start())
			time.Sleep(upTo(random, time.Second))
		}
	}},
	{"kill -9 of all", true, func(d *deployment, _ node, _ *rand.Rand) {
		for _, n := range d.mortals() {
			n.Kill()
		}
		for _, n := range d.mortals() {
			require.NoError(d, n.Start())
		}
	}},
	{"kill -9, disk wiped", true, func(d *deployment, n node, _ *rand.Rand) {
		require.NoError(d, n.Wipe())
		require.NoError(d, n.Start())
	}},
	{"SIGSTOP past the session timeout", false, func(d *deployment, n node, _ *rand.Rand) {
		require.NoError(d, n.Freeze())
		d.run(sessionTimeout + time.Second)
		require.NoError(d, n.Thaw())
	}},
	{"cut off past the session timeout", false, func(d *deployment, n node, _ *rand.Rand) {
		n.proxy.Cut()
		d.run(sessionTimeout + time.Second)
		n.proxy.Heal()
	}},
	{"connections dropped", false, func(_ *deployment, n node, random *rand.Rand) {
		for range 5 {
			n.proxy.Cut()
			n.proxy.Heal()
			time.Sleep(upTo(random, 500*time.Millisecond))
		}
	}},
	{"SIGTERM", true, func(d *deployment, n node, _ *rand.Rand) {
		d.stop(n)
		d.run(500 * time.Millisecond)
		d.start(n)
	}},
	{"one joins, another leaves", true, func(d *deployment, n node, random *rand.Rand) {
		d.start(d.add())
		time.Sleep(upTo(random, 2*time.Second))
		d.stop(n)
	}},
}

func upTo(random *rand.Rand, d time.Duration) time.Duration {
	return time.Duration(random.Int64N(int64(d)))
}

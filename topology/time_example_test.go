package topology_test

import (
	"fmt"
	"time"

	"github.com/weirstream/weir/internal/example"
	"github.com/weirstream/weir/processor"
	"github.com/weirstream/weir/serde"
	"github.com/weirstream/weir/state"
	"github.com/weirstream/weir/topology"
	"github.com/weirstream/weir/weirtest"
)

func ExampleCountSessions() {
	clicks := topology.NewTopic("clicks", serde.String(), serde.String())
	visits := topology.NewTopic("visits", topology.SessionKey(serde.String()), serde.Int64())
	noon := time.Date(2025, 1, 1, 12, 0, 0, 0, time.UTC)

	d := weirtest.New(example.T, func(b *topology.Builder) {
		open := state.NewSession("visits", serde.String(), serde.Int64(), 6*time.Minute)
		topology.CountSessions(topology.From(b, clicks), topology.Sessions(5*time.Minute, time.Minute), open, topology.OnClose()).To(visits)
	})
	for _, minute := range []int{0, 6, 3, 30} { // the third joins the first two
		weirtest.Send(d, clicks, "user-1", "home", weirtest.At(noon.Add(time.Duration(minute)*time.Minute)))
	}
	for _, r := range weirtest.Read(d, visits) {
		fmt.Println(r.Key.Start.Format(time.TimeOnly), r.Key.End.Format(time.TimeOnly), r.Value)
	}
	// Output: 12:00:00 12:06:00 3
}

func ExampleFromTimers() {
	beats := topology.NewTopic("heartbeats", serde.String(), serde.String())
	silent := topology.NewTopic("silent", serde.String(), serde.String())

	d := weirtest.New(example.T, func(b *topology.Builder) {
		deadlines := state.NewTimers("deadlines", serde.String(), processor.WallClock)
		topology.Process(topology.From(b, beats), "extend", func(c *processor.Context, device, _ string, _ func(string)) error {
			return deadlines.Set(c, device, c.Now().Add(time.Minute))
		}, topology.Uses(deadlines))
		topology.MapValues(topology.FromTimers(b, deadlines), func(device string, _ time.Time) (string, error) {
			return device + " is silent", nil
		}).To(silent)
	})
	weirtest.Send(d, beats, "pump-1", "")
	weirtest.Send(d, beats, "pump-2", "")
	d.Advance(30 * time.Second)
	weirtest.Send(d, beats, "pump-2", "")
	d.Crash()
	d.Advance(30 * time.Second)
	fmt.Println(weirtest.Values(d, silent))
	// Output: [pump-1 is silent]
}

package compat

import (
	"errors"
	"fmt"
	"time"

	"github.com/weirstream/weir/processor"
	"github.com/weirstream/weir/serde"
	"github.com/weirstream/weir/state"
	"github.com/weirstream/weir/topology"
)

// The app whose data the fixtures hold. It has every kind of store. Its names
// are in the fixtures, so it may gain steps but not lose or rename any.
const appID = "museum"

var (
	str = serde.String()

	visits = topology.NewTopic("visits", str, str) // a visitor's exhibit
	rooms  = topology.NewTopic("rooms", str, str)  // an exhibit's room
	badges = topology.NewTopic("badges", str, str) // a visitor's badge
	out    = topology.NewTopic("out", str, str)
)

// museum returns the topology. Calls for the exhibit "queue" return only if open.
func museum(open bool, more ...func(seen topology.Stream[string, string])) func(*topology.Builder) {
	return func(b *topology.Builder) {
		b.OnFailure(processor.DeadLetter("dlq"))
		seen := topology.From(b, visits).Peek(func(_, exhibit string) error {
			if exhibit == "closed" && !open {
				return errors.New("it is closed")
			}
			return nil
		})
		aggregates(seen)
		joins(b, seen)
		timers(b, seen, "stream", processor.StreamTime, 30*time.Second)
		timers(b, seen, "wall", processor.WallClock, 90*time.Second)
		write("first", seen.Dedupe("first", time.Hour, func(visitor, exhibit string) string { return visitor + exhibit }))
		write("call", topology.Async(seen, "call", func(c processor.Call, _, exhibit string) (string, error) {
			if exhibit == "queue" && !open {
				<-c.Done()
			}
			return exhibit, c.Err()
		}, str, topology.Calls{Timeout: time.Hour}))
		for _, add := range more {
			add(seen)
		}
	}
}

func counts(name string, opts ...state.Option) state.KeyValue[string, int64] {
	return state.NewKeyValue(name, str, serde.Int64(), opts...)
}

func aggregates(seen topology.Stream[string, string]) {
	total := topology.Count(seen, counts("total"))
	write("total", total.LatestPerCommit("latest").Upserts())
	write("limited", total.RateLimit("limited", 30*time.Second).Upserts())
	write("recent", topology.Count(seen, counts("recent", state.TTL(30*time.Second))).Upserts())
	write("exhibit", topology.Count(topology.KeyBy(seen, "by-exhibit", str, func(_, e string) (string, error) { return e, nil }), counts("exhibits")).Upserts())
	write("window", topology.CountWindows(seen, topology.Tumbling(20*time.Second, 0),
		state.NewWindow("windows", str, serde.Int64(), time.Minute), topology.OnClose()).Upserts())
	write("session", topology.CountSessions(seen, topology.Sessions(15*time.Second, 0),
		state.NewSession("sessions", str, serde.Int64(), time.Minute), topology.OnClose()).Upserts())
}

func joins(b *topology.Builder, seen topology.Stream[string, string]) {
	pair := func(_, left string, right *string) (string, error) {
		if right == nil {
			return left + " alone", nil
		}
		return left + " with " + *right, nil
	}
	worn := topology.From(b, badges)
	write("near", topology.LeftJoin(seen, worn, "near", topology.Within{Before: 10 * time.Second, After: 10 * time.Second}, pair))
	history := worn.ToTable(state.NewVersioned("history", str, str, time.Minute))
	write("as-of", topology.LeftJoinTable(seen, history, pair, topology.JoinGrace("grace", 10*time.Second)))

	at := seen.ToTable(state.NewKeyValue("at", str, str))
	write("room", topology.LeftJoinForeignKey(at, topology.TableFrom(b, rooms, state.NewKeyValue("rooms", str, str)), state.NewKeyValue("in", str, str),
		func(_, exhibit string) (string, bool, error) { return exhibit, true, nil }, pair).Upserts())
	crowds := topology.Regroup(at, "crowds", str, str, func(visitor, exhibit string) (string, string, error) { return exhibit, visitor, nil })
	write("crowd", topology.CountGroups(crowds, counts("crowd")).Upserts())
}

func timers(b *topology.Builder, seen topology.Stream[string, string], name string, clock processor.Clock, after time.Duration) {
	due := state.NewTimers(name, str, clock)
	topology.Process(seen, "set-"+name, func(c *processor.Context, visitor, _ string, _ func(string)) error {
		return due.Set(c, visitor, c.Timestamp().Add(after))
	}, topology.Uses(due))
	write(name, topology.FromTimers(b, due))
}

func write[K, V any](kind string, s topology.Stream[K, V]) {
	topology.Map(s, str, func(k K, v V) (string, string, error) { return kind + " " + text(k), text(v), nil }).To(out)
}

func text[T any](v T) string {
	switch v := any(v).(type) {
	case time.Time:
		return v.UTC().Format(time.TimeOnly)
	case state.Windowed[string]:
		return v.Key + " " + text(v.Start) + "-" + text(v.End)
	}
	return fmt.Sprint(v)
}

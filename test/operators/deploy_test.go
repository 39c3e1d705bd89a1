package operators

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/weirstream/weir/serde"
	"github.com/weirstream/weir/state"
	"github.com/weirstream/weir/topology"
)

func TestALongerGraceReopensNoWindow(t *testing.T) {
	for _, byIdleness := range []bool{false, true} {
		t.Run(fmt.Sprint("closed by idleness=", byIdleness), func(t *testing.T) {
			anywhere(t, func(t *testing.T, a *app) {
				a.Build = func(b *topology.Builder) {
					if byIdleness {
						b.IdleTimeout(idle)
					}
					a.finals(topology.From(b, text(a.in)), tenSeconds, 0)
				}
				in := a.Start()
				a.send("a", "p", 1)
				if !byIdleness {
					a.send("b", "q", 30)
				}
				a.expect("a[0,10]=p")
				require.NoError(t, in.Stop())

				in.Build = func(b *topology.Builder) {
					a.finals(topology.From(b, text(a.in)), topology.Tumbling(10*time.Second, time.Minute), time.Minute)
				}
				in.Start()
				a.kafka.Produce(a.record("a", "r", 2), a.record("c", "s", 55), a.record("b", "t", 31), a.record("c", "u", 100))
				a.expect("a[0,10]=p", "a=late r", map[bool]string{false: "b[30,40]=qt", true: "b[30,40]=t"}[byIdleness])
			})
		})
	}
}

func TestOtherWindowsOnTheSameStoreAreRefusedAtStart(t *testing.T) {
	anywhere(t, func(t *testing.T, a *app) {
		build := func(w topology.Windows, gap time.Duration) func(*topology.Builder) {
			return func(b *topology.Builder) {
				in := topology.From(b, text(a.in))
				a.finals(in, w, time.Hour)
				topology.CountSessions(in, topology.Sessions(gap, 0), state.NewSession("visits", serde.String(), serde.Int64(), time.Hour))
			}
		}
		a.Build = build(tenSeconds, time.Second)
		in := a.Start()
		a.send("a", "p", 1)
		require.NoError(t, in.Stop())
		for reason, changed := range map[string]func(*topology.Builder){
			`"sums" holds tumbling windows of 10s and would be given tumbling windows of 7s`:               build(topology.Tumbling(7*time.Second, 0), time.Second),
			`"sums" holds tumbling windows of 10s and would be given hopping windows of 10s, one every 5s`: build(topology.Hopping(10*time.Second, 5*time.Second, 0), time.Second),
			`"sums" holds tumbling windows of 10s and would be given sliding windows of 10s`:               build(topology.Sliding(10*time.Second, 0), time.Second),
			`"visits" holds sessions with a gap of 1s and would be given sessions with a gap of 1m0s`:      build(tenSeconds, time.Minute),
		} {
			in.Build = changed
			require.ErrorContains(t, in.Start().Wait(), reason)
		}
		in.Build = a.Build
		in.Start()
		a.send("a", "q", 10)
		a.expect("a[0,10]=p")
	})
}

func TestStatelessStepsAroundEveryKindOfStateChangeNothingStored(t *testing.T) {
	anywhere(t, func(t *testing.T, a *app) {
		other := a.kafka.Topic("other", 1)
		rows := func(name string) state.KeyValue[string, string] {
			return state.NewKeyValue(name, serde.String(), serde.String())
		}
		all := func(_, _ string) (bool, error) { return true, nil }
		build := func(s func(stream) stream, table func(topology.Table[string, string]) topology.Table[string, string]) func(*topology.Builder) {
			return func(b *topology.Builder) {
				left, right := s(topology.From(b, text(a.in))), s(topology.From(b, text(other)))
				joined := topology.LeftJoin(left, right, "join", topology.Within{After: time.Second},
					func(_, l string, _ *string) (string, error) { return l, nil }).Values(serde.String())
				a.finals(s(s(joined).Repartition("moved")), tenSeconds, 0)

				limited := table(table(left.ToTable(rows("left"))).RateLimit("limit", time.Second))
				referred := topology.JoinForeignKey(limited, table(right.ToTable(rows("right"))), rows("referred"),
					func(_, v string) (string, bool, error) { return v, true, nil },
					func(_, l, r string) (string, error) { return l + r, nil })
				groups := topology.Regroup(table(referred), "groups", serde.String(), serde.String(), func(k, v string) (_, _ string, _ error) { return v, k, nil })
				topology.CountGroups(groups, state.NewKeyValue("sizes", serde.String(), serde.Int64()))
			}
		}
		a.Build = build(func(s stream) stream { return s }, func(t topology.Table[string, string]) topology.Table[string, string] { return t })
		in := a.Start()
		a.kafka.Produce(a.record("a", "p", 1), a.record("a", "q", 11), a.record("a", "r", 15))
		a.expect("a[0,10]=p") // and q is in a window, and r waits in the join
		require.NoError(t, in.Stop())

		in.Build = build(func(s stream) stream { return s.Filter(all) }, func(t topology.Table[string, string]) topology.Table[string, string] { return t.Filter(all) })
		in.Start().Await()
		a.kafka.Produce(a.record("a", "s", 2), a.record("a", "t", 20), a.record("a", "u", 30))
		a.expect("a[0,10]=p", "a=late s", "a[10,20]=qr")
	})
}

func TestJoinedTopicsOfDifferentSizesAreRefusedWithTheFix(t *testing.T) {
	anywhere(t, func(t *testing.T, a *app) {
		other := a.kafka.Topic("other", 3)
		build := func(move func(stream) stream) func(*topology.Builder) {
			return func(b *topology.Builder) {
				topology.Join(move(topology.From(b, text(a.in))), topology.From(b, text(other)), "join", topology.Within{After: time.Minute},
					func(_, l, r string) (string, error) { return l + r, nil }).To(text(a.out))
			}
		}
		a.Build = build(func(s stream) stream { return s })
		in := a.Add()
		err := in.Start().Wait()
		for _, want := range []string{a.in + `" has 1`, other + `" has 3`, "Repartition"} {
			require.ErrorContains(t, err, want)
		}

		in.Build = build(func(s stream) stream { return s.Repartition("moved") })
		in.Start()
		partner := a.record("a", "q", 2)
		partner.Topic = other
		a.kafka.Produce(a.record("a", "p", 1), partner)
		a.expect("a=pq")
	})
}

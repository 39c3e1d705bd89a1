package topology_test

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weirstream/weir/processor"
	"github.com/weirstream/weir/serde"
	"github.com/weirstream/weir/state"
	"github.com/weirstream/weir/topology"
	"github.com/weirstream/weir/weirtest"
)

func TestTableTakesTheLastOffsetAndTellsEmptyFromNull(t *testing.T) {
	d := tblScript(t, func(b *topology.Builder) { tblFrom(b, "l").To(tblOut) }, `
		l:k=a@9 > k=a@9
		l:k=b@1 > k=b@1
		l:j=@2  > j=@2
		l:i=a@3 > i=a@3
		l:i=-@4 > i=-@4
		l:h=-@5 > h=-@5`)
	for key, want := range map[string]any{"k": "b", "j": "", "i": nil} {
		v, found := weirtest.Get(d, tblStore("l"), key)
		assert.Equal(t, want != nil, found, key)
		if found {
			assert.Equal(t, want, v)
		}
	}
}

func TestTableDropsNullKeysAndDeletesOnNullValues(t *testing.T) {
	d := tblScript(t, func(b *topology.Builder) {
		store := state.NewKeyValue("rows", serde.Bytes(), serde.Bytes())
		topology.From(b, weirtest.RawTopic("l")).ToTable(store).To(weirtest.RawTopic("out"))
	}, `
		l:-=a@1 >
		l:k=a@2 > k=a@2
		l:k=-@3 > k=-@3`)
	assert.Equal(t, map[string]int64{"null_key": 1}, d.Counts())
	assert.Zero(t, tblLive(d, "rows"))
}

func TestTableTombstoneKeepsKafkasTimeUnderAnExtractor(t *testing.T) {
	tblScript(t, func(b *topology.Builder) {
		topic := tblTopic("l").TimeFrom(func(_, v string) (time.Time, error) {
			ms, err := strconv.ParseInt(v, 10, 64)
			return time.UnixMilli(ms), err
		})
		topology.TableFrom(b, topic, tblStore("l")).To(tblOut)
	}, `
		l:k=70@1 > k=70@70
		l:k=-@80 > k=-@80`)
}

func TestTableFilterDeletesOnlyRowsThatPassed(t *testing.T) {
	tblScript(t, func(b *topology.Builder) { tblFrom(b, "l").Filter(tblNotZ).To(tblOut) }, `
		l:k=z@1 >
		l:k=a@2 > k=a@2
		l:k=z@3 > k=-@3
		l:k=-@4 >`)
}

func TestVersionedTableFilterKeepsEveryDeletion(t *testing.T) {
	tblScript(t, func(b *topology.Builder) { tblVersioned(b, "l", 10).Filter(tblNotZ).To(tblOut) }, `
		l:k=z@1 > k=-@1
		l:k=z@4 > k=-@4
		l:k=a@2 > k=a@2`)
}

func TestTableValuesTurnsNullResultsIntoDeletions(t *testing.T) {
	store := state.NewKeyValue("kept", serde.String(), serde.Nullable(serde.String()))
	d := tblScript(t, func(b *topology.Builder) {
		mapped := topology.MapTableValues(tblFrom(b, "l"), func(_, v string) (*string, error) {
			if v == "z" {
				return nil, nil
			}
			return &v, nil
		}).Values(serde.Nullable(serde.String()))
		mapped.Materialize(store)
		topology.JoinTables(mapped, tblFrom(b, "r"), func(_ string, l *string, r string) (string, error) { return *l + r, nil }).To(tblOut)
	}, `
		l:k=a@1 r:k=x@2 > k=ax@2
		l:k=z@3         > k=-@3
		r:k=y@4         >`)
	_, found := weirtest.Get(d, store, "k")
	assert.False(t, found)
}

func TestRegroupSubtractsThenAdds(t *testing.T) {
	tblScript(t, func(b *topology.Builder) { tblTrace(tblByLetter(tblFrom(b, "l"))).To(tblOut) }, `
		l:k=a1@5 > a=+a1@5
		l:k=a2@3 > a=+a1~a1+a2@5
		l:k=b1@6 > a=+a1~a1+a2~a2@6 b=+b1@6
		l:k=-@7  > b=+b1~b1@7
		l:k=-@8  >`)
}

func TestReduceGroupsTakesTheFirstValueAsItIs(t *testing.T) {
	tblScript(t, func(b *topology.Builder) {
		topology.ReduceGroups(tblByLetter(tblFrom(b, "l")), tblStore("sums"),
			func(sum, v string) (string, error) { return sum + "+" + v, nil },
			func(sum, v string) (string, error) { return sum + "~" + v, nil }).To(tblOut)
	}, `
		l:k=a1@1 > a=a1@1
		l:j=a2@2 > a=a1+a2@2
		l:k=-@3  > a=a1+a2~a1@3`)
}

func TestGroupWhoseSumIsNullIsDeletedAndBeginsAgain(t *testing.T) {
	tblScript(t, func(b *topology.Builder) {
		sums := topology.AggregateGroups(tblByLetter(tblFrom(b, "l")), state.NewKeyValue("sums", serde.String(), serde.Bytes()),
			func(_, v string, sum []byte) ([]byte, error) { return append(sum, v...), nil },
			func(string, string, []byte) ([]byte, error) { return nil, nil })
		sums.To(topology.NewTopic("out", serde.String(), serde.Bytes()))
	}, `
		l:k=a1@1 > a=a1@1
		l:k=a2@2 > a=a2@2
		l:k=-@3  > a=-@3`)
}

func TestRegroupIgnoresSupersededVersions(t *testing.T) {
	d := tblScript(t, func(b *topology.Builder) { tblCounted(tblByLetter(tblVersioned(b, "l", 10))).To(tblOut) }, `
		l:k=a@20 > a=1@20
		l:k=b@15 >
		l:k=b@9  >
		l:k=b@20 > a=0@20 b=1@20`)
	assert.Equal(t, map[string]int64{"outdated": 1, "late": 1}, d.Counts())
}

func TestOldValueIsNotChangedByAnAggregatorThatReusesItsSum(t *testing.T) {
	tblScript(t, func(b *topology.Builder) {
		seen := topology.Aggregate(topology.From(b, tblTopic("l")), state.NewKeyValue("seen", serde.String(), serde.JSON[[]string]()),
			func(_, v string, sum []string) ([]string, error) { return append(sum[:0], v), nil })
		tblCounted(tblByLetter(topology.MapTableValues(seen, func(_ string, s []string) (string, error) { return s[0], nil }))).To(tblOut)
	}, `
		l:k=a@1 > a=1@1
		l:k=b@2 > a=0@2 b=1@2`)
}

func tblCogroup(b *topology.Builder) {
	lengths := topology.MapValues(topology.From(b, tblTopic("r")), func(_, v string) (int, error) { return len(v), nil })
	topology.Cogroup(tblStore("sums"),
		topology.Adding(topology.From(b, tblTopic("l")), func(_, v, sum string) (string, error) { return sum + v, nil }),
		topology.Adding(lengths, func(_ string, n int, sum string) (string, error) { return sum + strconv.Itoa(n), nil }),
	).To(tblOut)
}

func TestCogroupSharesOneSum(t *testing.T) {
	tblScript(t, tblCogroup, `
		l:k=a@5   > k=a@5
		r:k=xyz@2 > k=a3@5
		r:j=x@6   > j=1@6`)
}

func TestRateLimitPassesTheLatestOnceTheFirstHasWaited(t *testing.T) {
	d := tblScript(t, func(b *topology.Builder) { tblFrom(b, "l").RateLimit("limit", 10*time.Millisecond).To(tblOut) }, `
		l:k=a@1  >
		l:j=a@1  >
		l:k=b@10 >
		l:i=a@11 > j=a@1 k=b@10
		l:h=a@0  > h=a@0
		l:i=-@21 > i=-@21`)
	assert.Zero(t, tblLive(d, "limit"))
}

func TestTableOperatorsWorkOnWindows(t *testing.T) {
	tblScript(t, func(b *topology.Builder) {
		counts := topology.CountWindows(topology.From(b, tblTopic("l")), topology.Tumbling(10*time.Millisecond, 0),
			state.NewWindow("windows", serde.String(), serde.Int64(), time.Hour))
		busy := counts.Filter(func(_ topology.Windowed[string], n int64) (bool, error) { return n > 1, nil }).
			LatestPerCommit("latest").RateLimit("limit", 0)
		tblTrace(topology.Regroup(busy, "by-key", serde.String(), serde.String(), func(w topology.Windowed[string], n int64) (string, string, error) {
			return w.Key, fmt.Sprintf("%d*%d", w.Start.UnixMilli(), n), nil
		})).To(tblOut)
	}, `
		l:k=a@1 l:k=a@2 l:k=a@3 l:j=a@3 > k=+0*3@3
		l:k=a@4 l:k=a@11 l:k=a@12       > k=+0*3~0*3+0*4@4 k=+0*3~0*3+0*4+10*2@12`)
}

func TestIdleTimeoutReleasesWhatTablesAndJoinsHold(t *testing.T) {
	for name, build := range map[string]func(*topology.Builder){
		"rate limit": func(b *topology.Builder) { tblFrom(b, "l").RateLimit("limit", 10*time.Millisecond).To(tblOut) },
		"join grace": func(b *topology.Builder) {
			topology.LeftJoinTable(topology.From(b, tblTopic("l")), tblVersioned(b, "r", 20),
				func(_, v string, _ *string) (string, error) { return v, nil }, topology.JoinGrace("wait", 10*time.Millisecond)).To(tblOut)
		},
	} {
		d := tblScript(t, func(b *topology.Builder) {
			b.IdleTimeout(time.Minute)
			build(b)
		}, `l:k=a@1 >`)
		d.Advance(time.Minute)
		assert.Equal(t, []string{"k=a@1"}, tblRead(d), name)
	}
}

func TestRateLimitRemembersItsClockAcrossACrash(t *testing.T) {
	d := tblScript(t, func(b *topology.Builder) { tblFrom(b, "l").RateLimit("limit", 10*time.Millisecond).To(tblOut) }, `l:k=a@50 >`)
	d.Crash()
	tblPlay(t, d, `l:j=a@1 > j=a@1`)
}

func TestRegroupBehindARateLimitSubtractsWhatWasAdded(t *testing.T) {
	tblScript(t, func(b *topology.Builder) {
		tblTrace(tblByLetter(tblFrom(b, "l").RateLimit("limit", 10*time.Millisecond))).To(tblOut)
	}, `
		l:k=a1@0 l:k=a2@10           > a=+a2@10
		l:k=a3@11 l:k=a4@12 l:k=a5@21 > a=+a2~a2+a5@21`)
}

func TestJoinSeesAHeldTableAsPassedOn(t *testing.T) {
	tblScript(t, func(b *topology.Builder) {
		topology.LeftJoinTable(topology.From(b, tblTopic("l")), tblFrom(b, "r").RateLimit("limit", 10*time.Millisecond), tblLeftPair).To(tblOut)
	}, `
		r:k=x@0  l:k=a@1  > k=a+_@1
		r:k=y@10 l:k=a@11 > k=a+y@11
		r:k=z@12 l:k=a@13 > k=a+y@13`)
}

func TestLatestPerCommitEmitsWithItsInputAndLogsNothing(t *testing.T) {
	d := tblScript(t, func(b *topology.Builder) { tblFrom(b, "l").LatestPerCommit("one").LatestPerCommit("two").To(tblOut) }, `
		l:k=a@1 l:j=a@2 l:k=b@3 > k=b@3 j=a@2
		l:k=c@4                 > k=c@4
		l:k=d@5 l:k=-@6         > k=-@6`)
	for _, store := range []string{"one", "two"} {
		assert.Empty(t, weirtest.Read(d, weirtest.RawTopic("test-"+store+"-changelog")), store)
	}
}

func TestLatestPerCommitKeepsWhatARetryHoldsUpAcrossACrash(t *testing.T) {
	broken := true
	d := tblScript(t, func(b *topology.Builder) {
		tblFrom(b, "l").LatestPerCommit("latest").Upserts().Peek(func(k, _ string) error {
			if broken && k == "j" {
				return errors.New("not yet")
			}
			return nil
		}).Retry(processor.Retry{Attempts: 5}).To(tblOut)
	}, `l:k=a@1 l:j=b@2 l:i=c@3 > k=a@1`)
	broken = false
	d.Crash()
	assert.ElementsMatch(t, []string{"j=b@2", "i=c@3"}, tblRead(d))
	assert.Zero(t, tblLive(d, "latest"))
}

func TestHeldRecordsKeepTheirHeadersAndReplayFromDeadLetters(t *testing.T) {
	for name, hold := range map[string]func(*topology.Builder) tblStream{
		"latest per commit": func(b *topology.Builder) tblStream { return tblFrom(b, "l").LatestPerCommit("held").Upserts() },
		"rate limit":        func(b *topology.Builder) tblStream { return tblFrom(b, "l").RateLimit("held", 0).Upserts() },
		"join grace": func(b *topology.Builder) tblStream {
			return topology.LeftJoinTable(topology.From(b, tblTopic("l")), tblVersioned(b, "r", 20),
				func(_, v string, _ *string) (string, error) { return v, nil }, topology.JoinGrace("held", 0))
		},
	} {
		t.Run(name, func(t *testing.T) {
			broken := true
			d := weirtest.New(t, func(b *topology.Builder) {
				b.OnFailure(processor.DeadLetter("dead"))
				hold(b).Peek(func(_, v string) error {
					if broken && v == "bad" {
						return errors.New("refused")
					}
					return nil
				}).To(tblOut)
			}, weirtest.Quiet())
			weirtest.Send(d, tblTopic("l"), "k", "bad", weirtest.At(time.UnixMilli(1)), weirtest.WithHeader("trace", []byte("7")))
			tblPlay(t, d, `l:j=good@2 > j=good@2`)
			assert.Zero(t, tblLive(d, "held"))

			broken = false
			d.Replay(d.DeadLetters("dead")...)
			out := weirtest.Read(d, tblOut)
			require.Len(t, out, 1)
			assert.Equal(t, weirtest.Record[string, string]{
				Key: "k", Value: "bad", Timestamp: time.UnixMilli(1).UTC(), Offset: 1, Headers: []processor.Header{{Key: "trace", Value: []byte("7")}},
			}, out[0])
		})
	}
}

func TestTableMistakesAreReportedOnce(t *testing.T) {
	stream := func(b *topology.Builder) tblStream { return topology.From(b, tblTopic("s")) }
	lengths := func(b *topology.Builder) topology.Table[string, int] {
		return topology.MapTableValues(tblFrom(b, "r"), func(_, v string) (int, error) { return len(v), nil })
	}
	for want, build := range map[string]func(*topology.Builder){
		"already holds the table": func(b *topology.Builder) {
			store := tblStore("both")
			stream(b).ToTable(store).Materialize(store)
		},
		"a store is the zero value": func(b *topology.Builder) {
			topology.JoinForeignKey(tblFrom(b, "l"), tblFrom(b, "r"), nil, tblRefer, tblPair)
		},
		"the key changed before it": func(b *topology.Builder) {
			topology.JoinTable(topology.SelectKey(stream(b), serde.String(), func(_, v string) (string, error) { return v, nil }), tblFrom(b, "r"), tblPair)
		},
		"one input has json keys and another string keys": func(b *topology.Builder) {
			topology.JoinTable(topology.From(b, topology.NewTopic("s", serde.JSON[string](), serde.String())), tblFrom(b, "r"), tblPair)
		},
		"a grace needs a table that can be read as of a time": func(b *topology.Builder) {
			topology.JoinTable(stream(b), tblFrom(b, "r"), tblPair, topology.JoinGrace("wait", 0))
		},
		"less than the table's history of 5ms": func(b *topology.Builder) {
			topology.JoinTable(stream(b), tblVersioned(b, "r", 5), tblPair, topology.JoinGrace("wait", 5*time.Millisecond))
		},
		"its history is negative":  func(b *topology.Builder) { tblVersioned(b, "r", -1) },
		"its interval is negative": func(b *topology.Builder) { tblFrom(b, "r").RateLimit("limit", -1) },
		"would leave versions out": func(b *topology.Builder) { tblVersioned(b, "r", 5).LatestPerCommit("latest") },
		"give that table a serde":  func(b *topology.Builder) { lengths(b).LatestPerCommit("latest") },
		`two stores are named "r"`: func(b *topology.Builder) { tblFrom(b, "r").LatestPerCommit("r") },
		"can only be written": func(b *topology.Builder) {
			topology.TableFrom(b, topology.ComputedTopic(coreValueAsKey, serde.String(), serde.String()), tblStore("r"))
		},
		"needs that topic's serdes": func(b *topology.Builder) {
			topology.GlobalFrom(b, tblTopic("g"), state.NewKeyValue("g", serde.String(), serde.JSON[string]()))
		},
		"can have no time to live": func(b *topology.Builder) {
			topology.GlobalFrom(b, tblTopic("g"), state.NewKeyValue("g", serde.String(), serde.String(), state.TTL(time.Hour)))
		},
		"make it with GlobalFrom": func(b *topology.Builder) {
			topology.JoinGlobal(stream(b), topology.GlobalTable[string, string]{}, tblRefer, tblPair)
		},
	} {
		_, err := topology.Describe("app", build)
		if assert.ErrorContains(t, err, want) {
			assert.Equal(t, 1, strings.Count(err.Error(), "\n"), err)
		}
	}
}

package topology_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/weirstream/weir/processor"
	"github.com/weirstream/weir/topology"
	"github.com/weirstream/weir/weirtest"
)

// tblInputs makes batches for the topics l and r, with few keys, disorder, ties and tombstones.
func tblInputs(seed uint64, n, maxBatch int) (batches [][]string) {
	rng := rand.New(rand.NewPCG(seed, 1))
	for i := 0; i < n; {
		var batch []string
		for size := 1 + rng.IntN(maxBatch); size > 0; size, i = size-1, i+1 {
			value := fmt.Sprintf("%c%d", "abcdz"[rng.IntN(5)], i)
			if rng.IntN(5) == 0 {
				value = "-"
			}
			batch = append(batch, fmt.Sprintf("%c:%c=%s@%d", "lr"[rng.IntN(2)], "abcd"[rng.IntN(4)], value, 2*i+rng.IntN(30)))
		}
		batches = append(batches, batch)
	}
	return batches
}

func tblRun(t *testing.T, build func(*topology.Builder), batches [][]string, opts ...weirtest.Option) []string {
	d := weirtest.New(t, func(b *topology.Builder) {
		b.OnFailure(processor.Skip()) // for the tombstones that reach a stream
		build(b)
	}, append(opts, weirtest.Quiet())...)
	for _, batch := range batches {
		d.Batch(func() { tblSend(d, batch...) })
	}
	return tblRead(d)
}

// tblFinal returns the rows that records leave behind.
func tblFinal(topic string, records []string) map[string]string {
	rows := map[string]string{}
	for _, r := range records {
		if topic == "" {
			r = ":" + r
		}
		switch from, key, value, _ := tblParse(r); {
		case from != topic:
		case value == nil:
			delete(rows, string(key))
		default:
			rows[string(key)] = string(value)
		}
	}
	return rows
}

func tblMerged(b *topology.Builder) tblStream {
	return topology.From(b, tblTopic("l")).Merge(topology.From(b, tblTopic("r")))
}

func TestCrashesChangeNothingThatTablesCommit(t *testing.T) {
	versioned := func(b *topology.Builder) tblTable {
		return topology.OuterJoinTables(tblVersioned(b, "l", 12), tblVersioned(b, "r", 12), tblOuterPair)
	}
	for name, c := range map[string]struct {
		build    func(*topology.Builder)
		maxBatch int
	}{
		"filter":      {func(b *topology.Builder) { tblMerged(b).ToTable(tblStore("rows")).Filter(tblNotZ).To(tblOut) }, 8},
		"materialize": {func(b *topology.Builder) { tblInner(b).Materialize(tblStore("rows")).Filter(tblNotZ).To(tblOut) }, 8},
		"reduce into versions": {func(b *topology.Builder) {
			topology.Reduce(tblMerged(b), tblVersions("sums", 12), func(sum, v string) (string, error) { return sum + v, nil }).To(tblOut)
		}, 8},
		"cogroup": {tblCogroup, 8},
		"regroup": {func(b *topology.Builder) { tblTrace(tblByLetter(tblOuter(b))).To(tblOut) }, 8},
		"rate limit": {func(b *topology.Builder) {
			tblOuter(b).Values(tblText).RateLimit("limit", 15*time.Millisecond).To(tblOut)
		}, 8},
		"stream and table": {tblLookup, 8},
		"join grace":       {tblGraceLookup, 8},
		"global":           {tblGlobal, 8},
		"inner":            {tblWritten(tblInner), 8},
		"left":             {tblWritten(tblLeft), 8},
		"versioned outer":  {tblWritten(versioned), 8},
		"foreign key":      {tblWritten(tblForeign), 8},
		// Its tasks answer themselves, so within a batch it matters when they commit.
		"left foreign key": {tblWritten(tblLeftForeign), 1},
	} {
		t.Run(name, func(t *testing.T) {
			for seed := range uint64(4) {
				batches, partitions := tblInputs(seed, 50, c.maxBatch), weirtest.Partitions(int32(1+seed%2*2))
				want := tblRun(t, c.build, batches, partitions)
				require.NotEmpty(t, want)
				require.Equal(t, want, tblRun(t, c.build, batches, partitions, weirtest.RandomCrashes(seed)), "seed %d", seed)
			}
		})
	}
}

// However records are batched and whenever tasks commit or crash, a table ends
// as the same operation on its final inputs would make it.
func TestTablesEndAsARelationalModelDoes(t *testing.T) {
	type rows = map[string]string
	find := func(in rows, key string) *string {
		if v, ok := in[key]; ok {
			return &v
		}
		return nil
	}
	foreign := func(left bool) func(l, r rows) rows {
		return func(l, r rows) rows {
			out := rows{}
			for k, v := range l {
				if row := find(r, v[:1]); row != nil || left {
					out[k], _ = tblLeftPair(k, v, row)
				}
			}
			return out
		}
	}
	outer := func(l, r rows) rows {
		out := rows{}
		for _, k := range slices.Concat(slices.Collect(maps.Keys(l)), slices.Collect(maps.Keys(r))) {
			out[k], _ = tblOuterPair(k, find(l, k), find(r, k))
		}
		return out
	}
	counted := func(model func(l, r rows) rows) func(l, r rows) rows {
		return func(l, r rows) rows {
			out := rows{}
			for _, v := range model(l, r) {
				out[v[:1]] += "|"
			}
			for k, tally := range out {
				out[k] = fmt.Sprint(len(tally))
			}
			return out
		}
	}
	count := func(t tblTable) tblTable {
		return tblCounted(tblByLetter(t)).Filter(func(_, n string) (bool, error) { return n != "0", nil })
	}
	for name, c := range map[string]struct {
		table func(*topology.Builder) tblTable
		model func(l, r rows) rows
	}{
		"foreign key":         {tblForeign, foreign(false)},
		"left foreign key":    {tblLeftForeign, foreign(true)},
		"counted foreign key": {func(b *topology.Builder) tblTable { return count(tblForeign(b)) }, counted(foreign(false))},
		"latest per commit": {func(b *topology.Builder) tblTable {
			return tblOuter(b).Values(tblText).LatestPerCommit("latest")
		}, outer},
		"counted join of the latest per commit": {func(b *topology.Builder) tblTable {
			return count(topology.OuterJoinTables(tblFrom(b, "l").LatestPerCommit("latest-l"), tblFrom(b, "r").LatestPerCommit("latest-r"), tblOuterPair))
		}, counted(outer)},
	} {
		t.Run(name, func(t *testing.T) {
			for seed := range uint64(25) {
				batches := tblInputs(seed, 30, 12)
				opts := []weirtest.Option{weirtest.Partitions(int32(1 + seed%3))}
				if strings.Contains(name, "foreign") {
					opts = append(opts, weirtest.Partitions(int32(1+seed%4), "r"))
				}
				if seed%5 == 0 {
					opts = append(opts, weirtest.RandomCrashes(seed))
				}
				inputs := slices.Concat(batches...)
				got := tblFinal("", tblRun(t, tblWritten(c.table), batches, opts...))
				require.Equal(t, c.model(tblFinal("l", inputs), tblFinal("r", inputs)), got, "seed %d", seed)
			}
		})
	}
}

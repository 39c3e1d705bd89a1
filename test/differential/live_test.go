//go:build servers

package differential

import (
	"flag"
	"os"
	"runtime/debug"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weirstream/weir/weirtest"
)

var (
	inputs = flag.Uint64("inputs", 200, "random inputs for each operator")
	seed   = flag.Uint64("seed", 0, "the seed of the first input")
	record = flag.Bool("record", false, "rewrite testdata with what Java returns")
)

func TestResultsAreThoseOfKafkaStreams(t *testing.T) {
	debug.SetGCPercent(1000) // each input opens a database, on a heap that is otherwise small
	java := startKafkaStreams(t)
	for _, o := range operators {
		t.Run(o.name, func(t *testing.T) {
			t.Parallel()
			var scripts []script
			for i := range *inputs {
				scripts = append(scripts, o.generate(*seed+i))
			}
			scripts = java.run(t, scripts)
			if *record {
				require.NoError(t, os.WriteFile(recording(o.name), []byte(join(samples(scripts))), 0o644))
			}
			results := 0
			var differing []script
			for _, s := range scripts {
				results += s.results()
				if o.differs(t, s) {
					differing = append(differing, s)
				}
			}
			if len(differing) > 0 {
				want, got := o.compare(t, o.shrink(t, java, differing[0]))
				t.Fatalf("%d of %d inputs differ. The first, shortened:\n\nKafka Streams:\n%s\nWeir:\n%s", len(differing), len(scripts), want, got)
			}
			require.Greater(t, results, len(scripts), "the inputs hardly reach the operator")
			t.Logf("%d results agree", results)

			for i, s := range scripts[:len(scripts)/10] {
				want, got := o.compare(t, s, weirtest.RandomCrashes(uint64(i)))
				require.Equal(t, want, got, "with crashes")
			}
			for name, l := range o.settings {
				assert.True(t, l.least == l.most || o.noticesOneMore(t, name, scripts), "no input shows a %s that is off by one", name)
			}
		})
	}
	for _, d := range differences {
		t.Run("except/"+d.name, func(t *testing.T) {
			want := d.as(t, kafkaStreamsOnly)
			require.Equal(t, want.String(), java.run(t, []script{want})[0].String())
		})
	}
}

// samples picks three scripts that are short and yet have many results.
func samples(scripts []script) []script {
	short := slices.DeleteFunc(slices.Clone(scripts), func(s script) bool { return len(s.steps) > 16 || s.results() > 24 })
	slices.SortStableFunc(short, func(a, b script) int { return min(b.results(), 8) - min(a.results(), 8) })
	return short[:min(len(short), 3)]
}

// shrink takes steps out of a script for as long as the results still differ.
func (o operator) shrink(t *testing.T, java *kafkaStreams, s script) script {
	for len(s.steps) > 1 {
		shorter := make([]script, len(s.steps))
		for i := range shorter {
			shorter[i] = s
			shorter[i].steps = slices.Delete(slices.Clone(s.steps), i, i+1)
			if o.avoid != nil {
				o.avoid(&shorter[i])
			}
		}
		shorter = java.run(t, shorter)
		i := slices.IndexFunc(shorter, func(s script) bool { return o.differs(t, s) })
		if i < 0 {
			break
		}
		s = shorter[i]
	}
	return s
}

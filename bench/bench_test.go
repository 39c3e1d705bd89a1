//go:build linux

package main

import (
	"encoding/xml"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestDigestMindsTheOrderWithinAKeyOnly(t *testing.T) {
	of := func(pairs string) *digest {
		d := newDigest()
		for pair := range strings.FieldsSeq(pairs) {
			d.add([]byte(pair[:1]), []byte(pair[1:]))
		}
		return d
	}
	want := of("a1 b1 a2")
	require.NoError(t, want.equal(of("b1 a1 a2")))
	for _, wrong := range []string{"a1 b1", "a1 b1 a2 a2", "a1 b1 a1", "a2 b1 a1", "a1 b1 a3", "a1 b1 a2 c1", "a1 c1 a2"} {
		require.Error(t, want.equal(of(wrong)), wrong)
	}
}

func TestReportComparesMediansWithThePeersBest(t *testing.T) {
	r := &report{Failures: []string{"orders, latency, floor"}}
	add := func(contender string, speed, size float64) {
		r.add("orders", contender, []value{{figure{"speed", true}, speed}, {figure{"size <MiB>", false}, size}})
	}
	add("weir", 900_000, 10)
	add("weir", 100_000, 10)
	dir := t.TempDir() // the rest is another part
	require.NoError(t, r.save(dir))
	r = new(report)
	require.NoError(t, r.load(dir))
	add("weir", 800_400, 10)
	add("streams", 400_000, 80)
	add("streams-default", 200_000, 40)

	require.Contains(t, r.markdown(), `
| orders | speed | 800,000 (100,000–900,000) | 400,000 | 200,000 | 2 | – |
| orders | size <MiB> | 10 (10–10) | 80 | 40 | 0.25 | – |

**Failed, and not counted:** orders, latency, floor`)
	require.Regexp(t, `speed<.*>2.0×<.*\n.*size &lt;MiB&gt;<.*>4.0×<`, r.chart())
	require.NoError(t, xml.Unmarshal([]byte(r.chart()), new(struct{})))
}

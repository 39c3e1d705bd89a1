package topology_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/weirstream/weir/topology"
	"github.com/weirstream/weir/weirtest"
)

// BenchmarkTablesWithAHotKey shows whether a record costs more after ten times
// as many, when all have one key. Times include the test driver's.
func BenchmarkTablesWithAHotKey(b *testing.B) {
	for _, c := range []struct {
		name  string
		build func(*topology.Builder)
	}{
		{"versions-and-grace", tblGraceLookup},
		{"rate-limit", func(b *topology.Builder) {
			tblOuter(b).Values(tblText).RateLimit("limit", 15*time.Millisecond).To(tblOut)
		}},
		{"latest-per-commit", func(b *topology.Builder) { tblOuter(b).Values(tblText).LatestPerCommit("latest").To(tblOut) }},
		{"foreign-key", tblWritten(tblForeign)},
	} {
		for _, records := range []int{10_000, 100_000} {
			b.Run(fmt.Sprintf("%s/%d", c.name, records), func(b *testing.B) {
				topics := []topology.Topic[string, string]{tblTopic("l"), tblTopic("r")}
				for b.Loop() {
					d := weirtest.New(b, c.build)
					for i := 0; i < records; {
						d.Batch(func() {
							for end := i + 100; i < end; i++ {
								weirtest.Send(d, topics[i%2], "a", "ab"[i/2%2:], weirtest.At(time.UnixMilli(int64(i+i*7%5))))
							}
						})
					}
				}
				b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*records), "ns/record")
			})
		}
	}
}

package differential

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weirstream/weir/weirtest"
)

func recording(name string) string { return filepath.Join("testdata", name+".txt") }

func recorded(t *testing.T, name string) []script {
	data, err := os.ReadFile(recording(name))
	require.NoError(t, err)
	scripts, err := parseScripts(string(data))
	require.NoError(t, err)
	require.NotEmpty(t, scripts)
	return scripts
}

func TestResultsAreThoseRecordedFromKafkaStreams(t *testing.T) {
	for _, o := range operators {
		t.Run(o.name, func(t *testing.T) {
			for i, s := range recorded(t, o.name) {
				require.Positive(t, s.results())
				want, got := o.compare(t, s)
				require.Equal(t, want, got)
				want, got = o.compare(t, s, weirtest.RandomCrashes(uint64(i)))
				require.Equal(t, want, got, "with crashes")
			}
		})
	}
}

// With Java, every setting of every operator is put to this test.
func TestTheComparisonCanFail(t *testing.T) {
	for name, other := range map[string]string{
		"streams-left":     "streams-inner",
		"left-join-tables": "outer-join-tables",
		"tumbling-count":   "tumbling-count-on-close",
	} {
		differs := func(s script) bool { return named(operators, other).differs(t, s) }
		assert.True(t, slices.ContainsFunc(recorded(t, name), differs), "%s passes for %s", other, name)
	}
	assert.True(t, named(operators, "sliding-count").noticesOneMore(t, "size", recorded(t, "sliding-count")))
}

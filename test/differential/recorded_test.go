package differential

import (
	"os"
	"path/filepath"
	"testing"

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

package main

import (
	"io"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestMain(m *testing.M) {
	if os.Getenv(lifeEnv) != "" {
		main()
		return
	}
	m.Run()
}

func TestWeirLosesAndDoublesNothing(t *testing.T) {
	var out strings.Builder
	require.NoError(t, compare(&out))
	require.Regexp(t, `\nWeir +0 +0 +[1-9]`, out.String(), "the crashes repeat calls, and nothing else")
}

func TestALossOrADuplicateIsAnError(t *testing.T) {
	sent := []string{"a", "b"}
	for want, received := range map[score][]string{{lost: 1}: {"b"}, {duplicated: 2}: {"a", "b", "a", "a"}} {
		s := tally(sent, received, sent)
		require.Equal(t, want, s)
		require.Error(t, report(io.Discard, []score{{}, {}, s}))
	}
}

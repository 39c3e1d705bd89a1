package serde_test

import (
	"math"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weirstream/weir/serde"
)

// FuzzBuiltIns shows that bytes are refused, or are just what their value encodes as.
func FuzzBuiltIns(f *testing.F) {
	for _, seed := range []string{"", "ab", "abcd", "abcdefgh", "123e4567-e89b-12d3-a456-426614174000"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		exact(t, serde.String(), data)
		exact(t, serde.Bytes(), data)
		exact(t, serde.Int16(), data)
		exact(t, serde.Int32(), data)
		exact(t, serde.Nullable(serde.Int64()), data)
		// Every NaN is written alike, and a UUID in one of its spellings.
		if v, _ := serde.Float32().Decode(t.Context(), serde.Field{}, data); !math.IsNaN(float64(v)) {
			exact(t, serde.Float32(), data)
		}
		if v, _ := serde.Float64().Decode(t.Context(), serde.Field{}, data); !math.IsNaN(v) {
			exact(t, serde.Float64(), data)
		}
		if id, err := serde.UUID().Decode(t.Context(), serde.Field{}, data); err == nil {
			exact(t, serde.UUID(), []byte(id.String()))
		}
	})
}

func exact[T any](t *testing.T, s serde.Serde[T], data []byte) {
	if v, err := s.Decode(t.Context(), serde.Field{}, data); err == nil {
		again, err := s.Encode(t.Context(), serde.Field{}, nil, v)
		require.NoError(t, err)
		require.Equal(t, data, again, s.Name())
	}
}

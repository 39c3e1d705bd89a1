package topology

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/weirstream/weir/serde"
)

// FuzzInternalRecords shows that the keys and values of Weir's own topics are
// refused, or survive being written again.
func FuzzInternalRecords(f *testing.F) {
	f.Add(request{retract, 7, 2, []byte("left")}.append(nil))
	f.Add(answer{true, 7, []byte("row")}.append(nil))
	f.Add([]byte("\x01\x02a\x01"))
	f.Add([]byte("key and sixteen bytes"))
	f.Fuzz(func(t *testing.T, data []byte) {
		if r, err := parseRequest(data); err == nil {
			again, err := parseRequest(r.append(nil))
			require.NoError(t, err)
			require.Equal(t, r, again)
		}
		if a, err := parseAnswer(data); err == nil {
			again, err := parseAnswer(a.append(nil))
			require.NoError(t, err)
			require.Equal(t, a, again)
		}
		survives(t, changeSerde(serde.Bytes()), data)
		survives(t, WindowKey(serde.String(), Tumbling(time.Hour, 0)), data)
		survives(t, SessionKey(serde.Bytes()), data)
	})
}

func survives[T any](t *testing.T, s serde.Serde[T], data []byte) {
	v, err := s.Decode(t.Context(), serde.Field{}, data)
	if err != nil {
		return
	}
	data, err = s.Encode(t.Context(), serde.Field{}, nil, v)
	require.NoError(t, err)
	again, err := s.Decode(t.Context(), serde.Field{}, data)
	require.NoError(t, err)
	require.Equal(t, v, again)
}

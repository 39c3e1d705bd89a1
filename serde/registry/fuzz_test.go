package registry_test

import (
	"bytes"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/sr"

	"github.com/weirstream/weir/serde"
	"github.com/weirstream/weir/serde/registry"
)

// FuzzFrame shows that a frame is refused or taken off whole, without a request.
func FuzzFrame(f *testing.F) {
	f.Add([]byte("\x00\x00\x00\x00\x01\x00body"))
	f.Add([]byte("\x00\x00\x00\x00\x01\x04\x02\x06body"))
	f.Add([]byte("\x00\x00\x00\x00\x01\xfe\xff\xff\xff\xff\xff\x01"))
	f.Fuzz(func(t *testing.T, data []byte) {
		s, r := newServer(t)
		for kind, least := range map[sr.SchemaType]int{sr.TypeJSON: 5, sr.TypeProtobuf: 6} {
			framed := registry.Frame(r, registry.Format[[]byte]{Type: kind, Codec: serde.Bytes().Codec()})
			if body, err := framed.Decode(t.Context(), value, data); err == nil {
				require.Zero(t, data[0])
				require.True(t, bytes.HasSuffix(data[least:], body))
			}
		}
		require.Zero(t, s.requests.Load())
	})
}

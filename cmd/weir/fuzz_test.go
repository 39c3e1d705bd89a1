package main

import (
	"bytes"
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weirstream/weir/internal/record"
)

// FuzzLines shows that any input gives records or names a line, and that
// produce reads each such record back from what tail prints of it.
func FuzzLines(f *testing.F) {
	formats := []lineFormat{{name: "lines"}, {name: "lines", separator: ":"}, {name: "jsonl", keyField: "id"}, {name: "records"}}
	for i := range uint8(len(formats)) {
		f.Add(i, []byte("\ufeffa:b\r\n\r\n:\n"))
		f.Add(i, []byte(`{"id":-1.5e3}`+"\n"+`{"id":"\ud800"}`))
		f.Add(i, []byte(`{"key_base64":"/w==","value":null,"headers":[{"key":"","value":""}]}`))
	}
	topic := record.NewTopic("topic", 1)
	f.Fuzz(func(t *testing.T, format uint8, input []byte) {
		err := formats[int(format)%len(formats)].read(bytes.NewReader(input), topic, func(r *kgo.Record) error {
			printed := record.Record{Key: r.Key, Value: r.Value}
			for _, h := range r.Headers {
				printed.Headers = append(printed.Headers, record.Header(h))
			}
			line, err := json.Marshal(toJSON(record.Partition{}, &printed))
			require.NoError(t, err)
			again, err := parseRecord(line)
			require.NoError(t, err)
			require.Equal(t, kgo.Record{Key: r.Key, Value: r.Value, Headers: r.Headers}, kgo.Record{Key: again.Key, Value: again.Value, Headers: again.Headers})
			return nil
		})
		if err != nil {
			require.Regexp(t, `^line \d+: `, err.Error())
		}
	})
}

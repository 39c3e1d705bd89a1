package jsonbench

import (
	"encoding/json"
	"testing"

	"github.com/bytedance/sonic"
	"github.com/bytedance/sonic/encoder"
	jsonv2 "github.com/go-json-experiment/json"
	jsonv1 "github.com/go-json-experiment/json/v1"
	goccy "github.com/goccy/go-json"
	segment "github.com/segmentio/encoding/json"
)

type order struct {
	ID    string `json:"id"`
	Cents int64  `json:"cents"`
}

type Totals struct {
	Orders int64 `json:"orders"`
	Cents  int64 `json:"total_cents"`
}

type receipt struct {
	ID string `json:"id"`
	Totals
}

type library struct {
	name   string
	decode func(src []byte, v any) error
	append func(dst []byte, v any) ([]byte, error)
}

func appending(marshal func(any) ([]byte, error)) func([]byte, any) ([]byte, error) {
	return func(dst []byte, v any) ([]byte, error) {
		out, err := marshal(v)
		return append(dst, out...), err
	}
}

// Each library is set to behave as much like encoding/json as it can.
var libraries = []library{
	{"encoding-json", json.Unmarshal, appending(json.Marshal)},
	{"json-experiment", jsonv1.Unmarshal, appending(func(v any) ([]byte, error) { return jsonv2.Marshal(v, jsonv1.DefaultOptionsV1()) })},
	{"goccy", goccy.Unmarshal, appending(goccy.Marshal)},
	{"sonic", sonic.ConfigStd.Unmarshal, func(dst []byte, v any) ([]byte, error) {
		err := encoder.EncodeInto(&dst, v, encoder.CompatibleWithStd|encoder.ValidateString)
		return dst, err
	}},
	{"segmentio", segment.Unmarshal, func(dst []byte, v any) ([]byte, error) {
		return segment.Append(dst, v, segment.EscapeHTML|segment.SortMapKeys)
	}},
}

var orderJSON, totalsJSON = []byte(`{"id":"o-17","cents":1250}`), []byte(`{"orders":3,"total_cents":4100}`)

// BenchmarkRecord makes the four calls that one order costs.
func BenchmarkRecord(b *testing.B) {
	for _, lib := range libraries {
		b.Run(lib.name, func(b *testing.B) {
			o, t, r, buf := new(order), new(Totals), new(receipt), make([]byte, 0, 256)
			b.ReportAllocs()
			for b.Loop() {
				*o, *t = order{}, Totals{}
				check(b, lib.decode(orderJSON, o))
				check(b, lib.decode(totalsJSON, t))
				*r = receipt{o.ID, *t}
				_, err := lib.append(buf, t)
				check(b, err)
				_, err = lib.append(buf, r)
				check(b, err)
			}
		})
	}
}

func check(b *testing.B, err error) {
	if err != nil {
		b.Fatal(err)
	}
}

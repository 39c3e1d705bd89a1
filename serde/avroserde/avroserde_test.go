package avroserde_test

import (
	"context"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/avro"
	"github.com/twmb/franz-go/pkg/sr"
	"github.com/twmb/franz-go/pkg/sr/srfake"

	"github.com/weirstream/weir/serde"
	"github.com/weirstream/weir/serde/avroserde"
	"github.com/weirstream/weir/serde/registry"
)

type Order struct {
	ID    string `avro:"id"`
	Cents int64  `avro:"cents"`
}

var orderSchema = avro.MustParse(`{"type": "record", "name": "Order", "fields": [
	{"name": "id", "type": "string"},
	{"name": "cents", "type": "long", "default": 100}]}`)

var value = serde.Field{Topic: "orders"}

func ExamplePlain() {
	orders := avroserde.Plain[Order](orderSchema)

	out, err := orders.Encode(context.Background(), serde.Field{Topic: "orders"}, nil, Order{ID: "o-17", Cents: 64})
	fmt.Printf("%q %v\n", out, err)
	// Output: "\bo-17\x80\x01" <nil>
}

func ExampleRegistered() {
	fake := srfake.New()
	defer fake.Close()
	fake.SeedSchema("orders-value", 1, 7, sr.Schema{Schema: `{"type": "record", "name": "Order", "fields": [{"name": "id", "type": "string"}]}`})
	client, _ := sr.NewClient(sr.URLs(fake.URL()))
	schemas := registry.Registry{Client: client}

	orders := avroserde.Registered[Order](schemas, orderSchema)

	// Schema 7 had no cents, so they get their default.
	fmt.Println(orders.Decode(context.Background(), serde.Field{Topic: "orders"}, []byte("\x00\x00\x00\x00\x07\bo-17")))
	// Output: {o-17 100} <nil>
}

func TestAValueSharesNoMemoryWithItsBytes(t *testing.T) {
	type blob struct {
		S string            `avro:"s"`
		B []byte            `avro:"b"`
		M map[string][]byte `avro:"m"`
	}
	s, want := avroserde.Plain[blob](avro.MustSchemaFor[blob]()), blob{"text", []byte("bytes"), map[string][]byte{"k": {1}}}
	out, err := s.Encode(t.Context(), value, nil, want)
	require.NoError(t, err)
	got, err := s.Decode(t.Context(), value, out)
	require.NoError(t, err)
	clear(out)
	assert.Equal(t, want, got)
}

func TestDamagedBytesAreRefused(t *testing.T) {
	for _, src := range []string{"", "\bo-", "\bo-17\x02more", "\xfe\xff\xff\xff\xff\xff\xff\xff\x7f"} {
		_, err := avroserde.Plain[Order](orderSchema).Decode(t.Context(), value, []byte(src))
		assert.Error(t, err, "%q", src)
	}
	for _, items := range []string{"long", "null"} { // a few bytes that announce 2^40 items
		_, err := avroserde.Plain[[]any](avro.MustParse(`{"type":"array","items":"`+items+`"}`)).Decode(t.Context(), value, []byte("\x80\x80\x80\x80\x80\x40\x00"))
		assert.Error(t, err, items)
	}
}

func TestPlainIsNamedAfterItsSchema(t *testing.T) {
	name := func(schema string) string { return avroserde.Plain[int64](avro.MustParse(schema)).Name() }
	assert.Equal(t, name(`"long"`), name(`{"type": "long", "doc": "cents"}`))
	assert.NotEqual(t, name(`"long"`), name(`"int"`))
}

func TestAWritersReferencesAreFetched(t *testing.T) {
	fake := srfake.New()
	defer fake.Close()
	fake.SeedSchema("order", 1, 1, sr.Schema{Schema: orderSchema.String()})
	fake.SeedSchema("orders-value", 1, 2, sr.Schema{
		Schema: `{"type":"array","items":"Order"}`, References: []sr.SchemaReference{{Name: "Order", Subject: "order", Version: 1}},
	})
	client, err := sr.NewClient(sr.URLs(fake.URL()))
	require.NoError(t, err)
	s := avroserde.Registered[[]Order](registry.Registry{Client: client}, avro.MustParse(`{"type":"array","items":`+orderSchema.String()+`}`))

	got, err := s.Decode(t.Context(), value, []byte("\x00\x00\x00\x00\x02\x02\x02a\x04\x00"))
	require.NoError(t, err)
	assert.Equal(t, []Order{{"a", 2}}, got)
}

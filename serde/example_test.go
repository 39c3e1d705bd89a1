package serde_test

import (
	"context"
	"fmt"
	"net/netip"

	"github.com/weirstream/weir/serde"
)

func ExampleJSON() {
	type Order struct {
		ID    string `json:"id"`
		Cents int64  `json:"cents"`
	}
	orders := serde.JSON[Order]()

	ctx, field := context.Background(), serde.Field{Topic: "orders"}
	fmt.Println(orders.Decode(ctx, field, []byte(`{"id":"o-17","cents":1250}`)))
	fmt.Println(orders.Decode(ctx, field, nil))
	// Output:
	// {o-17 1250} <nil>
	// { 0} decode value as json: it is null; wrap the serde in serde.Nullable to accept null
}

func ExampleNullable() {
	names := serde.Nullable(serde.String()) // a Serde[*string]

	fmt.Println(names.Decode(context.Background(), serde.Field{Topic: "names"}, nil))
	// Output: <nil> <nil>
}

func ExampleVersioned() {
	type TotalsV1 struct{ Euros int64 }
	type Totals struct{ Cents int64 }

	first := serde.JSON[TotalsV1]() // what the store has used so far
	totals := serde.Versioned(first, 2, serde.JSON[Totals](), func(old TotalsV1) (Totals, error) {
		return Totals{Cents: 100 * old.Euros}, nil
	})

	ctx, field := context.Background(), serde.Field{Topic: "shop-totals-changelog"}
	fmt.Println(totals.Decode(ctx, field, []byte(`{"Euros":41}`)))
	// Output: {4100} <nil>
}

type addrCodec struct{}

func (addrCodec) Append(_ context.Context, _ serde.Field, dst []byte, a netip.Addr) ([]byte, error) {
	return a.AppendBinary(dst)
}

func (addrCodec) Decode(_ context.Context, _ serde.Field, src []byte) (a netip.Addr, err error) {
	err = a.UnmarshalBinary(src)
	return a, err
}

func ExampleNew() {
	addrs := serde.New[netip.Addr]("ip-address", addrCodec{})

	fmt.Println(addrs.Encode(context.Background(), serde.Field{Topic: "visits", Key: true}, nil, netip.MustParseAddr("192.0.2.1")))
	// Output: [192 0 2 1] <nil>
}

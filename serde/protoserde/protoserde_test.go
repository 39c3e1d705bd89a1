package protoserde_test

import (
	"context"
	"encoding/base64"
	"fmt"
	"testing"

	dto "github.com/prometheus/client_model/go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/sr"
	"github.com/twmb/franz-go/pkg/sr/srfake"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/descriptorpb"
	"google.golang.org/protobuf/types/known/structpb"
	"google.golang.org/protobuf/types/known/timestamppb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/weirstream/weir/serde"
	"github.com/weirstream/weir/serde/protoserde"
	"github.com/weirstream/weir/serde/registry"
)

var value = serde.Field{Topic: "orders"}

func ExamplePlain() {
	times := protoserde.Plain[*timestamppb.Timestamp]()

	fmt.Println(times.Encode(context.Background(), serde.Field{Topic: "ticks"}, nil, &timestamppb.Timestamp{Seconds: 5}))
	// Output: [8 5] <nil>
}

func ExampleRegistered() {
	fake := srfake.New()
	defer fake.Close()
	client, _ := sr.NewClient(sr.URLs(fake.URL()))
	schemas := registry.Registry{Client: client}

	times := protoserde.Registered[*timestamppb.Timestamp](schemas)

	// A zero byte, schema 1, the first message of its file, and the value.
	fmt.Println(times.Encode(context.Background(), serde.Field{Topic: "ticks"}, nil, &timestamppb.Timestamp{Seconds: 5}))
	// Output: [0 0 0 0 1 0 8 5] <nil>
}

func roundTrip[T proto.Message](t *testing.T, s serde.Serde[T], v T) string {
	t.Helper()
	out, err := s.Encode(t.Context(), value, nil, v)
	require.NoError(t, err)
	require.NotNil(t, out, "that would be null")
	written := string(out)
	back, err := s.Decode(t.Context(), value, out)
	require.NoError(t, err)
	clear(out)
	assert.True(t, proto.Equal(v, back), "%v came back as %v", v, back)
	return written
}

func TestValuesComeBackAndShareNoMemory(t *testing.T) {
	blobs := protoserde.Plain[*wrapperspb.BytesValue]()
	assert.Equal(t, "\x0a\x02hi", roundTrip(t, blobs, wrapperspb.Bytes([]byte("hi"))))
	assert.Empty(t, roundTrip(t, blobs, &wrapperspb.BytesValue{}))

	newer := &wrapperspb.BytesValue{}
	newer.ProtoReflect().SetUnknown([]byte("\x10\x07"))
	assert.Equal(t, "\x10\x07", roundTrip(t, blobs, newer))
}

func TestEqualMapsHaveEqualBytes(t *testing.T) {
	v, err := structpb.NewStruct(map[string]any{"a": 1, "b": 2, "c": 3, "d": 4, "e": 5})
	require.NoError(t, err)
	s := protoserde.Plain[*structpb.Struct]()
	for range 20 {
		assert.Equal(t, roundTrip(t, s, v), roundTrip(t, s, v))
	}
}

func TestNilAndDamageAreErrors(t *testing.T) {
	s := protoserde.Plain[*timestamppb.Timestamp]()
	_, err := s.Encode(t.Context(), value, nil, nil)
	assert.ErrorContains(t, err, "serde.Nullable")
	_, err = s.Decode(t.Context(), value, []byte{8})
	assert.Error(t, err)
}

func TestTheFrameNamesTheMessageAndTheSchemaIsItsFile(t *testing.T) {
	fake := srfake.New()
	defer fake.Close()
	client, err := sr.NewClient(sr.URLs(fake.URL()))
	require.NoError(t, err)
	r := registry.Registry{Client: client}

	// Indexes are zigzag varints after their count: Counter is message 2 of its file.
	counters := protoserde.Registered[*dto.Counter](r)
	assert.Equal(t, "\x00\x00\x00\x00\x01\x02\x04", roundTrip(t, counters, &dto.Counter{}))
	registered, ok := fake.GetSchema("orders-value", 1)
	require.True(t, ok)
	assert.Equal(t, sr.TypeProtobuf, registered.Type)
	assert.Empty(t, registered.References, "the registry knows Google's files")
	descriptor, err := base64.StdEncoding.DecodeString(registered.Schema.Schema)
	require.NoError(t, err)
	var file descriptorpb.FileDescriptorProto
	require.NoError(t, proto.Unmarshal(descriptor, &file))
	assert.Equal(t, "Counter", file.GetMessageType()[2].GetName())

	nested := protoserde.Registered[*descriptorpb.DescriptorProto_ReservedRange](r) // message 1 within message 2
	assert.Equal(t, "\x00\x00\x00\x00\x02\x04\x04\x02", roundTrip(t, nested, &descriptorpb.DescriptorProto_ReservedRange{}))

	_, err = counters.Decode(t.Context(), value, []byte("\x00\x00\x00\x00\x01\xfe\xff\xff\xff\x0f"))
	assert.ErrorContains(t, err, "no message index")
}

package serde

import (
	"context"
	"encoding/binary"
	"fmt"
	"math"

	"github.com/google/uuid"
)

// String is the bare bytes of a string, as Java's StringSerializer writes UTF-8.
// Bytes that are not UTF-8 pass through unchanged, so distinct keys stay distinct.
func String() Serde[string] { return New[string]("string", stringCodec{}) }

// Bytes passes bytes through. A nil slice is null; an empty one is not.
func Bytes() Serde[[]byte] {
	return Serde[[]byte]{name: "bytes", codec: bytesCodec{}, null: func(b []byte) bool { return b == nil }}
}

// Int16 is two bytes, big-endian, as Java's ShortSerializer writes them.
func Int16() Serde[int16] { return New[int16]("int16", int16Codec{}) }

// Int32 is four bytes, big-endian, as Java's IntegerSerializer writes them.
func Int32() Serde[int32] { return New[int32]("int32", int32Codec{}) }

// Int64 is eight bytes, big-endian, as Java's LongSerializer writes them.
// Stores order keys by their bytes, so negative keys sort after positive ones.
func Int64() Serde[int64] { return New[int64]("int64", int64Codec{}) }

// Float32 is IEEE 754 in four bytes, big-endian, as Java's FloatSerializer writes it.
func Float32() Serde[float32] { return New[float32]("float32", float32Codec{}) }

// Float64 is IEEE 754 in eight bytes, big-endian, as Java's DoubleSerializer writes it.
func Float64() Serde[float64] { return New[float64]("float64", float64Codec{}) }

// UUID is the 36 characters of a UUID's text, as Java's UUIDSerializer writes them.
func UUID() Serde[uuid.UUID] { return New[uuid.UUID]("uuid", uuidCodec{}) }

type stringCodec struct{}

func (stringCodec) Append(_ context.Context, _ Field, dst []byte, v string) ([]byte, error) {
	return append(dst, v...), nil
}

func (stringCodec) Decode(_ context.Context, _ Field, src []byte) (string, error) {
	return string(src), nil
}

type bytesCodec struct{}

func (bytesCodec) Append(_ context.Context, _ Field, dst, v []byte) ([]byte, error) {
	return append(dst, v...), nil
}

func (bytesCodec) Decode(_ context.Context, _ Field, src []byte) ([]byte, error) {
	return append([]byte{}, src...), nil
}

type int16Codec struct{}

func (int16Codec) Append(_ context.Context, _ Field, dst []byte, v int16) ([]byte, error) {
	return binary.BigEndian.AppendUint16(dst, uint16(v)), nil
}

func (int16Codec) Decode(_ context.Context, _ Field, src []byte) (int16, error) {
	if len(src) != 2 {
		return 0, wrongLength(src, 2)
	}
	return int16(binary.BigEndian.Uint16(src)), nil
}

type int32Codec struct{}

func (int32Codec) Append(_ context.Context, _ Field, dst []byte, v int32) ([]byte, error) {
	return binary.BigEndian.AppendUint32(dst, uint32(v)), nil
}

func (int32Codec) Decode(_ context.Context, _ Field, src []byte) (int32, error) {
	if len(src) != 4 {
		return 0, wrongLength(src, 4)
	}
	return int32(binary.BigEndian.Uint32(src)), nil
}

type int64Codec struct{}

func (int64Codec) Append(_ context.Context, _ Field, dst []byte, v int64) ([]byte, error) {
	return binary.BigEndian.AppendUint64(dst, uint64(v)), nil
}

func (int64Codec) Decode(_ context.Context, _ Field, src []byte) (int64, error) {
	if len(src) != 8 {
		return 0, wrongLength(src, 8)
	}
	return int64(binary.BigEndian.Uint64(src)), nil
}

type float32Codec struct{}

func (float32Codec) Append(_ context.Context, _ Field, dst []byte, v float32) ([]byte, error) {
	return binary.BigEndian.AppendUint32(dst, math.Float32bits(v)), nil
}

func (float32Codec) Decode(ctx context.Context, f Field, src []byte) (float32, error) {
	bits, err := int32Codec{}.Decode(ctx, f, src)
	return math.Float32frombits(uint32(bits)), err
}

type float64Codec struct{}

// javaNaN is the one NaN that Java's DoubleSerializer writes. Its FloatSerializer keeps a NaN's bits.
const javaNaN = 0x7ff8000000000000

func (float64Codec) Append(_ context.Context, _ Field, dst []byte, v float64) ([]byte, error) {
	if math.IsNaN(v) {
		return binary.BigEndian.AppendUint64(dst, javaNaN), nil
	}
	return binary.BigEndian.AppendUint64(dst, math.Float64bits(v)), nil
}

func (float64Codec) Decode(ctx context.Context, f Field, src []byte) (float64, error) {
	bits, err := int64Codec{}.Decode(ctx, f, src)
	return math.Float64frombits(uint64(bits)), err
}

type uuidCodec struct{}

func (uuidCodec) Append(_ context.Context, _ Field, dst []byte, v uuid.UUID) ([]byte, error) {
	return append(dst, v.String()...), nil
}

func (uuidCodec) Decode(_ context.Context, _ Field, src []byte) (uuid.UUID, error) {
	if len(src) != 36 { // uuid.ParseBytes also takes forms that Java does not
		return uuid.Nil, wrongLength(src, 36)
	}
	return uuid.ParseBytes(src)
}

func wrongLength(src []byte, want int) error {
	return fmt.Errorf("it has %d bytes, not %d; check which serde its producer uses", len(src), want)
}

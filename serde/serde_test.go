package serde_test

import (
	"encoding/hex"
	"math"
	"testing"

	"github.com/google/uuid"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weirstream/weir/serde"
)

var value, key = serde.Field{Topic: "orders"}, serde.Field{Topic: "orders", Key: true}

func encode[T any](t *testing.T, s serde.Serde[T], v T) []byte {
	t.Helper()
	out, err := s.Encode(t.Context(), value, nil, v)
	require.NoError(t, err)
	return out
}

// decode wipes the bytes that it read, so a value that shares them shows.
func decode[T any](t *testing.T, s serde.Serde[T], src []byte) T {
	t.Helper()
	v, err := s.Decode(t.Context(), value, src)
	require.NoError(t, err)
	clear(src)
	return v
}

func refusal[T any](t *testing.T, s serde.Serde[T], src []byte) error {
	t.Helper()
	_, err := s.Decode(t.Context(), value, src)
	require.Error(t, err, "%q", src)
	return err
}

func vector[T any](t *testing.T, s serde.Serde[T], v T, want string) {
	t.Helper()
	out := encode(t, s, v)
	assert.Equal(t, want, hex.EncodeToString(out))
	assert.Equal(t, v, decode(t, s, out))
}

// The bytes are those that the Serdes of kafka-clients 4.4.0 wrote for these values.
func TestBuiltInsWriteJavasBytes(t *testing.T) {
	vector(t, serde.String(), "", "")
	vector(t, serde.String(), "hé😀", "68c3a9f09f9880")
	vector(t, serde.Int16(), 258, "0102")
	vector(t, serde.Int16(), math.MinInt16, "8000")
	vector(t, serde.Int32(), 1250, "000004e2")
	vector(t, serde.Int32(), -2, "fffffffe")
	vector(t, serde.Int64(), 1250, "00000000000004e2")
	vector(t, serde.Int64(), -2, "fffffffffffffffe")
	vector(t, serde.Int64(), math.MinInt64, "8000000000000000")
	vector(t, serde.Float32(), 1.5, "3fc00000")
	vector(t, serde.Float32(), float32(math.Copysign(0, -1)), "80000000")
	vector(t, serde.Float64(), 0.1, "3fb999999999999a")
	vector(t, serde.Float64(), math.Copysign(0, -1), "8000000000000000")
	vector(t, serde.Float64(), math.Inf(-1), "fff0000000000000")
	vector(t, serde.UUID(), uuid.MustParse("123E4567-e89b-12d3-a456-426614174000"),
		"31323365343536372d653839622d313264332d613435362d343236363134313734303030")
	assert.Equal(t, "7fc00001", hex.EncodeToString(encode(t, serde.Float32(), math.Float32frombits(0x7fc00001))))
	assert.Equal(t, "7ff8000000000000", hex.EncodeToString(encode(t, serde.Float64(), math.Float64frombits(0x7ff8000000000001))))
}

func TestBytesThatAreNotTextPassThrough(t *testing.T) {
	vector(t, serde.String(), "\xff\x00", "ff00")
	vector(t, serde.Bytes(), []byte{0xff, 0}, "ff00")
}

func TestAWrongLengthIsAnError(t *testing.T) {
	assert.EqualError(t, refusal(t, serde.Int64(), []byte("1250")),
		"decode value as int64: it has 4 bytes, not 8; check which serde its producer uses")
	for _, src := range [][]byte{{}, make([]byte, 3), make([]byte, 9), []byte("123e4567e89b12d3a456426614174000")} {
		for _, err := range []error{
			refusal(t, serde.Int16(), src), refusal(t, serde.Int32(), src), refusal(t, serde.Int64(), src),
			refusal(t, serde.Float32(), src), refusal(t, serde.Float64(), src), refusal(t, serde.UUID(), src),
		} {
			assert.ErrorContains(t, err, "bytes, not")
		}
	}
}

func TestNullAndEmptyStayApart(t *testing.T) {
	assert.Equal(t, []byte{}, encode(t, serde.String(), ""))
	assert.ErrorContains(t, refusal(t, serde.String(), nil), "serde.Nullable")

	assert.Nil(t, encode(t, serde.Bytes(), nil))
	assert.Nil(t, decode(t, serde.Bytes(), nil))
	assert.Equal(t, []byte{}, decode(t, serde.Bytes(), encode(t, serde.Bytes(), []byte{})))

	nullable := serde.Nullable(serde.String())
	assert.Equal(t, "string", nullable.Name())
	assert.Nil(t, encode(t, nullable, nil))
	assert.Nil(t, decode(t, nullable, nil))
	vector(t, nullable, new(""), "")
}

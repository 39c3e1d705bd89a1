// Package serde turns keys and values into bytes and back.
//
// The built-in serdes write the same bytes as Java's. Null is not a zero value:
// only [Nullable] and [Bytes] carry it, and under any other serde a null key or
// value is a failed record.
package serde

import (
	"context"
	"errors"
	"fmt"
)

// Field says where bytes belong. A schema registry derives its subject from it.
type Field struct {
	Topic string // for a store, its changelog
	Key   bool   // the record's key, not its value
}

// Codec is a byte format for T. It never sees null, and it is called from
// many goroutines at once. It may block, for example on a schema registry,
// until ctx ends.
type Codec[T any] interface {
	// Append appends the encoding of v to dst.
	Append(ctx context.Context, f Field, dst []byte, v T) ([]byte, error)
	// Decode returns a value that shares no memory with src.
	Decode(ctx context.Context, f Field, src []byte) (T, error)
}

// Serde is a named [Codec] together with its treatment of null.
type Serde[T any] struct {
	name  string
	codec Codec[T]
	null  func(T) bool // nil unless T's zero value stands for null

	version int // 0 unless made by Versioned
}

// New makes a serde from a codec. The name identifies the byte format, not the
// Go type: it is recorded for each store, and a deployment that changes it is
// refused at start, because it would misread what is stored.
func New[T any](name string, codec Codec[T]) Serde[T] { return Serde[T]{name: name, codec: codec} }

// Name returns the name of the byte format. It is empty for the zero Serde.
func (s Serde[T]) Name() string { return s.name }

// Codec returns the byte format of s, for a codec that wraps it.
func (s Serde[T]) Codec() Codec[T] { return s.codec }

// IsNull reports whether v is written as null.
func (s Serde[T]) IsNull(v T) bool { return s.null != nil && s.null(v) }

// Encode returns the encoding of v, which is nil only for null. It overwrites
// buf, which may be nil, and uses it for the result if it is large enough.
func (s Serde[T]) Encode(ctx context.Context, f Field, buf []byte, v T) ([]byte, error) {
	if s.IsNull(v) {
		return nil, nil
	}
	out, err := s.codec.Append(ctx, f, buf[:0], v)
	if err != nil {
		return nil, fmt.Errorf("encode %s as %s: %w", f.part(), s.name, err)
	}
	if out == nil {
		out = []byte{}
	}
	return out, nil
}

var errNull = errors.New("it is null; wrap the serde in serde.Nullable to accept null")

// Decode returns the value that src encodes. A nil src is null.
func (s Serde[T]) Decode(ctx context.Context, f Field, src []byte) (v T, err error) {
	switch {
	case src != nil:
		v, err = s.codec.Decode(ctx, f, src)
	case s.null == nil:
		err = errNull
	}
	if err != nil {
		if version, _ := splitVersion(src); version > 1 && s.version == 0 {
			err = newerVersion(version, 1) // the app was rolled back to before it used Versioned
		}
		err = fmt.Errorf("decode %s as %s: %w", f.part(), s.name, err)
	}
	return v, err
}

func (f Field) part() string {
	if f.Key {
		return "key"
	}
	return "value"
}

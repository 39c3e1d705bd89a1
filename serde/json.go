package serde

import (
	"context"
	"encoding/json"
)

// JSON encodes T by the rules and struct tags of encoding/json.
func JSON[T any]() Serde[T] { return New[T]("json", jsonCodec[T]{}) }

type jsonCodec[T any] struct{}

func (jsonCodec[T]) Append(_ context.Context, _ Field, dst []byte, v T) ([]byte, error) {
	out, err := json.Marshal(&v)
	return append(dst, out...), err
}

func (jsonCodec[T]) Decode(_ context.Context, _ Field, src []byte) (v T, err error) {
	err = json.Unmarshal(src, &v)
	return v, err
}

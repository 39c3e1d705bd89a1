// Package protoserde has serdes for generated Protobuf messages.
package protoserde

import (
	"context"
	"encoding/base64"
	"errors"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/sr"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/weirstream/weir/serde"
	"github.com/weirstream/weir/serde/registry"
)

// Plain writes bare Protobuf. T is a pointer to a generated message. Map entries
// are sorted, and unknown fields are kept.
func Plain[T proto.Message]() serde.Serde[T] { return serde.New[T]("protobuf", newCodec[T]()) }

// Registered is [Plain] in a schema registry's frame. It registers T's file, and
// the files that it imports under their paths. Reading needs no registry: every
// value is read as a T, whichever message its frame names.
func Registered[T proto.Message](r registry.Registry) serde.Serde[T] {
	c := newCodec[T]()
	message := c.kind.Descriptor()
	return registry.Frame(r, registry.Format[T]{
		Type: sr.TypeProtobuf, Schema: schemaOf(message.ParentFile()), Index: indexOf(message), Codec: c,
	})
}

var deterministic = proto.MarshalOptions{Deterministic: true}

// schemaOf gives a file as its descriptor in base64, which the registry takes
// in place of the source.
func schemaOf(file protoreflect.FileDescriptor) registry.Schema {
	descriptor, err := deterministic.Marshal(protodesc.ToFileDescriptorProto(file))
	if err != nil {
		panic("protoserde: the descriptor of " + file.Path() + " is damaged: " + err.Error())
	}
	schema := registry.Schema{Name: file.Path(), Text: base64.StdEncoding.EncodeToString(descriptor)}
	for i := range file.Imports().Len() {
		if imported := file.Imports().Get(i); !builtIn(imported.Path()) {
			schema.References = append(schema.References, schemaOf(imported))
		}
	}
	return schema
}

// builtIn reports whether the registry knows a file without being told.
func builtIn(path string) bool {
	return strings.HasPrefix(path, "google/protobuf/") || strings.HasPrefix(path, "google/type/") || strings.HasPrefix(path, "confluent/")
}

// indexOf returns the positions that lead from a file to one of its messages.
func indexOf(message protoreflect.Descriptor) []int {
	var path []int
	for ; message.Parent() != nil; message = message.Parent() {
		path = append(path, message.Index())
	}
	slices.Reverse(path)
	return path
}

type codec[T proto.Message] struct{ kind protoreflect.MessageType }

func newCodec[T proto.Message]() codec[T] {
	var none T
	return codec[T]{none.ProtoReflect().Type()}
}

var errNil = errors.New("it is a nil message; wrap the serde in serde.Nullable to write null")

func (codec[T]) Append(_ context.Context, _ serde.Field, dst []byte, v T) ([]byte, error) {
	if !v.ProtoReflect().IsValid() {
		return nil, errNil
	}
	return deterministic.MarshalAppend(dst, v)
}

func (c codec[T]) Decode(_ context.Context, _ serde.Field, src []byte) (none T, err error) {
	v := c.kind.New().Interface().(T)
	if err := proto.Unmarshal(src, v); err != nil {
		return none, err
	}
	return v, nil
}

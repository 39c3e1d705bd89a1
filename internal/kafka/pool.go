package kafka

import (
	"math/bits"
	"sync"

	"github.com/klauspost/compress/s2"
	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	minBuffer    = 256
	largestClass = 23 // buffers of more than 8 MiB are left to the collector
)

// buffers[i] holds byte slices with a capacity of at least 1<<i, and boxes the
// empty pointers that carry them, so that neither get nor put allocates.
var (
	buffers [largestClass + 1]sync.Pool
	boxes   = sync.Pool{New: func() any { return new([]byte) }}
)

// getBuffer returns an empty slice with room for n bytes.
func getBuffer(n int) []byte {
	class := bits.Len(uint(max(n, minBuffer) - 1))
	if class > largestClass {
		return make([]byte, 0, n)
	}
	box, ok := buffers[class].Get().(*[]byte)
	if !ok {
		return make([]byte, 0, 1<<class)
	}
	b := *box
	*box = nil
	boxes.Put(box)
	return b
}

func putBuffer(b []byte) {
	if cap(b) < minBuffer || cap(b) > 1<<largestClass {
		return
	}
	size := floorPow2(cap(b))
	box := boxes.Get().(*[]byte)
	*box = b[:0:size]
	buffers[bits.Len(uint(size))-1].Put(box)
}

func floorPow2(n int) int { return 1 << (bits.Len(uint(n)) - 1) }

// plainPool lends buffers to the client's decompressor.
type plainPool struct{}

func (plainPool) GetDecompressBytes(src []byte, codec kgo.CompressionCodecType) []byte {
	const usualRatio = 6
	size := usualRatio * len(src)
	// Java's snappy framing starts with these bytes, and does not state the length.
	if codec == kgo.CodecSnappy && (len(src) < 2 || string(src[:2]) != "\x82S") {
		size, _ = s2.DecodedLen(src)
	}
	return getBuffer(min(size, 1<<largestClass))
}

func (plainPool) PutDecompressBytes(b []byte) { putBuffer(b) }

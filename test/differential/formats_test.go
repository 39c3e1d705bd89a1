package differential

import (
	"encoding/hex"
	"fmt"
	"math"
	"math/rand/v2"
	"strconv"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/weirstream/weir/processor"
	"github.com/weirstream/weir/serde"
	"github.com/weirstream/weir/topology"
)

// format parses each key and sends it through a topic with the serde. The result
// is the bytes that arrive and their partition, if they decode to the same key.
func format[K any](name string, codec serde.Serde[K], random func(*rand.Rand) string, parse func(string) (K, error)) operator {
	arrive := func(c *processor.Context, key []byte, source *string, emit func(*string)) error {
		sent, _ := parse(*source)
		if got, err := codec.Decode(c, serde.Field{Key: true}, key); err != nil || fmt.Sprint(got) != fmt.Sprint(sent) {
			return fmt.Errorf("%v came back as %v (%v)", sent, got, err)
		}
		emit(new(fmt.Sprint(c.Partition())))
		return nil
	}
	build := func(b *topology.Builder, _ settings) {
		topology.Map(topology.From(b, left), codec, func(k, _ *string) (K, *string, error) {
			key, err := parse(*k)
			return key, k, err
		}).To(topology.NewTopic("typed", codec, text))
		arrived := topology.Process(topology.From(b, topology.NewTopic("typed", serde.Bytes(), text)), "arrive", arrive)
		topology.SelectKey(arrived, text, func(key []byte, _ *string) (*string, error) { return new(hex.EncodeToString(key)), nil }).To(out)
	}
	return operator{name: "bytes-" + name, topics: one, settings: limits{"partitions": {1, 12}}, key: random, build: build}
}

var formatOperators = []operator{
	format("string", serde.String(), randomText, func(s string) (string, error) { return s, nil }),
	format("bytes", serde.Bytes(), func(r *rand.Rand) string { return randomHex(r, r.IntN(10)) }, hex.DecodeString),
	integer("int16", serde.Int16(), 16),
	integer("int32", serde.Int32(), 32),
	integer("int64", serde.Int64(), 64),
	float("float32", serde.Float32(), 32),
	float("float64", serde.Float64(), 64),
	format("uuid", serde.UUID(), func(r *rand.Rand) string { return uuid.MustParse(randomHex(r, 16)).String() }, uuid.Parse),
	window("window", topology.WindowKey(serde.String(), topology.Tumbling(time.Minute, 0)), func(*rand.Rand) int64 { return 60_000 }),
	window("session", topology.SessionKey(serde.String()), func(r *rand.Rand) int64 { return r.Int64N(1 << r.IntN(40)) }),
}

// window is for keys that are written start/end/key.
func window(name string, codec serde.Serde[topology.Windowed[string]], length func(*rand.Rand) int64) operator {
	return format(name, codec, func(r *rand.Rand) string {
		start := r.Int64N(1 << r.IntN(44))
		return fmt.Sprintf("%d/%d/%s", start, start+length(r), randomText(r))
	}, func(s string) (topology.Windowed[string], error) {
		var start, end int64
		_, err := fmt.Sscanf(s, "%d/%d/", &start, &end)
		return topology.Windowed[string]{Key: strings.SplitN(s, "/", 3)[2], Start: time.UnixMilli(start).UTC(), End: time.UnixMilli(end).UTC()}, err
	})
}

func randomText(r *rand.Rand) string {
	alphabet := []rune("abcXYZ019-_äßλж水🌊")
	runes := make([]rune, r.IntN(9))
	for i := range runes {
		runes[i] = alphabet[r.IntN(len(alphabet))]
	}
	return string(runes)
}

func randomHex(r *rand.Rand, bytes int) (digits string) {
	for range bytes {
		digits += fmt.Sprintf("%02x", r.IntN(256))
	}
	return digits
}

func integer[K int16 | int32 | int64](name string, codec serde.Serde[K], bits int) operator {
	return format(name, codec, func(r *rand.Rand) string {
		lowest := K(1) << (bits - 1)
		return fmt.Sprint([]K{lowest, ^lowest, K(r.Uint64()), K(r.Uint64()) >> r.IntN(bits)}[min(r.IntN(8), 3)])
	}, func(s string) (K, error) {
		n, err := strconv.ParseInt(s, 10, bits)
		return K(n), err
	})
}

func float[K float32 | float64](name string, codec serde.Serde[K], bits int) operator {
	return format(name, codec, func(r *rand.Rand) string {
		special := []string{"NaN", "Infinity", "-Infinity", "0", "-0", "1e-45"}
		if i := r.IntN(20); i < len(special) {
			return special[i]
		}
		return strconv.FormatFloat(float64(K(math.Ldexp(r.NormFloat64(), r.IntN(200)-100))), 'x', -1, bits)
	}, func(s string) (K, error) {
		f, err := strconv.ParseFloat(s, bits)
		return K(f), err
	})
}

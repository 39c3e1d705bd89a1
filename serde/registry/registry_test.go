package registry_test

import (
	"bytes"
	"context"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/avro"
	"github.com/twmb/franz-go/pkg/sr"
	"github.com/twmb/franz-go/pkg/sr/srfake"

	"github.com/weirstream/weir/processor"
	"github.com/weirstream/weir/serde"
	"github.com/weirstream/weir/serde/avroserde"
	"github.com/weirstream/weir/serde/registry"
	"github.com/weirstream/weir/topology"
	"github.com/weirstream/weir/weirtest"
)

const anyObject = `{"type":"object"}`

// outage is longer than the backoff library tries by default.
const outage = 20 * time.Minute

var value = serde.Field{Topic: "orders"}

// server is a registry that is reached without a network, so its tests can run on a fake clock.
type server struct {
	*srfake.Registry
	requests atomic.Int64
	failing  atomic.Int64 // the status of every answer, if not 0; unreachable for none at all
	log      bytes.Buffer
}

const unreachable = -1

func newServer(t *testing.T) (*server, registry.Registry) {
	s := &server{Registry: srfake.NewRegistry()}
	client, err := sr.NewClient(sr.HTTPClient(&http.Client{Transport: s}))
	require.NoError(t, err)
	return s, registry.Registry{Client: client, Logger: slog.New(slog.NewTextHandler(&s.log, nil))}
}

func (s *server) RoundTrip(req *http.Request) (*http.Response, error) {
	s.requests.Add(1)
	w := httptest.NewRecorder()
	switch status := s.failing.Load(); status {
	case unreachable:
		return nil, io.ErrUnexpectedEOF
	case 0:
		s.Handler().ServeHTTP(w, req)
	default:
		http.Error(w, "<html>a proxy's page</html>", int(status))
	}
	return w.Result(), nil
}

func TestTheFrameIsConfluents(t *testing.T) {
	s, r := newServer(t)
	s.SeedSchema("orders-value", 1, 258, sr.Schema{Schema: anyObject, Type: sr.TypeJSON})
	orders := registry.JSON[Order](r, anyObject)
	for range 3 {
		out, err := orders.Encode(t.Context(), value, nil, Order{"a"})
		require.NoError(t, err)
		assert.Equal(t, "\x00\x00\x00\x01\x02"+`{"id":"a"}`, string(out))
		back, err := orders.Decode(t.Context(), value, out)
		require.NoError(t, err)
		assert.Equal(t, Order{"a"}, back)
	}
	assert.EqualValues(t, 1, s.requests.Load(), "a schema that is there is looked up once, and not registered")
}

func TestSubjectsFollowTheTopicUnlessNamed(t *testing.T) {
	s, r := newServer(t)
	_, err := registry.JSON[Order](r, anyObject).Encode(t.Context(), serde.Field{Topic: "orders", Key: true}, nil, Order{})
	require.NoError(t, err)
	assert.True(t, s.SubjectExists("orders-key"))

	r.Subject = func(serde.Field) string { return "shop.Order" }
	_, err = registry.JSON[Order](r, anyObject).Encode(t.Context(), value, nil, Order{})
	require.NoError(t, err)
	assert.True(t, s.SubjectExists("shop.Order"))
	assert.False(t, s.SubjectExists("orders-value"))
}

func TestAnOutageDeadLettersNoGoodRecord(t *testing.T) {
	for _, status := range []int64{unreachable, 200, 401, 403, 404, 429, 500, 503} {
		synctest.Test(t, func(t *testing.T) {
			s, r := newServer(t)
			s.SeedSchema("in-value", 1, 7, sr.Schema{Schema: `"string"`})
			text := avroserde.Registered[string](r, avro.MustParse(`"string"`))
			out := topology.NewTopic("out", serde.Bytes(), text)
			d := weirtest.New(t, func(b *topology.Builder) {
				b.OnFailure(processor.DeadLetter("dlq"))
				topology.From(b, topology.NewTopic("in", serde.Bytes(), text)).
					Peek(func([]byte, string) error { s.failFor(outage, status); return nil }). // for the writing
					To(out)
			})
			s.failFor(outage, status)
			began := time.Now()
			weirtest.Send(d, weirtest.RawTopic("in"), nil, []byte("\x00\x00\x00\x00\x07\x04hi"))

			assert.Empty(t, d.DeadLetters("dlq"), status)
			assert.Equal(t, []string{"hi"}, weirtest.Values(d, out), status)
			assert.Greater(t, time.Since(began), 2*outage, status)
			assert.Contains(t, s.log.String(), "waiting for the schema registry")
		})
	}
}

func (s *server) failFor(d time.Duration, status int64) {
	s.failing.Store(status)
	time.AfterFunc(d, func() { s.failing.Store(0) })
}

func TestWaitingEndsWithTheContextAndAnotherCallerTakesOver(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, r := newServer(t)
		s.failFor(outage, http.StatusUnauthorized)
		orders := registry.JSON[Order](r, anyObject)
		var wg sync.WaitGroup
		wg.Go(func() {
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			_, err := orders.Encode(ctx, value, nil, Order{})
			assert.ErrorIs(t, err, context.DeadlineExceeded)
			assert.ErrorContains(t, err, "check the client's credentials")
		})
		synctest.Wait()
		for range 20 {
			wg.Go(func() {
				_, err := orders.Encode(t.Context(), value, nil, Order{})
				assert.NoError(t, err)
			})
		}
		wg.Wait()
		assert.Less(t, s.requests.Load(), int64(300), "one caller at a time asks, every five seconds at most")
	})
}

func TestLookupOnlyWaitsForSomeoneElseToRegister(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, r := newServer(t)
		r.LookupOnly = true
		time.AfterFunc(time.Minute, func() { s.SeedSchema("orders-value", 1, 9, sr.Schema{Schema: anyObject, Type: sr.TypeJSON}) })
		out, err := registry.JSON[Order](r, anyObject).Encode(t.Context(), value, nil, Order{})
		require.NoError(t, err)
		assert.Equal(t, "\x00\x00\x00\x00\x09", string(out[:5]))
		assert.Contains(t, s.log.String(), "not registered; register it")
	})
}

func TestWhatIsWrongWithTheRecordFailsAtOnce(t *testing.T) {
	s, r := newServer(t)
	s.SeedSchema("a", 1, 1, sr.Schema{Schema: anyObject, Type: sr.TypeJSON})
	s.SeedSchema("b", 1, 2, sr.Schema{Schema: `"long"`})
	text := avroserde.Registered[string](r, avro.MustParse(`"string"`))
	for src, want := range map[string]string{
		"":                     "does not start with a zero byte",
		"\x00\x00":             "does not start with a zero byte",
		`{"id":"a"}`:           "does not start with a zero byte",
		"\x00\xff\xff\xff\xff": "does not start with a zero byte",
		"\x00\x00\x00\x00\x63": "the registry does not have it",
		"\x00\x00\x00\x00\x01": "that is JSON, not AVRO",
		"\x00\x00\x00\x00\x02": "it was written with schema 2",
	} {
		_, err := text.Decode(t.Context(), value, []byte(src))
		assert.ErrorContains(t, err, want, "%q", src)
	}
	assert.Empty(t, s.log.String())
}

func TestReferencesAreRegisteredFirst(t *testing.T) {
	s, r := newServer(t)
	framed := registry.Frame(r, registry.Format[string]{Type: sr.TypeProtobuf, Index: []int{0}, Codec: serde.String().Codec(), Schema: registry.Schema{
		Text: `import "money.proto"; message Order { Money price = 1; }`, References: []registry.Schema{{Name: "money.proto", Text: "message Money {}"}},
	}})
	_, err := framed.Encode(t.Context(), value, nil, "")
	require.NoError(t, err)
	registered, _ := s.GetSchema("orders-value", 1)
	assert.Equal(t, []sr.SchemaReference{{Name: "money.proto", Subject: "money.proto", Version: 1}}, registered.References)
}

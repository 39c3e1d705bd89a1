package kafka

import (
	"context"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// lookupTimeout bounds a question that any broker can answer, so that one
// frozen broker does not hold it for the whole request timeout.
const lookupTimeout = 3 * time.Second

// lane is one client's set of connections.
type lane struct {
	client *kgo.Client
	failed sync.Map // IDs of the brokers whose last request failed
	slow   sync.Map // keys of the requests whose last lookup ran out of time
}

// ask makes one attempt at a request to one broker.
func (l *lane) ask(ctx context.Context, broker int32, req kmsg.Request) (kmsg.Response, error) {
	if _, failed := l.failed.LoadAndDelete(broker); failed {
		// It may be back at another address, which the client learns from any
		// metadata. If this fails, the old address is still worth a try.
		_, _ = l.askAny(ctx, metadataRequest(nil))
	}
	resp, err := l.client.Broker(int(broker)).Request(ctx, req)
	if err != nil && ctx.Err() != context.Canceled {
		l.failed.Store(broker, true)
	}
	return resp, err
}

// askAny makes one attempt at a request to the next broker in turn. After a
// timeout the next attempt gets the client's own limits, for the cluster may
// only be slow.
func (l *lane) askAny(ctx context.Context, req kmsg.Request) (kmsg.Response, error) {
	if _, slow := l.slow.LoadAndDelete(req.Key()); slow {
		return l.client.Request(ctx, req)
	}
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	resp, err := l.client.Request(ctx, req)
	if ctx.Err() == context.DeadlineExceeded {
		l.slow.Store(req.Key(), true)
	}
	return resp, err
}

// Pin returns req limited to a protocol version. The client no longer sees the
// type of the request, so it must not be a JoinGroup or SyncGroup, whose
// timeouts depend on that.
func Pin(req kmsg.Request, version int16) kmsg.Request { return pinned{req, version} }

type pinned struct {
	kmsg.Request
	version int16
}

func (p pinned) MaxVersion() int16 { return min(p.version, p.Request.MaxVersion()) }

// pinnedProduce keeps the request's own timeout visible to the client.
type pinnedProduce struct {
	*kmsg.ProduceRequest
	version int16
}

func (p pinnedProduce) MaxVersion() int16 { return p.version }

// Produce makes one attempt at a produce request, of at most the given
// version, to be acknowledged by all replicas in sync.
func (c *Cluster) Produce(ctx context.Context, broker int32, req *kmsg.ProduceRequest, version int16) (*kmsg.ProduceResponse, error) {
	req.Acks = -1
	req.TimeoutMillis = int32(c.produceTimeout.Milliseconds())
	resp, err := c.writes.ask(ctx, broker, pinnedProduce{req, version})
	if err != nil {
		if ctx.Err() == context.DeadlineExceeded { // or the next transaction would wait for the same broker
			for _, t := range req.Topics {
				c.doubtLeaders(t.Topic)
			}
		}
		return nil, err
	}
	return resp.(*kmsg.ProduceResponse), nil
}

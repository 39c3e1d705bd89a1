package runtime

import (
	"cmp"
	"context"
	"errors"
	"io"
	"log/slog"
	"net"
	"net/url"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/weirstream/weir/internal/engine/assign"
	"github.com/weirstream/weir/internal/kafka"
	"github.com/weirstream/weir/internal/meta"
	"github.com/weirstream/weir/internal/observe/view"
	"github.com/weirstream/weir/internal/runtime/group"
	"github.com/weirstream/weir/internal/runtime/wait"
)

// peers learns, after each rebalance, who the other instances are and what they
// run. It also watches the owners of the tasks that this one stands by for.
//
// One goroutine calls run, and any may read directory.
type peers struct {
	cluster   *kafka.Cluster
	app       string
	self, url string // this instance's identity and endpoint
	tasks     func() map[string]int32
	expel     func(ctx context.Context, memberID, identity string) error
	dial      func(ctx context.Context, network, address string) (net.Conn, error)
	rejoin    func(cause string)
	onChange  func() // directory is new
	log       *slog.Logger
	due       wait.Nudge // there was a rebalance

	directory atomic.Pointer[view.Cluster] // nil until the group was first seen stable
}

func (p *peers) run(ctx context.Context) error {
	var watching sync.WaitGroup
	defer watching.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	watched := map[string]context.CancelFunc{} // by member ID
	var again, remind <-chan time.Time
	for {
		select {
		case <-p.due:
			remind = nil
		case <-again:
		case <-remind:
			p.rejoin("warm")
			continue
		case <-ctx.Done():
			return nil
		}
		described, err := meta.DescribeGroup(ctx, p.cluster, p.app)
		if err != nil {
			return err
		}
		if !described.Stable() { // the members have no assignments to show
			again = time.After(time.Second)
			continue
		}
		again = nil
		directory := newDirectory(p.self, p.tasks(), described.Members)
		p.directory.Store(directory)
		p.onChange()
		if passedOver(directory) {
			remind = time.After(time.Second) // by then all members have fetched their assignments
		}

		owners := p.ownersToWatch(directory)
		for id, stop := range watched {
			if _, ok := owners[id]; !ok {
				stop()
				delete(watched, id)
			}
		}
		for id, owner := range owners {
			if watched[id] == nil {
				ctx, stop := context.WithCancel(ctx)
				watched[id] = stop
				watching.Go(func() { p.watch(ctx, owner) })
			}
		}
	}
}

// newDirectory says which member runs each task, and which keep copies of it.
func newDirectory(self string, tasks map[string]int32, members []meta.Member) *view.Cluster {
	slices.SortFunc(members, func(a, b meta.Member) int { return cmp.Compare(a.Identity, b.Identity) })
	c := &view.Cluster{
		Self: self, Tasks: tasks, Members: members,
		Owners: map[assign.Task]int{}, Standbys: map[assign.Task][]int{}, Homes: map[string]string{},
	}
	for i, m := range members {
		// During an upgrade, a store's sub-topology may have two names. The one that runs counts.
		for _, offer := range m.Join.Subs {
			if len(m.Grant.Active[offer.Name]) == 0 {
				continue
			}
			for _, changelog := range offer.Changelogs {
				c.Homes[changelog] = offer.Name
			}
		}
		for _, t := range m.Grant.Active.List() {
			c.Owners[t] = i
		}
		for _, t := range slices.Concat(m.Grant.Standby.List(), m.Grant.Warmup.List()) {
			c.Standbys[t] = append(c.Standbys[t], i)
		}
	}
	return c
}

// passedOver reports whether this instance warms up for a task on which it had already caught
// up when it joined, and which another member was given to run. That happens if the instance
// joins during the task's handover, since the assignor finishes that first. Nobody has a task
// to let go of or a copy to catch up on then, so nothing else would bring the next rebalance.
func passedOver(c *view.Cluster) bool {
	for _, m := range c.Members {
		if m.Identity != c.Self {
			continue
		}
		for _, t := range m.Grant.Warmup.List() {
			_, owned := c.Owners[t]
			lag, reported := m.Join.Lag[t.Sub][t.Partition]
			if owned && reported && lag <= group.CaughtUp {
				return true
			}
		}
	}
	return false
}

// ownersToWatch returns, by member ID, those whose tasks this instance could take over at once.
func (p *peers) ownersToWatch(c *view.Cluster) map[string]meta.Member {
	isSelf := func(member int) bool { return c.Members[member].Identity == c.Self }
	owners := map[string]meta.Member{}
	for t, standbys := range c.Standbys {
		index, owned := c.Owners[t]
		if !owned || !slices.ContainsFunc(standbys, isSelf) {
			continue
		}
		// An address that is this instance's too says nothing of the owner.
		if owner := c.Members[index]; owner.Join.URL != "" && owner.Join.URL != p.url {
			owners[owner.ID] = owner
		}
	}
	return owners
}

// watch keeps a connection to an owner's endpoint. If that closes and the port
// then refuses, the process is gone, and there is no need to wait out its
// session. Should the guess be wrong, the owner is fenced and rejoins.
func (p *peers) watch(ctx context.Context, owner meta.Member) {
	u, err := url.Parse(owner.Join.URL)
	if err != nil {
		return
	}
	address := net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), u.Scheme))
	pauses := backoff.ExponentialBackOff{InitialInterval: 5 * time.Millisecond, Multiplier: 2, MaxInterval: time.Second}
	wasUp := false // a port that never answered may be closed to this instance only
	for {
		began := time.Now()
		conn, err := p.dial(ctx, "tcp", address)
		switch {
		case err == nil:
			wasUp = true
			awaitClose(ctx, conn)
			if time.Since(began) > pauses.MaxInterval {
				pauses.Reset()
			}
		case wasUp && errors.Is(err, syscall.ECONNREFUSED):
			p.log.Info("an instance is gone; removing it from the group", "identity", owner.Identity)
			_ = p.expel(ctx, owner.ID, owner.Identity) // or its session ends
			wasUp = false
		}
		if err := wait.Sleep(ctx, pauses.NextBackOff()); err != nil {
			return
		}
	}
}

// awaitClose closes conn once the other side has, or ctx has ended.
func awaitClose(ctx context.Context, conn net.Conn) {
	stop := context.AfterFunc(ctx, func() { _ = conn.Close() })
	_, _ = io.Copy(io.Discard, conn)
	stop()
	_ = conn.Close()
}

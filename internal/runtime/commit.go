package runtime

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/twmb/franz-go/pkg/kerr"
	"golang.org/x/sync/errgroup"
	"golang.org/x/time/rate"

	"github.com/weirstream/weir/internal/engine/waiting"
	"github.com/weirstream/weir/internal/format/record"
	"github.com/weirstream/weir/internal/kafka"
	"github.com/weirstream/weir/internal/kafka/txn"
	"github.com/weirstream/weir/internal/runtime/group"
	"github.com/weirstream/weir/internal/runtime/provision"
	"github.com/weirstream/weir/internal/runtime/refusal"
	"github.com/weirstream/weir/internal/runtime/wait"
)

// committer commits the work of all tasks, as a database does group commit. It
// belongs to the goroutine that calls run.
//
// Tasks work into drafts in memory, so no user code runs inside a transaction.
// A round starts when there is work, the last round has ended, the commit
// interval has passed and no broker throttles the instance (quota.go):
//
//  1. Take sealed drafts, together with the membership that holds their tasks:
//     the instance's member ID and generation in the consumer group.
//  2. Produce their outputs and changelog records, and check every result.
//  3. Add the offsets of every input of those tasks, moved or not, as that
//     member. The brokers refuse them in any later generation: this is the fence.
//  4. Commit.
//  5. Apply the drafts to local storage, with the changelog offsets of step 2.
//
// A round that fails is settled by a new epoch of its producer, and then:
//
//   - if step 4 had not begun, nothing of it can commit. Its drafts are sent
//     again for the tasks still held, so no handler runs twice;
//   - if it had, only Kafka knows the outcome. Its tasks drop all their drafts
//     and open again from there;
//   - if the brokers have refused a record because its topic has changed, the
//     tasks that wrote to that topic do the same (redo.go);
//   - if the brokers will never take it, the instance stops.
//
// The invariants:
//
//   - One transaction is open at a time, and a task's drafts commit in order.
//   - Offsets commit nowhere else, and local storage gets nothing before step 4 has succeeded.
//   - A task is not let go or reopened while a round or an apply holds it (runner.inFlight).
//
// # Why a zombie cannot commit
//
// A zombie is an instance that was frozen or cut off, and goes on as if it still
// had a task that a successor has been given. It may run handlers and produce
// records. None of that counts until step 4, and no clock or check of its own
// is trusted to stop it. A task changes hands only with a new generation, so
// wherever the zombie was at that moment, one of these holds:
//
//   - It had not done step 3. It does so with the old generation, which the
//     brokers refuse, and so it never comes to step 4. That is why a task's offsets
//     go with every round, even if only a timer fired and they have not moved.
//   - It had done step 3, but not step 4. Then its offsets are pending, and the
//     successor does not open the task while they are (opener.open). Either the
//     zombie's commit arrives, and the successor begins after it like any next
//     owner. Or the transaction is aborted first, by the successor's sweeper
//     (sweep.go) or by its timeout. That gives the producer a new epoch, and the
//     commit is refused.
//   - It rejoins, and gets a generation that the brokers accept. They do not check
//     who owns a partition, so they would now take its old drafts. But it drops its
//     tasks before it publishes that generation (group.Joiner.rebalance), step 1
//     takes no draft of a dropped task (inbox.take), and a round that is under way
//     keeps the membership that it began with.
//
// A process that was replaced by one with the same identity is a zombie too. The
// newcomer's join makes the brokers refuse its member ID, and the newcomer's
// epochs abort what it had open (see run).
//
// All this is about the work of tasks. A round that has only the manifest adds no
// offsets, so the group does not fence it.
type committer struct {
	inbox     *inbox
	holder    *holder
	committed chan<- outcome // to the applier
	session   *group.Session
	cluster   *kafka.Cluster
	topics    *provision.Topics
	memory    *taskMemory
	app       string
	producers []*txn.Producer

	interval                   time.Duration // the least between the starts of two rounds
	txnTimeout, sessionTimeout time.Duration
	grace                      time.Duration

	onAbort func(cause string) // may be nil
	point   testPoint
	log     *slog.Logger

	manifest *record.Log // goes with the next round; nil once it is recorded
	limit    roundLimit
	failing  *waiting.Note
	refused  *waiting.Note // set beside failing, if a broker's answer is the cause
	pauses   backoff.ExponentialBackOff
	warnings rate.Sometimes
}

// round is one transaction.
type round struct {
	producer      *txn.Producer
	member        *txn.Member // as of step 1, whatever the group has done since
	contributions []contribution
	load
	began time.Time
}

// hurriedInterval is the most of the commit interval that a task which opens or
// closes has to wait.
const hurriedInterval = 5 * time.Millisecond

// run commits until ctx ends or the instance must stop.
func (c *committer) run(ctx context.Context) error {
	defer close(c.committed)
	c.failing = waiting.In(ctx).Note(waiting.Commit, "commit a round")
	defer c.failing.Clear()
	c.refused = waiting.In(ctx).Note(waiting.Broker, "have a round accepted")
	defer c.refused.Clear()
	c.pauses = backoff.ExponentialBackOff{InitialInterval: 5 * time.Millisecond, Multiplier: 2, MaxInterval: time.Second}
	c.warnings = rate.Sometimes{First: 3, Interval: 10 * time.Second}

	// Joining comes first: it displaces an earlier process with this identity.
	// Then new epochs abort what that one left open.
	if err := c.inbox.awaitMember(ctx); err != nil {
		return err
	}
	if err := c.newEpoch(ctx, c.producers...); err != nil {
		return err
	}

	rounds := 0
	earliest := time.Now()
	for {
		if err := c.awaitRound(ctx, earliest); err != nil {
			return err
		}
		if err := c.holder.await(ctx); err != nil {
			return err
		}
		began := time.Now()
		if err := c.inbox.gather(ctx); err != nil {
			return err
		}
		producer := c.producers[rounds%len(c.producers)]
		limit, long := c.limit.next(c.inbox.firstBytes())
		producer.SetLong(long)
		if !producer.Ready() {
			if err := c.newEpoch(ctx, producer); err != nil {
				return err
			}
		}
		r := c.inbox.take(limit) // step 1
		r.producer = producer
		empty := len(r.contributions) == 0 && c.manifest == nil
		if r.member == nil || empty {
			continue
		}
		if err := c.commit(ctx, r); err != nil {
			return err
		}
		rounds++
		c.memory.throttled.Store(c.limit.pending())
		// What a lowered limit has left behind was due in this round.
		if owed := r.full && c.limit.bytes < c.limit.most; !owed {
			earliest = began.Add(c.interval)
		}
	}
}

// awaitRound waits for work, and then until earliest. A task that can do nothing
// before its commit cuts that short. It also waits for the end of any throttle,
// here, where no transaction is open and no task is held.
func (c *committer) awaitRound(ctx context.Context, earliest time.Time) error {
	await := c.inbox.awaitWork
	if c.manifest != nil { // it is work enough
		await = c.inbox.awaitMember
	}
	if err := await(ctx); err != nil {
		return err
	}
	if err := c.cluster.AwaitQuota(ctx); err != nil {
		return err
	}
	if err := wait.Sleep(ctx, min(time.Until(earliest), hurriedInterval)); err != nil {
		return err
	}
	if left := time.Until(earliest); left > 0 {
		return c.inbox.awaitHurry(ctx, left)
	}
	return nil
}

// commit does steps 2 to 4, and hands the round on for step 5. It returns an
// error only if the instance must stop.
func (c *committer) commit(ctx context.Context, r round) error {
	r.began = time.Now()
	// The round gives up before the brokers would time its transaction out.
	attempt, cancel := context.WithTimeout(ctx, r.producer.Timeout()/10*8)
	defer cancel()
	ends, err := c.send(attempt, r)
	if err != nil {
		return c.settle(ctx, r, err, notCommitted)
	}
	c.point.reach("offsets added")
	asked := time.Now()
	if err := r.producer.Commit(attempt); err != nil { // step 4
		return c.settle(ctx, r, err, inDoubt)
	}
	c.point.reach("committed")

	c.inbox.remove(r.contributions)
	c.manifest = nil
	c.limit.committed(trial{r.load, r.began, c.cluster.ThrottledUntil()})
	c.failing.Clear()
	c.refused.Clear()
	c.pauses.Reset()
	c.committed <- outcome{contributions: r.contributions, ends: ends, began: r.began, asked: asked, ended: time.Now()}
	return nil
}

// send does steps 2 and 3, and returns where each partition's records ended.
func (c *committer) send(ctx context.Context, r round) (map[record.Partition]int64, error) {
	var logs []*record.Log
	var offsets []txn.Offset
	if c.manifest != nil {
		logs = append(logs, c.manifest)
	}
	for _, contribution := range r.contributions {
		for _, d := range contribution.drafts {
			logs = append(logs, d.Log)
		}
		offsets = contribution.appendOffsets(offsets)
	}
	if c.isLong(r) && len(r.contributions) == 1 {
		// A task that is given away must not be held for minutes.
		var cancel context.CancelFunc
		ctx, cancel = context.WithCancel(ctx)
		defer cancel()
		stop := context.AfterFunc(r.contributions[0].runner.ctx, cancel)
		defer stop()
	}
	growth := make(chan error, 1)
	go func() { growth <- checkGrowth(ctx, c.cluster, r.contributions) }()

	c.point.reach("taken")
	member := *r.member // the fence
	ends, err := r.producer.Send(ctx, c.app, logs)
	if err == nil {
		c.point.reach("produced")
		err = r.producer.Offsets(ctx, member, offsets)
	}
	return ends, errors.Join(err, <-growth)
}

// isLong reports whether a round has a long transaction, for a draft that a quota holds up.
func (c *committer) isLong(r round) bool { return r.producer.Timeout() > c.txnTimeout }

// fate is what is known of a round that has failed.
type fate int

const (
	notCommitted fate = iota // step 4 had not begun
	inDoubt                  // step 4 got no clear answer, and may have succeeded
)

// settle brings a failed round's transaction to an end. It returns an error only
// if the instance must stop.
func (c *committer) settle(ctx context.Context, r round, failure error, fate fate) error {
	// The tasks are held until the transaction has ended, so that one which opens
	// again reads its outcome.
	defer func() {
		for _, contribution := range r.contributions {
			contribution.runner.inFlight.Done()
		}
	}()
	if fate == inDoubt {
		// To send these drafts again could double them, and to go on without could lose them.
		for _, contribution := range r.contributions {
			contribution.runner.drop()
		}
	}
	if ctx.Err() != nil {
		if c.isLong(r) {
			c.abandon(context.WithoutCancel(ctx), r)
		}
		return ctx.Err()
	}
	if fate == notCommitted && topicMayHaveChanged(failure) {
		return c.settleRefused(ctx, r, failure)
	}
	if kafka.Fatal(failure) || errors.Is(failure, refusal.ErrAddedPartitions) {
		c.abandon(ctx, r)
		return fmt.Errorf("cannot commit: %w", failure)
	}

	cause := causeOf(failure, fate)
	if errors.Is(failure, kafka.ErrThrottled) && c.isLong(r) {
		failure = fmt.Errorf("%w; one draft has %d bytes: raise producer_byte_rate, or the brokers' transaction.max.timeout.ms", failure, r.bytes)
	}
	c.countAbort(cause)
	if cause != "rebalance" {
		c.showFailure(failure)
		c.warnings.Do(func() { c.log.Warn("a commit failed and will be tried again", "cause", cause, "err", failure) })
	}
	if outOfTime(failure) { // a smaller round may get through
		c.limit.ranOutOfTime(trial{r.load, r.began, c.cluster.ThrottledUntil()})
	}
	c.session.Report(*r.member, failure)
	if err := c.newEpoch(ctx, r.producer); err != nil {
		return err
	}
	return c.inbox.awaitOtherMember(ctx, r.member, c.pauses.NextBackOff())
}

// settleRefused is settle for a round in which the brokers have refused a record.
func (c *committer) settleRefused(ctx context.Context, r round, failure error) error {
	// The abort comes first, since a look at the topics may wait for one who reads behind it.
	err := c.newEpoch(ctx, r.producer)
	redone := false
	if err == nil {
		redone, err = c.redoOutdated(ctx, r, failure)
	}
	if !redone {
		return fmt.Errorf("cannot commit: %w", errors.Join(failure, err))
	}
	c.countAbort(causeOf(failure, notCommitted))
	return nil
}

// abandon tries to end a round's transaction, for an instance that stops. If that
// fails, readers wait until the transaction times out.
func (c *committer) abandon(ctx context.Context, r round) {
	ctx, cancel := context.WithTimeout(ctx, c.grace)
	defer cancel()
	_ = c.newEpoch(ctx, r.producer)
}

func (c *committer) countAbort(cause string) {
	if c.onAbort != nil {
		c.onAbort(cause)
	}
}

// showFailure says that rounds fail, until one commits. The tasks may leave before
// that, so it also lapses once another attempt would have ended.
func (c *committer) showFailure(err error) {
	lapse := 2 * max(c.sessionTimeout, c.txnTimeout)
	c.failing.SetFor(lapse, err)
	// Each attempt notes the refusal too, but may end before that has lasted long enough to be shown.
	if _, answered := errors.AsType[*kerr.Error](err); answered {
		c.refused.SetFor(lapse, err)
	}
}

// newEpoch gives producers a new epoch. That settles their last transaction: the
// brokers finish a commit that they have begun, and abort anything else.
func (c *committer) newEpoch(ctx context.Context, producers ...*txn.Producer) error {
	for {
		// A process that was replaced must not take the producers back from its replacement.
		if err := c.session.Confirm(ctx); err != nil {
			return err
		}
		// The confirmation holds for a limited time.
		attempt, cancel := context.WithTimeout(ctx, max(c.sessionTimeout, c.txnTimeout))
		var all errgroup.Group
		for _, p := range producers {
			all.Go(func() error { return p.Init(attempt) })
		}
		err := all.Wait()
		cancel()
		if err == nil || kafka.Fatal(err) {
			return err
		}
		if stopped := wait.Sleep(ctx, c.pauses.NextBackOff()); stopped != nil {
			return err
		}
		c.showFailure(err)
		c.warnings.Do(func() { c.log.Warn("cannot begin a transaction; still trying", "err", err) })
	}
}

// causeOf names a failed round's cause, as view.Events.Abort lists them.
func causeOf(err error, fate fate) string {
	switch {
	case fate == inDoubt:
		return "unknown"
	case group.Outdated(err), errors.Is(err, context.Canceled): // its task was dropped
		return "rebalance"
	case errors.Is(err, kerr.ProducerFenced), errors.Is(err, kerr.InvalidProducerEpoch):
		return "fenced"
	case outOfTime(err):
		return "timeout"
	}
	return "error"
}

func outOfTime(err error) bool {
	return errors.Is(err, context.DeadlineExceeded) || errors.Is(err, kafka.ErrThrottled)
}

package runtime

import (
	"cmp"
	"context"
	"net"
	"time"

	"github.com/weirstream/weir/internal/engine/progress"
	"github.com/weirstream/weir/internal/engine/storage"
	"github.com/weirstream/weir/internal/engine/task"
	"github.com/weirstream/weir/internal/format/record"
	"github.com/weirstream/weir/internal/kafka/txn"
	"github.com/weirstream/weir/internal/runtime/group"
	"github.com/weirstream/weir/internal/runtime/orders"
	"github.com/weirstream/weir/internal/runtime/provision"
	"github.com/weirstream/weir/internal/runtime/restore"
	"github.com/weirstream/weir/internal/runtime/wait"
)

// prepare finds out how the brokers run transactions, and checks and creates the topics.
func (rt *Runtime) prepare(ctx context.Context) (transactions, error) {
	version2, err := txn.Version2(ctx, rt.cluster)
	if err != nil {
		return transactions{}, err
	}
	rt.topics, err = provision.Prepare(ctx, provision.Config{
		Cluster:     rt.cluster,
		Graph:       rt.graph,
		Policy:      rt.cfg.policy(),
		Log:         rt.log,
		Identity:    rt.identity,
		Replication: rt.cfg.Replication,
		Settings:    rt.cfg.TopicSettings,
		CheckOnly:   rt.cfg.CheckOnly,
		Member:      rt.session.Member,
		OnChange: func() { // only the parts refresh, so the slots exist by then
			rt.log.Info("topics have changed; reopening the tasks")
			rt.slots.reopen()
			rt.session.Rejoin("topics")
		},
		OnMatched: func() { rt.session.Rejoin("topics") },
		OnGone:    func(plan *task.Plan) { rt.slots.dropTasksOf(plan) },
	})
	options := txn.Options{V2: version2, Timeout: rt.cfg.TransactionTimeout}
	return transactions{cluster: rt.cluster, app: rt.graph.App, options: options}, err
}

// parts is what serve runs.
type parts struct {
	loops   []func(context.Context) error // each gets a goroutine, and its error stops the instance
	applier *applier                      // it ends with the committer, so no committed round is left out
	joiner  *group.Joiner
}

// wire makes the parts and gives each what it uses. It starts nothing. The tasks
// end with life.
func (rt *Runtime) wire(life context.Context, transactions transactions) parts {
	cfg := &rt.cfg
	inbox := newInbox()             // from the tasks and the group to the committer
	rounds := make(chan outcome, 1) // from the committer to the applier
	markDue := wait.NewNudge()

	restorer := restore.New(restore.Config{
		Cluster:    rt.cluster,
		Fetcher:    rt.fetcher,
		DB:         rt.db,
		Graph:      rt.graph,
		Topic:      rt.topics.Get,
		Policy:     cfg.policy(),
		Log:        rt.log,
		BatchBytes: rt.budget.restoreBatch(),
		Queries:    &rt.shown.mu,
		OnWhole:    rt.changed.Fire,
	})
	rt.globals = restorer.NewGlobals()
	holder := &holder{lifted: wait.NewNudge()}
	rt.orders = orders.NewFollower(orders.Config{
		Cluster:  rt.cluster,
		Fetcher:  rt.fetcher,
		Topic:    rt.topics.Get(rt.graph.Meta),
		AtStart:  rt.topics.OrdersAtStart(),
		OnNote:   holder.see,
		OnChange: rt.wakeTasks,
	})
	rt.slots = rt.wireSlots(life, restorer, inbox, markDue)

	committer := &committer{
		inbox:          inbox,
		holder:         holder,
		committed:      rounds,
		session:        rt.session,
		cluster:        rt.cluster,
		app:            rt.graph.App,
		producers:      transactions.producersOf(rt.identity),
		manifest:       rt.topics.UnrecordedManifest(),
		interval:       cfg.CommitInterval,
		txnTimeout:     cfg.TransactionTimeout,
		sessionTimeout: cfg.SessionTimeout,
		grace:          cfg.grace(),
		limit:          newRoundLimit(rt.budget.round),
		topics:         rt.topics,
		memory:         rt.slots.memory,
		onAbort:        cfg.Events.Abort,
		point:          cfg.Point,
		log:            rt.log,
	}
	watch := &changelogWatch{
		cluster: rt.cluster,
		topic:   rt.topics.Get,
		policy:  cfg.policy(),
		checked: make(chan []*anchoring),
		written: wait.NewNudge(),
		due:     map[record.Partition]*anchoring{},
	}
	applier := &applier{
		watch:     watch,
		committed: rounds,
		batches:   newApplyBatches(rt.db),
		shown:     rt.shown,
		inbox:     inbox,
		runners:   rt.slots.runners,
		isCurrent: rt.session.Current,
		changed:   rt.changed,
		markDue:   markDue,
		onCommit:  cfg.Events.Commit,
		point:     cfg.Point,
		fail: func(err error) {
			rt.failure.set(err)
			rt.slots.Drop()
		},
	}
	sweeper := &sweeper{
		transactions: transactions,
		self:         rt.identity,
		anyOpening:   rt.slots.anyOpening,
		log:          rt.log,
		due:          wait.NewNudge(),
	}
	rt.peers = &peers{
		cluster: rt.cluster,
		app:     rt.graph.App,
		self:    rt.identity,
		url:     cfg.URL,
		tasks:   rt.topics.Tasks,
		expel:   rt.session.Expel,
		rejoin:  rt.session.Rejoin,
		dial:    cfg.Dial,
		log:     rt.log,
		due:     wait.NewNudge(),
		onChange: func() {
			rt.announce()
			markDue.Send()
		},
	}
	if rt.peers.dial == nil {
		rt.peers.dial = (&net.Dialer{Timeout: cfg.SessionTimeout}).DialContext
	}
	rt.marker = &marker{
		app:            rt.graph.App,
		commitInterval: cfg.CommitInterval,
		cluster:        rt.cluster,
		topics:         rt.topics,
		plans:          rt.graph.Plans,
		tracker:        progress.NewTracker(rt.graph.Plans),
		runners:        rt.slots.runners,
		restoring:      rt.slots.restoring,
		members:        rt.peers.directory.Load,
		paused:         rt.orders.Paused,
		due:            markDue,
	}
	housekeeper := &housekeeper{
		refreshTopics: rt.topics.Refresh,
		anyWarmed:     rt.slots.anyWarmed,
		rejoin:        rt.session.Rejoin,
		trimmer: trimmer{
			cluster: rt.cluster,
			runners: rt.slots.runners,
			sparing: holder.sparing,
			log:     rt.log,
			trimmed: map[record.Partition]int64{},
		},
		reaper: reaper{
			db:          rt.db,
			graph:       rt.graph,
			isCurrent:   rt.session.Current,
			withSlots:   rt.slots.whileFixed,
			keep:        cmp.Or(cfg.KeepUnused, time.Hour),
			log:         rt.log,
			unusedSince: map[storage.ID]time.Time{},
		},
	}
	joiner := group.NewJoiner(rt.session, group.Config{
		Tasks:       rt.slots,
		Publish:     inbox.publish,
		URL:         cfg.URL,
		Rack:        cfg.Rack,
		Standbys:    cfg.Standbys,
		Revision:    rt.topics.Revision(),
		Offers:      rt.topics.Offers,
		Leaving:     rt.stopping.Load,
		Log:         rt.log,
		OnRebalance: cfg.Events.Rebalance,
		OnAssigned: func(gained bool) {
			if gained {
				sweeper.due.Send()
			}
			rt.peers.due.Send()
		},
	})
	beat := func(ctx context.Context) error { return rt.session.Beat(ctx, rt.announce) }

	return parts{
		loops:   []func(context.Context) error{joiner.Run, beat, committer.run, sweeper.run, rt.peers.run, rt.globals.Run, rt.marker.run, housekeeper.run, watch.run, rt.topics.KeepMatching, rt.orders.Run},
		applier: applier,
		joiner:  joiner,
	}
}

// wireSlots makes the slots, with what their tasks use to open and to run.
func (rt *Runtime) wireSlots(life context.Context, restorer *restore.Restorer, inbox *inbox, markDue wait.Nudge) *slots {
	memory := &taskMemory{pending: rt.budget.pending, caches: rt.budget.caches}
	seeker := &seeker{
		cluster:  rt.cluster,
		topics:   rt.topics,
		app:      rt.graph.App,
		stateful: rt.graph.Stateful(),
		policy:   rt.cfg.policy(),
		onJump:   rt.cfg.Events.Jump,
	}
	opener := &opener{
		cluster:      rt.cluster,
		fetcher:      rt.fetcher,
		db:           rt.db,
		topics:       rt.topics,
		app:          rt.graph.App,
		seeker:       seeker,
		orders:       rt.orders,
		policy:       rt.cfg.policy(),
		unitBytes:    rt.budget.unit,
		announce:     rt.announce,
		awaitGlobals: func(ctx context.Context) error { return rt.changed.Until(ctx, rt.globals.Ready) },
		log:          rt.log,
	}
	env := &runnerEnv{
		open:         opener.open,
		seeker:       seeker,
		inbox:        inbox,
		memory:       memory,
		working:      &rt.working,
		turnstile:    wait.NewTurnstile(),
		isCurrent:    rt.session.Current,
		changed:      rt.changed,
		fail:         rt.failure.set,
		recheck:      rt.topics.Recheck,
		finishWithin: rt.cfg.SessionTimeout,
		grace:        rt.cfg.grace(),
		log:          rt.log,
		onOpened: func() {
			rt.announce()
			markDue.Send()
		},
	}
	return &slots{
		life:      life,
		graph:     rt.graph,
		topics:    rt.topics,
		restorer:  restorer,
		runnerEnv: env,
		memory:    memory,
		failure:   rt.failure,
		rejoin:    rt.session.Rejoin,
		announce:  rt.announce,
		all:       slotsByTask{},
	}
}

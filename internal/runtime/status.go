package runtime

import (
	"cmp"
	"errors"
	"slices"

	"github.com/weirstream/weir/internal/engine/graph"
	"github.com/weirstream/weir/internal/engine/storage"
	"github.com/weirstream/weir/internal/observe/view"
)

var _ view.Instance = (*Runtime)(nil)

// Graph returns the topology.
func (rt *Runtime) Graph() *graph.Graph { return rt.graph }

// Cluster returns the group as last known, or nil before the instance has joined.
func (rt *Runtime) Cluster() *view.Cluster {
	if !rt.up.Load() {
		return nil
	}
	return rt.peers.directory.Load()
}

// Changed returns a channel that is closed at the next change.
func (rt *Runtime) Changed() <-chan struct{} { return rt.changed.Next() }

// announce tells those who wait that the instance or a task may have changed.
func (rt *Runtime) announce() {
	rt.phaseMu.Lock() // so that changes of phase are told one at a time, in order
	defer rt.phaseMu.Unlock()
	from := rt.phase
	to := rt.currentPhase()
	rt.phase = to
	if from != to {
		switch to {
		case view.CutOff:
			rt.log.Warn("out of touch with the group; nothing commits until it is back")
		case view.Running:
			rt.log.Info("running")
		}
		if onPhase := rt.cfg.Events.Phase; onPhase != nil {
			onPhase(from, to)
		}
	}
	rt.changed.Fire()
}

// currentPhase works the phase out from the parts, and remembers that it was Running once.
func (rt *Runtime) currentPhase() view.Phase {
	switch {
	case rt.stopped.Load():
		return view.Stopped
	case rt.stopping.Load():
		return view.Stopping
	case rt.Cluster() == nil:
		return view.Starting
	case !rt.session.Current():
		return view.CutOff
	case !rt.globals.Ready() || rt.slots.anyOpening():
		return view.Restoring
	case !rt.wasReady.Load() && rt.slots.anyFilling():
		// Copies hold back only an instance's first readiness, which paces a rollout.
		// Later they would make all instances unready at once, whenever one of them leaves.
		return view.Restoring
	}
	rt.wasReady.Store(true)
	return view.Running
}

// Live returns an error once the instance has failed or stopped. Neither a
// restore nor an outage of the brokers counts, since a restart mends neither.
func (rt *Runtime) Live() error {
	if err := rt.failure.err(); err != nil {
		return err
	}
	if rt.stopped.Load() {
		return errStopped
	}
	return nil
}

// Ready returns an error unless every task assigned to the instance is running
// and, the first time, its warm-ups and standbys have caught up.
func (rt *Runtime) Ready() error {
	if err := rt.Live(); err != nil {
		return err
	}
	switch rt.currentPhase() {
	case view.Running:
		return nil
	case view.Starting:
		return errors.New("the app has not joined its group yet")
	case view.CutOff:
		return view.ErrCutOff
	case view.Restoring:
		return errors.New("tasks are restoring or warming up")
	}
	return errors.New("the app is stopping")
}

// Status describes the instance.
func (rt *Runtime) Status() view.Status {
	s := view.Status{Phase: rt.currentPhase(), Memory: view.Memory{Budget: rt.cfg.Memory}, Waits: rt.waits.List()}
	if !rt.up.Load() {
		return s
	}
	s.Identity = rt.identity
	s.Memory.Storage = rt.db.MemoryUsage()
	s.Memory.Fetched = rt.fetcher.Bytes()
	if member := rt.session.Member(); member != nil {
		s.Generation = member.Generation
	}
	sight, sightKind := rt.marker.currentSight()
	for _, sl := range rt.slots.list() {
		t := view.TaskStatus{Task: sl.id, Phase: cmp.Or(sl.want, view.Stopping), Since: sl.since}
		r := sl.runner
		follower := sl.follower
		switch {
		case sl.running():
			r.describe(&t)
			t.Clock = sight.clockOf(r)
			if r.plan.Tracked {
				s.Sight = sightKind
			}
			s.Memory.Caches += r.cached.Load()
			s.Memory.Pending += r.unapplied.Load()
		case sl.want == view.Running && r != nil && r.follower.Begun():
			t.Phase = view.Restoring
			follower = r.follower
		case sl.want == view.Running:
			t.Phase = view.Starting
		}
		for i, store := range rt.graph.Plan(sl.id.Sub).Stores {
			id := storage.ID{Store: store.Name, Partition: sl.id.Partition}
			status := view.StoreStatus{Name: store.Name, DiskBytes: rt.sizes.of(id, rt.db.DiskUsage)}
			if follower != nil && follower.Begun() {
				status.From, status.Offset, status.End = follower.Offsets(i)
			}
			t.Stores = append(t.Stores, status)
		}
		s.Tasks = append(s.Tasks, t)
	}
	slices.SortFunc(s.Tasks, func(a, b view.TaskStatus) int {
		return cmp.Or(cmp.Compare(a.Sub, b.Sub), cmp.Compare(a.Partition, b.Partition))
	})
	return s
}

// describe fills in what only a task that has opened can tell.
func (r *runner) describe(t *view.TaskStatus) {
	at := r.position.Load()
	t.Since = *r.opened.Load()
	t.Backlog = at.backlog
	t.CommitDelay = at.delay
	t.Glance = r.task.Glance()
	for i, in := range r.inputs {
		if in == nil {
			continue
		}
		end, heard := in.shownReader.Load().End()
		t.Inputs = append(t.Inputs, view.InputStatus{
			Topic: in.topic.Name, Committed: at.committed[i], Position: in.shownPosition.Load(), End: end, Heard: heard,
			Timestamp: in.shownTimestamp.Load(),
		})
	}
}

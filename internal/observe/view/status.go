package view

import (
	"time"

	"github.com/weirstream/weir/internal/engine/assign"
	"github.com/weirstream/weir/internal/engine/task"
	"github.com/weirstream/weir/internal/engine/waiting"
)

// Phase is the condition of an instance or of a task.
type Phase string

// The phases.
const (
	Starting  Phase = "starting"  // not yet a member; of a task: reading its offsets
	Restoring Phase = "restoring" // of an instance: some task is not running yet, or it is new and warms up
	Running   Phase = "running"
	Standby   Phase = "standby" // tasks only
	Warmup    Phase = "warmup"  // tasks only: a standby that is to become active
	CutOff    Phase = "cut-off" // instances only: no word from the group for a session timeout
	Stopping  Phase = "stopping"
	Stopped   Phase = "stopped"
)

// Status is an instance at one moment. What its steps have counted is in each
// plan's Stats.
type Status struct {
	Identity   string
	Phase      Phase
	Generation int32
	Tasks      []TaskStatus // by sub-topology and partition
	Memory     Memory
	Sight      Sight
	Waits      []waiting.Wait // what its parts say that they wait on, however briefly
}

// Memory is the budget and its use, in bytes.
type Memory struct{ Budget, Storage, Caches, Pending, Fetched int64 }

// TaskStatus is one task. Its goroutine carries the profiler label "weir.task",
// whose value is like "orders[3]".
type TaskStatus struct {
	assign.Task
	Phase   Phase
	Since   time.Time
	Inputs  []InputStatus // while it is running
	Stores  []StoreStatus
	Backlog task.Backlog // as committed
	Glance  task.Glance  // while it is running
	Clock   *Clock       // while it is running, if it has a part in event time
	// CommitDelay is how long its last commit took to show here, from the request for it.
	// The brokers may have had it all that time.
	CommitDelay time.Duration
}

// InputStatus is one input partition of a running task.
type InputStatus struct {
	Topic     string
	Committed int64
	Position  int64     // of the next record to handle
	End       int64     // the last stable offset, or -1 until it is known
	Heard     time.Time // when its leader last said so; zero until then
	// Timestamp is that of the record at or shortly before Position, in Unix
	// milliseconds, or 0 if none was waiting. Its age is the lag in time.
	Timestamp int64
}

// StoreStatus is one store of a task.
type StoreStatus struct {
	Name string
	// A restore or a standby began at From in the changelog, is at Offset, and
	// heads for End. All are 0 for a running task.
	From, Offset, End int64
	DiskBytes         int64
}

// Events are called as things happen, and must not block. Any may be nil.
type Events struct {
	Commit    func(Commit)
	Abort     func(cause string) // "rebalance", "fenced", "timeout", "unknown" (its outcome) or "error"
	Rebalance func(cause string) // "start", "group", "lost", "released", "warm", "topics" or "stop"
	Phase     func(from, to Phase)
	// Jump is called when an input goes on from an offset that the app did not
	// reach by reading: "foreign-offsets", "missing-offsets" or "lost-records".
	Jump func(cause string)
}

// Commit is one transaction.
type Commit struct {
	Took           time.Duration
	Records, Bytes int // produced, changelogs included
	// Ages has, for each draft that read a record, the time from the first such
	// record's timestamp to the commit.
	Ages []time.Duration
}

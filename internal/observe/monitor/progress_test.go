package monitor

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/weirstream/weir/internal/engine/task"
	"github.com/weirstream/weir/internal/observe/view"
)

func TestACommitThatShowsLateDoesNotHideAStandstill(t *testing.T) {
	const end = 100
	plan := &task.Plan{Sources: []*task.Source{{Step: &task.Step{}}}}
	var c course
	now := time.Now()
	stalled := func(after time.Duration, committed int64, delay time.Duration) time.Duration {
		now = now.Add(after)
		status := view.TaskStatus{Inputs: []view.InputStatus{{Committed: committed, End: end}}, CommitDelay: delay}
		return c.judge(plan, status, false, now).Stalled
	}

	assert.Zero(t, stalled(0, 1, time.Minute), "the input may only just have come")
	assert.Equal(t, 12*time.Second, stalled(12*time.Second, 1, time.Minute))
	assert.Equal(t, 9*time.Second, stalled(time.Second, 2, 9*time.Second), "the brokers may have had the commit for so long")
	assert.Equal(t, 10*time.Second, stalled(time.Second, 2, 9*time.Second))
	assert.Equal(t, time.Millisecond, stalled(time.Second, 3, time.Millisecond), "a prompt commit ends the standstill")
	assert.Equal(t, time.Second+time.Millisecond, stalled(time.Second, 4, time.Minute), "a commit is no older than the one before")
	assert.Zero(t, stalled(time.Second, end, time.Minute), "nothing is left to do")
}

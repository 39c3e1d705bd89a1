package runtime

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/weirstream/weir/internal/meta"
	"github.com/weirstream/weir/internal/runtime/group"
)

func TestAWarmupIsPassedOverOnlyIfNothingElseBringsARebalance(t *testing.T) {
	task := meta.Tasks{"orders": {0}}
	behind := func(lag int64) map[string]map[int32]int64 { return map[string]map[int32]int64{"orders": {0: lag}} }
	for _, c := range []struct {
		name   string
		self   string
		lag    map[string]map[int32]int64
		active meta.Tasks
		want   bool
	}{
		{"it had caught up, and another runs the task", "new", behind(group.CaughtUp), task, true},
		{"it rejoins once it has caught up", "new", behind(group.CaughtUp + 1), task, false},
		{"it rejoins once it has a copy", "new", nil, task, false},
		{"the owner rejoins once it has let go", "new", behind(0), nil, false},
		{"the warm-up is another's", "old", behind(0), task, false},
	} {
		directory := newDirectory(c.self, nil, []meta.Member{
			{Identity: "new", Join: meta.Join{Lag: c.lag}, Grant: meta.Grant{Warmup: task}},
			{Identity: "old", Grant: meta.Grant{Active: c.active}},
		})
		assert.Equal(t, c.want, passedOver(directory), c.name)
	}
}

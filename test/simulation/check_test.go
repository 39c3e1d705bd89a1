package simulation

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/weirstream/weir/internal/engine/assign"
	"github.com/weirstream/weir/internal/engine/storage"
	"github.com/weirstream/weir/internal/observe/view"
	"github.com/weirstream/weir/internal/testkit/apptest"
)

// settle waits until the instances are at rest, and checks their stores.
func (w *world) settle() {
	apptest.Eventually(w, "all instances are ready, and in the group", func() bool {
		w.supervise()
		return !slices.ContainsFunc(w.nodes, func(n *node) bool { return n.Ready() != nil || !w.isMember(n) })
	})
	time.Sleep(time.Second) // for timers and calls that should not be there
	w.verifyStores()
	apptest.Eventually(w, "no instance says that it waits", func() bool { return len(w.waits()) == 0 })
}

// isMember asks the coordinator whether an instance is in a stable group. Being ready does not
// show that: kfake never answers the join of a member that it has removed, and until its
// lease ends that member shows the state that it had.
func (w *world) isMember(n *node) bool {
	g, identity := w.kafka.Fake.GroupInfo(w.app.ID), n.Status().Identity
	return g != nil && g.State == "Stable" && slices.ContainsFunc(g.Members, func(m kfake.GroupMember) bool {
		return m.InstanceID != nil && *m.InstanceID == identity
	})
}

func (w *world) stopAll() {
	for _, n := range w.nodes {
		require.NoError(w, n.Stop())
	}
}

// verifyStores compares every store, hidden ones too, with its changelog.
func (w *world) verifyStores() {
	for _, plan := range w.nodes[0].Graph().Plans {
		for _, store := range plan.Stores {
			logged, stored := map[string]string{}, map[string]string{}
			for _, r := range w.kafka.ReadAll(store.Changelog) {
				key := fmt.Sprintf("%d %q", r.Partition, r.Key)
				if logged[key] = string(r.Value); r.Value == nil {
					delete(logged, key)
				}
			}
			for p := range int32(partitions) {
				scan := func(s view.State, _ *view.Position) error {
					return s.Scan(storage.ID{Store: store.Name, Partition: p}, nil, nil, false, func(e storage.Entry) bool {
						stored[fmt.Sprintf("%d %q", p, e.Key)] = string(e.Value)
						return true
					})
				}
				apptest.Eventually(w, "the task has an owner", func() bool {
					return slices.ContainsFunc(w.nodes, func(n *node) bool {
						return n.Read(assign.Task{Sub: plan.Name, Partition: p}, view.ReadOptions{Long: true}, scan) == nil
					})
				})
			}
			require.Equal(w, logged, stored, "store %s", store.Name)
			if strings.Contains("call due", store.Name) || strings.HasSuffix(store.Name, "-weir-queue") {
				require.Empty(w, stored, "store %s still holds work", store.Name)
			}
		}
	}
}

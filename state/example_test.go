package state_test

import (
	"fmt"

	"github.com/weirstream/weir/internal/example"
	"github.com/weirstream/weir/processor"
	"github.com/weirstream/weir/serde"
	"github.com/weirstream/weir/state"
	"github.com/weirstream/weir/topology"
	"github.com/weirstream/weir/weirtest"
)

func ExampleKeyValue_Prefix() {
	added := topology.NewTopic("added", serde.String(), serde.String())
	items := state.NewKeyValue("items", serde.String(), serde.String())

	add := func(c *processor.Context, cart, item string, _ func(string)) error {
		if err := items.Put(c, cart+"/"+item, item); err != nil {
			return err
		}
		var all []string
		for _, item := range items.Prefix(c, cart+"/") {
			all = append(all, item)
		}
		fmt.Println(cart, all)
		return nil
	}

	d := weirtest.New(example.T, func(b *topology.Builder) {
		topology.Process(topology.From(b, added), "add", add, topology.Uses(items))
	})
	weirtest.Send(d, added, "cart-1", "tea")
	weirtest.Send(d, added, "cart-2", "salt")
	weirtest.Send(d, added, "cart-1", "milk")
	// Output:
	// cart-1 [tea]
	// cart-2 [salt]
	// cart-1 [milk tea]
}

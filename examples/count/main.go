// Count counts the clicks of each user, and answers GET /v1/stores/clicks/keys/{user}.
package main

import (
	"github.com/weirstream/weir"
	"github.com/weirstream/weir/serde"
	"github.com/weirstream/weir/state"
	"github.com/weirstream/weir/topology"
)

func main() {
	clicks := topology.NewTopic("clicks", serde.String(), serde.String())
	perUser := state.NewKeyValue("clicks", serde.String(), serde.Int64())
	weir.Main(func(b *topology.Builder) {
		topology.Count(topology.From(b, clicks), perUser)
	})
}

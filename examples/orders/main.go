// Orders keeps each customer's count and sum of orders, and writes one receipt
// per order. Without --brokers it runs on a broker of its own and feeds itself.
package main

import (
	"flag"

	"github.com/weirstream/weir"
	"github.com/weirstream/weir/embedded"
	"github.com/weirstream/weir/processor"
	"github.com/weirstream/weir/serde"
	"github.com/weirstream/weir/state"
	"github.com/weirstream/weir/topology"
)

type Order struct {
	ID    string `json:"id"`
	Cents int64  `json:"cents"`
}

type Totals struct {
	Orders int64 `json:"orders"`
	Cents  int64 `json:"total_cents"`
}

type Receipt struct {
	ID string `json:"id"`
	Totals
}

var (
	input  = flag.String("input", "orders", "`topic` of orders")
	output = flag.String("output", "receipts", "`topic` of receipts")
	dlq    = flag.String("dlq", "orders-dlq", "`topic` for orders that cannot be read")
)

func orders() topology.Topic[string, Order] {
	return topology.NewTopic(*input, serde.String(), serde.JSON[Order]())
}

func receipts() topology.Topic[string, Receipt] {
	return topology.NewTopic(*output, serde.String(), serde.JSON[Receipt]())
}

var totals = state.NewKeyValue("totals", serde.String(), serde.JSON[Totals]())

func receipt(c *processor.Context, customer string, o Order, emit func(Receipt)) error {
	t, _, err := totals.Get(c, customer)
	if err != nil {
		return err
	}
	t = Totals{t.Orders + 1, t.Cents + o.Cents}
	emit(Receipt{o.ID, t})
	return totals.Put(c, customer, t)
}

func build(b *topology.Builder) {
	b.OnFailure(processor.DeadLetter(*dlq))
	topology.Process(topology.From(b, orders()), "receipt", receipt, topology.Uses(totals)).To(receipts())
}

func main() { weir.Main(build, embedded.Demo(demo)) }

package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/weirstream/weir/embedded"
	"github.com/weirstream/weir/query"
	"github.com/weirstream/weir/topology"
)

// demo replays an hour that has passed, with three orders. One is paid in time,
// one too late, and one never.
func demo(ctx context.Context, s *embedded.Session) error {
	hour := time.Now().UTC().Truncate(time.Hour).Add(-time.Hour)
	place := func(id string, minute int) error {
		fmt.Printf("order   %s at minute %d\n", id, minute)
		return embedded.SendAt(ctx, s, orders, id, Order{"shop-1", 2500}, hour.Add(time.Duration(minute)*time.Minute))
	}
	pay := func(id string, minute int) error {
		fmt.Printf("payment %s at minute %d\n", id, minute)
		return embedded.SendAt(ctx, s, payments, id, Payment{"card"}, hour.Add(time.Duration(minute)*time.Minute))
	}
	show := func(topic topology.Topic[string, Outcome], n int) error {
		for r, err := range embedded.Follow(ctx, s, topic) {
			if err != nil {
				return err
			}
			fmt.Printf("%s: %s\n", topic.Name(), r.Key)
			if n--; n == 0 {
				break
			}
		}
		return nil
	}
	if err := errors.Join(place("o-1", 0), place("o-2", 1), place("o-3", 2), pay("o-1", 5), show(paid, 1)); err != nil {
		return err
	}
	if err := errors.Join(pay("o-2", 20), show(unpaid, 2), s.Settle(ctx)); err != nil {
		return err
	}
	page, err := query.Windows(ctx, s.Queries, perShop, "shop-1", hour, hour)
	if err != nil {
		return err
	}
	for _, row := range page.Rows {
		fmt.Printf("%s has %d unpaid in the hour from %s\n", row.Key.Key, row.Value, row.Key.Start.Format(time.TimeOnly))
	}
	return nil
}

package graph

import (
	"fmt"
	"strings"
)

// String describes the topology, one step to a line.
func (g *Graph) String() string {
	var out strings.Builder
	for _, p := range g.Plans {
		fmt.Fprintf(&out, "sub-topology %s\n", p.Name)
		for _, step := range p.Steps {
			var from, stores []string
			for _, s := range p.Sources {
				if s.Step == step && s.Topic != p.Replay {
					from = append(from, "topic "+s.Topic)
				}
			}
			for _, parent := range step.Parents {
				from = append(from, parent.Name)
			}
			for _, s := range step.Stores {
				stores = append(stores, s.Name)
			}
			fmt.Fprintf(&out, "  %s (%s)%s%s%s\n", step.Name, step.Kind,
				list(" <- ", from), list(" -> topic ", step.Writes), list(", stores: ", stores))
		}
	}
	for _, global := range g.Globals {
		fmt.Fprintf(&out, "global store %s <- topic %s\n", global.Store.Name, global.Topic)
	}
	return out.String()
}

func list(label string, items []string) string {
	if len(items) == 0 {
		return ""
	}
	return label + strings.Join(items, ", ")
}

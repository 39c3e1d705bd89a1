package differential

import (
	"fmt"
	"strings"

	"github.com/weirstream/weir/topology"
)

// The functions that the topologies pass to their steps. java/Functions.java has the same.

// letter is a value's first letter, as a key. It is null for null and for x.
func letter(v *string) *string {
	if v == nil || strings.HasPrefix(*v, "x") {
		return nil
	}
	return new((*v)[:min(len(*v), 1)])
}

func letterOf(_, v *string) (*string, error) { return letter(v), nil }

func notB(_, v *string) (bool, error) { return v == nil || !strings.HasPrefix(*v, "b"), nil }

func pair(a, b *string) *string { return new("(" + show(a) + "," + show(b) + ")") }

// add keeps its operands and their order in the sum.
func add(_, v *string, sum string) (string, error) { return sum + "+" + show(v), nil }

func subtract(_, v *string, sum string) (string, error) { return sum + "-" + show(v), nil }

func mergeSums(_ *string, sum, other string) (string, error) { return sum + "[" + other + "]", nil }

// addOrClear makes the sum null at an x.
func addOrClear(_, v, sum *string) (*string, error) {
	if v != nil && letter(v) == nil {
		return nil, nil
	}
	if sum == nil {
		sum = new("")
	}
	return new(*sum + "+" + show(v)), nil
}

func combine(sum, v *string) (*string, error) { return new(show(sum) + "*" + show(v)), nil }

func refer(_, v *string) (*string, bool, error) { return letter(v), letter(v) != nil, nil }

func inner(_, l, r *string) (*string, error)              { return pair(l, r), nil }
func leftOuter(_, l *string, r **string) (*string, error) { return pair(l, orNull(r)), nil }
func fullOuter(_ *string, l, r **string) (*string, error) { return pair(orNull(l), orNull(r)), nil }

func orNull(side **string) *string {
	if side == nil {
		return nil
	}
	return *side
}

// write sends a table's changes to the output, as text.
func write[V any](t topology.Table[*string, V]) {
	topology.MapValues(topology.Changes(t), func(_ *string, v *V) (*string, error) { return asText(v), nil }).To(out)
}

func asText[V any](v *V) *string {
	if v == nil {
		return nil
	}
	if s, ok := any(*v).(*string); ok {
		return s
	}
	return new(fmt.Sprint(*v))
}

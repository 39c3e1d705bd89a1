package differential

import (
	"fmt"
	"hash/crc32"
	"maps"
	"math/rand/v2"
	"slices"
)

// generate makes an operator's input. Keys are few and times and settings are
// small, so that ties, late records and times on a boundary are all common.
func (o operator) generate(seed uint64) script {
	random := rand.New(rand.NewPCG(seed, uint64(crc32.ChecksumIEEE([]byte(o.name)))))
	s := script{operator: o.name, settings: settings{}}
	for _, name := range slices.Sorted(maps.Keys(o.settings)) {
		s.settings[name] = o.settings[name].least + random.Int64N(o.settings[name].most-o.settings[name].least+1)
	}
	keys := []string{"a", "b", "", "aa"}[:1+random.IntN(4)]
	pace, disorder := 2+random.Int64N(6), 2+random.Int64N(20)
	now := random.Int64N(2) * random.Int64N(100) // half begin at 1970, where windows are cut off
	for i := range 8 + random.IntN(25) {
		st := step{topic: o.topics[random.IntN(len(o.topics))]}
		if st.topic == wait {
			st.time = random.Int64N(12)
			s.steps = append(s.steps, st)
			continue
		}
		if o.key != nil {
			st.key = new(o.key(random))
		} else if random.IntN(12) > 0 {
			st.key = &keys[random.IntN(len(keys))]
		}
		switch n := random.IntN(20); {
		case n < 3: // a tombstone
		case n == 3:
			st.value = new("")
		case n < 6 && i > 0:
			st.value = s.steps[random.IntN(i)].value
		default: // the letter is what filters, groups and foreign keys go by
			st.value = new(fmt.Sprintf("%c%d", "aabbx"[random.IntN(5)], i))
		}
		switch n := random.IntN(20); {
		case n < 7:
			st.time = max(0, now-random.Int64N(disorder))
		case n == 7:
			now += random.Int64N(40)
			st.time = now
		default:
			now += random.Int64N(pace)
			st.time = now
		}
		s.steps = append(s.steps, st)
	}
	if o.avoid != nil {
		o.avoid(&s)
	}
	return s
}

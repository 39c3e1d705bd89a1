package differential

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
)

// script is one run of one topology. As text, which is also how Java reads and
// writes it, it is
//
//	case count-tumbling size=10 grace=2    the operator and its settings
//	> left a b1 17                         an input: topic, key, value, timestamp
//	< a[10,20] 1 17                        a result of it: key, value, timestamp
//	> wait 5                               the wall clock moves
//
// where times are milliseconds, null is null and "" is empty.
type script struct {
	operator string
	settings settings
	steps    []step
}

type step struct {
	topic      string // or wait
	key, value *string
	time       int64
	results    []string
}

const wait = "wait"

type settings map[string]int64

func (s settings) span(name string) time.Duration { return time.Duration(s[name]) * time.Millisecond }

func show(s *string) string {
	switch {
	case s == nil:
		return "null"
	case *s == "":
		return `""`
	}
	return *s
}

func parseWord(word string) *string {
	if word == "null" {
		return nil
	}
	return new(strings.Trim(word, `"`))
}

func (s script) String() string {
	var text strings.Builder
	var pairs []string
	for name, n := range s.settings {
		pairs = append(pairs, fmt.Sprintf(" %s=%d", name, n))
	}
	slices.Sort(pairs)
	fmt.Fprintf(&text, "case %s%s\n", s.operator, strings.Join(pairs, ""))
	for _, st := range s.steps {
		if st.topic == wait {
			fmt.Fprintf(&text, "> wait %d\n", st.time)
		} else {
			fmt.Fprintf(&text, "> %s %s %s %d\n", st.topic, show(st.key), show(st.value), st.time)
		}
		for _, r := range st.results {
			fmt.Fprintf(&text, "< %s\n", r)
		}
	}
	return text.String()
}

func parseScripts(text string) (scripts []script, err error) {
	for line := range strings.Lines(text) {
		words := strings.Fields(line)
		switch {
		case len(words) == 0:
		case words[0] == "case" && len(words) > 1:
			scripts = append(scripts, script{operator: words[1], settings: settings{}})
			for _, pair := range words[2:] {
				name, n, _ := strings.Cut(pair, "=")
				if scripts[len(scripts)-1].settings[name], err = strconv.ParseInt(n, 10, 64); err != nil {
					return nil, err
				}
			}
		case len(scripts) == 0 || !scripts[len(scripts)-1].add(words):
			return nil, fmt.Errorf("not part of a script: %q", line)
		}
	}
	return scripts, nil
}

func (s *script) add(words []string) bool {
	if words[0] == "<" && len(s.steps) > 0 {
		last := &s.steps[len(s.steps)-1]
		last.results = append(last.results, strings.Join(words[1:], " "))
		return true
	}
	ms, err := strconv.ParseInt(words[len(words)-1], 10, 64)
	switch {
	case err != nil || words[0] != ">":
		return false
	case len(words) == 3 && words[1] == wait:
		s.steps = append(s.steps, step{topic: wait, time: ms})
	case len(words) == 5:
		s.steps = append(s.steps, step{topic: words[1], key: parseWord(words[2]), value: parseWord(words[3]), time: ms})
	default:
		return false
	}
	return true
}

// results counts them.
func (s script) results() (n int) {
	for _, st := range s.steps {
		n += len(st.results)
	}
	return n
}

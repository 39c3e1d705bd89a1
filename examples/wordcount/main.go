// Wordcount counts the words of text files, or of standard input, through a
// repartition topic. It prints what `sort | uniq -c` does for one word a line.
//
//	go run ./examples/wordcount README.md
//
// A word is a run of bytes between ASCII white space. With --brokers it reads no
// files, and counts the values of the topic "lines" until it is stopped.
package main

import (
	"strings"

	"github.com/weirstream/weir"
	"github.com/weirstream/weir/embedded"
	"github.com/weirstream/weir/serde"
	"github.com/weirstream/weir/state"
	"github.com/weirstream/weir/topology"
)

var (
	lines  = topology.NewTopic("lines", serde.Bytes(), serde.String())
	counts = state.NewKeyValue("counts", serde.String(), serde.Int64())
)

func isSpace(r rune) bool { return r == ' ' || '\t' <= r && r <= '\r' }

func split(_ []byte, line string, emit func(word, value string)) error {
	for word := range strings.FieldsFuncSeq(line, isSpace) {
		emit(word, "")
	}
	return nil
}

func build(b *topology.Builder) {
	words := topology.FlatMap(topology.From(b, lines), serde.String(), split).Values(serde.String())
	topology.Count(words.Repartition("by-word"), counts)
}

func main() { weir.Main(build, embedded.Demo(countFiles)) }

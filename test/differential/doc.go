// Package differential holds tests that run the same topologies in Weir and in
// Kafka Streams, and compare every result: its key, value and timestamp, and
// which input record it follows.
//
// Without a build tag, Weir is compared with the runs recorded in testdata. With
// the tag servers, the program in the directory java runs beside it on random
// inputs; docs/operators.md has the commands.
package differential

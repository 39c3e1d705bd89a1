// Package crash runs examples/orders as real processes on Apache Kafka, breaks
// them under load, and compares what they wrote with a replay of the input.
//
//	export WEIR_TEST_BROKERS=$(scripts/kafka start)
//	go test -tags servers ./test/crash -v -parallel 4 -seed 7 -rounds 3
//
// It needs Linux and kcat. Without the tag, only the checker's own tests run.
package crash

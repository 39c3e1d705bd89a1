// Package cli tests the installed command line against Apache Kafka, its tools
// and Kafka Streams, and Weir as another module gets it. The tests have the
// build tag servers.
package cli

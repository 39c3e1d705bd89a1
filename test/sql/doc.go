// Package sql kills and freezes processes of examples/checkout on Apache Kafka and
// PostgreSQL, and checks that a table with no unique key holds each order once.
//
// Its tests need Linux, the build tag servers, WEIR_TEST_BROKERS and WEIR_TEST_POSTGRES.
package sql

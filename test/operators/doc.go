// Package operators holds tests of windows, joins and timers in whole instances,
// where the test driver cannot stand in: outages, frozen owners, tasks that move
// and new deployments. They run on kfake in virtual time, or on the brokers in
// WEIR_TEST_BROKERS.
package operators

// Package safeguards takes each safeguard of the guarantee out in turn, and
// requires that a test then fails. It compiles the runtime anew, so it has a tag:
//
//	go test -tags mutants ./test/safeguards -v
package safeguards

// Package docs holds tests that keep README.md and docs/ true: their Go code is
// taken from files that compile, and their links lead somewhere.
package docs

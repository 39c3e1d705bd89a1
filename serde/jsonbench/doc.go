// Package jsonbench compares JSON libraries on the values of the orders app.
// It is a module of its own, so that Weir's users do not depend on them all.
package jsonbench

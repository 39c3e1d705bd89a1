// Package cluster tests several instances of an app from outside, through their
// endpoints: queries that cross instances, moves of state, and upgrades. With the
// tag servers, it also grows and restarts real processes under load.
package cluster

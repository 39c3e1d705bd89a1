// Package incidents puts to Weir the incidents that an ordinary consumer with
// slow calls runs into, and measures async steps. See docs/delivery.md
// and docs/async.md.
package incidents

//go:build linux

package main

import (
	"fmt"
	"hash/maphash"
)

var hashSeed = maphash.MakeSeed()

func hash(b []byte) uint64 { return maphash.Bytes(hashSeed, b) }

// digest stands for millions of records: a hash of each key's values, in order.
type digest struct {
	records int
	chains  map[uint64]uint64
}

func newDigest() *digest { return &digest{chains: map[uint64]uint64{}} }

func (d *digest) add(key, value []byte) {
	k := hash(key)
	d.chains[k] = maphash.Comparable(hashSeed, [2]uint64{d.chains[k], hash(value)})
	d.records++
}

// equal returns an error unless got has the same values for each key, in the same order.
func (d *digest) equal(got *digest) error {
	wrong := 0
	for key, chain := range d.chains {
		if got.chains[key] != chain {
			wrong++
		}
	}
	if wrong > 0 || got.records != d.records {
		return fmt.Errorf("wrong results: %d records for %d expected, and %d of %d keys differ", got.records, d.records, wrong, len(d.chains))
	}
	return nil
}

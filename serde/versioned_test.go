package serde_test

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weirstream/weir/serde"
)

var (
	errNegative = errors.New("negative count")

	v1 = serde.Int64()
	v2 = serde.Versioned(v1, 2, serde.JSON[Totals](), func(n int64) (Totals, error) {
		if n < 0 {
			return Totals{}, errNegative
		}
		return Totals{Orders: n}, nil
	})
	v3 = serde.Versioned(v2, 3, serde.JSON[Receipt](), func(t Totals) (Receipt, error) { return Receipt{"none", t}, nil })
)

func TestVersionedReadsEveryEarlierVersion(t *testing.T) {
	assert.Equal(t, Receipt{"none", Totals{7, 0}}, decode(t, v3, encode(t, v1, 7)))
	assert.Equal(t, Receipt{"none", Totals{7, 9}}, decode(t, v3, encode(t, v2, Totals{7, 9})))
	assert.Equal(t, Receipt{"o", Totals{7, 9}}, decode(t, v3, encode(t, v3, Receipt{"o", Totals{7, 9}})))
	assert.Equal(t, v1.Name(), v3.Name(), "a store must be able to adopt it")
}

func TestVersionedBytesAreFixed(t *testing.T) {
	assert.Equal(t, "\xffweirver\x02"+`{"orders":7,"total_cents":9}`, string(encode(t, v2, Totals{7, 9})))
}

func TestAnUnknownVersionIsNamed(t *testing.T) {
	newest := encode(t, v3, Receipt{})
	assert.ErrorContains(t, refusal(t, v2, newest), "written as version 3, and this program reads up to version 2")
	assert.ErrorContains(t, refusal(t, serde.JSON[Totals](), newest), "written as version 3, and this program reads up to version 1")

	skipping := serde.Versioned(serde.String(), 3, serde.String(), func(s string) (string, error) { return s, nil })
	assert.ErrorContains(t, refusal(t, skipping, encode(t, v2, Totals{})), "version 2, which this program skips")
}

func TestANumberThatLooksLikeATagIsStillVersionOne(t *testing.T) {
	err := refusal(t, v3, []byte("\xffweirver"))
	assert.ErrorIs(t, err, errNegative)
	assert.ErrorContains(t, err, "upgrade from version 1 to 2")
}

func TestVersionedCombinesWithNullable(t *testing.T) {
	s := serde.Versioned(serde.Nullable(v2), 3, serde.Nullable(serde.Int64()), func(t *Totals) (*int64, error) { return &t.Cents, nil })
	assert.Nil(t, encode(t, s, nil))
	assert.Nil(t, decode(t, s, nil))
	assert.Equal(t, new(int64(9)), decode(t, s, encode(t, v2, Totals{7, 9})))
}

func TestVersionedRefusesMisuse(t *testing.T) {
	_, err := v2.Encode(t.Context(), key, nil, Totals{})
	assert.ErrorContains(t, err, "values only")
	_, err = v2.Decode(t.Context(), key, encode(t, v1, 7))
	assert.ErrorContains(t, err, "values only")
	assert.PanicsWithValue(t, "serde.Versioned: version 2 follows version 2; give it a greater number", func() {
		serde.Versioned(v2, 2, v1, func(Totals) (int64, error) { return 0, nil })
	})
}

func FuzzVersionedReadsBackWhatItRead(f *testing.F) {
	for _, seed := range []string{"12345678", "\xffweirver\x02{}", "\xffweirver\x03{}", "\xffweirver\x80", "\xffweirver\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, src []byte) {
		if v, err := v3.Decode(t.Context(), value, src); err == nil {
			require.Equal(t, v, decode(t, v3, encode(t, v3, v)))
		}
	})
}

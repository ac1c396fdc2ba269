package cabundle

import (
	"encoding/binary"
	"encoding/pem"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// bundleOf returns as many certificates as fit into size. They differ in their signatures, which Parse does not check.
func bundleOf(t require.TestingT, size int) string {
	certificate, _ := newCA(t)
	der := derOf(certificate)
	var bundle strings.Builder
	for i := range size / len(certificate) {
		binary.BigEndian.PutUint32(der[len(der)-4:], uint32(i))
		bundle.Write(pem.EncodeToMemory(&pem.Block{Type: certificateLabel, Bytes: der}))
	}
	return bundle.String()
}

func TestABundleMustFitAConfigMapBeforeAndAfterCleaning(t *testing.T) {
	certificates := bundleOf(t, MaxSize)
	full := certificates + strings.Repeat("\n", MaxSize-len(certificates))
	bundle, _, err := Parse([]byte(full))
	require.NoError(t, err)
	assert.Len(t, bundle, len(certificates))

	_, _, err = Parse([]byte(full + "\n"))
	assert.EqualError(t, err, "the bundle has 1048577 bytes, and the limit is 1048576")

	another, _ := newCA(t)
	_, _, err = Parse([]byte(strings.ReplaceAll(certificates+another+bundleOf(t, 1000), "\n", "")))
	assert.Regexp(t, `the certificates take \d+ bytes .*, and the limit is 1048576`, err)
}

// BenchmarkGrowth reads a few private CAs, ten times that, all public roots, and the limit.
func BenchmarkGrowth(b *testing.B) {
	for _, kib := range []int{4, 40, 220, MaxSize >> 10} {
		data := []byte(bundleOf(b, kib<<10))
		b.Run(fmt.Sprint("KiB=", kib), func(b *testing.B) {
			b.SetBytes(int64(len(data)))
			for b.Loop() {
				_, _, err := Parse(data)
				require.NoError(b, err)
			}
		})
	}
}

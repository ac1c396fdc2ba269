package dockerconfig

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestLimits(t *testing.T) {
	for want, ofSize := range map[string]struct {
		limit int
		file  func(size int) string
	}{
		"the file has 1048577 bytes, and the limit is 1048576": {MaxSize, func(size int) string {
			return plain + strings.Repeat(" ", size-len(plain))
		}},
		"the key has 513 bytes, and the limit is 512": {maxKeyLength, func(size int) string {
			return file("r.io/"+strings.Repeat("a", size-len("r.io/")), "u:pw")
		}},
		"the credentials take 1048577 bytes in canonical form, and the limit for one Secret is 1048576": {MaxSize, func(size int) string {
			// JSON is written with six bytes for each <.
			space := size - len(one(`"auth":"dTpw","identitytoken":""`))
			return one(`"auth":"dTpw","identitytoken":"` + strings.Repeat("<", space/6) + strings.Repeat("t", space%6) + `"`)
		}},
	} {
		_, _, err := Parse([]byte(ofSize.file(ofSize.limit)))
		require.NoError(t, err, want)
		_, _, err = Parse([]byte(ofSize.file(ofSize.limit + 1)))
		assert.ErrorContains(t, err, want)
	}
}

func TestSpellingsCannotMultiplyACredentialWithoutLimit(t *testing.T) {
	pairs := []string{"abcdefgh.io", "u:" + strings.Repeat("p", 10_000)}
	for capitals := 1; capitals < 1<<8; capitals++ {
		host := []byte(pairs[0])
		for i := range 8 {
			host[i] -= byte(capitals>>i&1) * ('a' - 'A')
		}
		pairs = append(pairs, string(host), "u:p")
	}
	_, _, err := Parse([]byte(file(pairs...)))
	assert.ErrorContains(t, err, "in canonical form")
}

// fileOf returns an auth file with that many entries, of 64 bytes each.
func fileOf(entries int, owner string) []byte {
	var pairs []string
	for i := range entries {
		pairs = append(pairs, fmt.Sprintf("%s%05d.example/team", owner, i), "robot:0123456789abcdef01")
	}
	return []byte(file(pairs...))
}

// BenchmarkGrowth goes up to the 256 KiB that one pull Secret may have.
func BenchmarkGrowth(b *testing.B) {
	for _, entries := range []int{10, 100, 4000} {
		data, base := fileOf(entries, "a"), fileOf(entries, "b")
		ours, theirs := mustParse(b, string(data)), mustParse(b, string(base))
		for _, step := range []struct {
			name string
			run  func()
		}{
			{"Parse", func() { _, _, _ = Parse(data) }},
			{"Merge", func() { Merge(ours, theirs) }},
			{"Union", func() { Union(ours, theirs) }},
			{"Overlay", func() { _, _ = ours.Overlay(base) }},
		} {
			b.Run(fmt.Sprint(step.name, "/entries=", entries), func(b *testing.B) {
				b.SetBytes(int64(len(data)))
				for b.Loop() {
					step.run()
				}
			})
		}
	}
}

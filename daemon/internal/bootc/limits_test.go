package bootc

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"bootlace/controller/api/v1alpha1"
)

func TestAVersionIsMadeFitForKubectl(t *testing.T) {
	longest := strings.Repeat("é", v1alpha1.MaxWord)
	for version, want := range map[string]string{longest: longest, longest + "x": longest[len("é"):] + "…", `1.0\u0007\u001b[2J\u202e`: "1.0  [2J "} {
		status, err := ParseStatus([]byte(document(`"booted":{"image":{"version":"` + version + `"}}`)))
		require.NoError(t, err)
		assert.Equal(t, want, status.Booted.Version)
	}
}

// BenchmarkGrowth goes up to the most output and error text that the daemon reads.
func BenchmarkGrowth(b *testing.B) {
	run := func(name string, size int, parse func()) {
		b.Run(fmt.Sprint(name, "/KiB=", size>>10), func(b *testing.B) {
			b.SetBytes(int64(size))
			for b.Loop() {
				parse()
			}
		})
	}
	for _, size := range []int{4 << 10, 40 << 10, 4 << 20} {
		const member = `{"subtask":"ostree_chunk","bytes":1000000},`
		list := `"other":[` + strings.Repeat(member, size/len(member)) + `{}]`
		status, blankLines := []byte(document(list)), []byte(strings.Repeat("\n", size)+document(""))
		progress := []byte(`{"type":"ProgressBytes","bytes":1,"bytesTotal":2,` + list + `}`)
		run("Status", size, func() { _, _ = ParseStatus(status) })
		run("StatusAfterBlankLines", size, func() { _, _ = ParseStatus(blankLines) })
		run("Progress", size, func() { ParseProgress(progress) })
	}
	for _, size := range []int{1 << 10, 10 << 10, 64 << 10} {
		const link = "Fetching https://u:p@r.example/blob?x=1: s3cret: "
		err := errors.New("error: " + strings.Repeat(link, size/len(link)))
		run("Explain", size, func() { Explain(err, []string{"s3cret"}) })
	}
}

package registry

import (
	"fmt"
	"net/http"
	"runtime"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// indexOf returns an index with that many descriptors, of which the first are for Linux.
func indexOf(descriptors, linux int) []byte {
	list := make([]string, descriptors)
	for i := range list {
		system := "windows"
		if i < linux {
			system = "linux"
		}
		list[i] = fmt.Sprintf(`{"mediaType":"application/vnd.oci.image.manifest.v1+json","size":1000,"digest":"sha256:%064x",`+
			`"platform":{"os":%q,"architecture":"amd64"}}`, i, system)
	}
	return []byte(`{"schemaVersion":2,"manifests":[` + strings.Join(list, ",") + `]}`)
}

func TestAnIndexHasALimitOnLinuxImages(t *testing.T) {
	platforms, err := linuxPlatforms(indexOf(100, maxPlatforms))
	require.NoError(t, err)
	assert.Len(t, platforms, maxPlatforms)

	_, err = linuxPlatforms(indexOf(100, maxPlatforms+1))
	assert.Equal(t, "the index has 65 Linux images, and the limit is 64", explain(err, Request{}, true))
}

func TestManifestsMustBeAListIfThereAreAny(t *testing.T) {
	for manifests, want := range map[string]error{`null`: nil, `[{}]`: nil, `[]`: errEmptyIndex, `[{"platform":{"os":"windows"}}]`: errEmptyIndex, `{}`: errNotManifest, `1`: errNotManifest, `[1]`: errNotManifest} {
		_, err := linuxPlatforms([]byte(`{"schemaVersion":2,"manifests":` + manifests + `}`))
		assert.Equal(t, want, err, manifests)
	}
}

func TestAManifestHasALimitOnItsSize(t *testing.T) {
	r := tlsRegistry(t)
	problemAt := func(size int) string {
		r.fail(func(w http.ResponseWriter, _ *http.Request) {
			const manifest = `{"schemaVersion":2}`
			w.Header().Set("Content-Length", strconv.Itoa(size))
			fmt.Fprint(w, manifest+strings.Repeat(" ", size-len(manifest)))
		})
		return once(t.Context(), r.request(password)).problem
	}
	assert.Empty(t, problemAt(maxResponseSize))
	assert.Equal(t, "cannot resolve "+r.host()+"/os:stable: the manifest has 4194305 bytes, and the limit is 4194304", problemAt(maxResponseSize+1))
}

// Decoded whole, this manifest would take 196 MiB.
func TestAManifestOfManyLayersTakesLittleMemory(t *testing.T) {
	r, manifest := tlsRegistry(t), []byte(`{"schemaVersion":2,"layers":[`+strings.Repeat("{},", 1_390_000)+`{}]}`)
	r.fail(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(manifest) })
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	require.Empty(t, once(t.Context(), r.request(password)).problem)
	runtime.ReadMemStats(&after)
	assert.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(50<<20))
}

// BenchmarkGrowth reads indexes of up to 4 MiB.
func BenchmarkGrowth(b *testing.B) {
	for _, descriptors := range []int{8, 80, 20_000} {
		index := indexOf(descriptors, min(descriptors/2, maxPlatforms))
		require.LessOrEqual(b, len(index), maxResponseSize)
		b.Run(fmt.Sprint("descriptors=", descriptors), func(b *testing.B) {
			b.SetBytes(int64(len(index)))
			for b.Loop() {
				_, err := linuxPlatforms(index)
				require.NoError(b, err)
			}
		})
	}
}

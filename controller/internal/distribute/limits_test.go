package distribute

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"bootlace/controller/api/pullsecret"
	"bootlace/controller/api/v1alpha1"
)

func secretWith(config string) *object {
	return &object{files: files{corev1.DockerConfigJsonKey: []byte(config)}}
}

// sourceOfSize reads the Secret n/name, whose credentials take size bytes.
func sourceOfSize(name string, size int) secretSource {
	const form = `{"auths":{"r.example":{"auth":"dTpw","identitytoken":"%s"}}}`
	config := fmt.Sprintf(form, strings.Repeat("t", size-len(form)+len("%s")))
	return readSecret(v1alpha1.SecretReference{Namespace: "n", Name: name}, secretWith(config), nil)
}

func TestAnOversizedSourceKeepsItsLastGoodEntry(t *testing.T) {
	largest, oversized := sourceOfSize("a", maxEntrySize), sourceOfSize("a", maxEntrySize+1)
	require.Len(t, largest.entry.file, maxEntrySize)
	assert.Equal(t, "Secret n/a is not usable: .dockerconfigjson: the credentials take 262145 bytes in canonical form, and the limit for one Secret is 262144", oversized.problem)

	other := sourceOfSize("b", 100)
	next := aggregate([]secretSource{oversized, other}, aggregate([]secretSource{largest}, nil))
	assert.Equal(t, largest.entry.hash, next["n_a"].hash)
	assert.Equal(t, other.entry.hash, next["n_b"].hash)
}

func TestTheAggregatedSecretIsFilledToTheByte(t *testing.T) {
	const quarter = (corev1.MaxSecretSize-hashKeySize)/4 - len("n_a")
	earlier := []secretSource{sourceOfSize("a", quarter), sourceOfSize("b", quarter), sourceOfSize("c", quarter)}
	lastGood := aggregate(earlier, nil)
	for size, problem := range map[int]string{
		quarter:     "",
		quarter + 1: "Secret n/d does not fit: all pools' credentials share the 1 MiB of Secret bootc-pull-secrets, and it needs 262134 bytes",
	} {
		late := sourceOfSize("d", size)
		next := aggregate(append([]secretSource{late}, earlier...), lastGood)
		problemOf := func(s secretSource) string {
			key := pullsecret.Key(s.ref)
			return reportPullSecret(s, next[key], lastGood[key], outcome{known: true, files: next.encode()}).Problem
		}
		assert.Equal(t, problem, problemOf(late))
		for _, s := range earlier {
			assert.Empty(t, problemOf(s))
		}
	}
}

func TestAGlobalSourceHasALimitOnWildcards(t *testing.T) {
	withWildcards := func(count int) *object {
		members := []string{`"r.example":{"auth":"dTpw"}`}
		for i := range count {
			members = append(members, fmt.Sprintf(`"*.r%d.example":{"auth":"dTpw"}`, i))
		}
		return secretWith(`{"auths":{` + strings.Join(members, ",") + `}}`)
	}
	ref := v1alpha1.SecretReference{Namespace: "n", Name: "s"}
	most, tooMany := withWildcards(maxWildcards), withWildcards(maxWildcards+1)
	lastGood := merge([]secretSource{readPlatform(ref, most, nil), readAdditional(ref, most, nil)}, globalContent{})
	require.Equal(t, maxWildcards, lastGood.authFiles[pullsecret.GlobalKey].value.Wildcards())

	sources := []secretSource{readPlatform(ref, tooMany, nil), readAdditional(ref, tooMany, nil)}
	assert.Equal(t, "Secret n/s is not usable: it has 501 keys with a wildcard, and the limit is 500", sources[0].problem)
	assert.Equal(t, sources[0].problem, sources[1].problem)
	assert.Equal(t, lastGood.authFiles[pullsecret.GlobalKey].hash, merge(sources, lastGood).authFiles[pullsecret.GlobalKey].hash)
}

// BenchmarkGrowth aggregates Secrets of 1 KiB, until they fill the 1 MiB.
func BenchmarkGrowth(b *testing.B) {
	for _, count := range []int{10, 100, 1000} {
		var sources []secretSource
		for i := range count {
			sources = append(sources, sourceOfSize(fmt.Sprint(i), 1<<10))
		}
		lastGood := aggregate(sources, nil)
		require.Len(b, lastGood, count)
		b.Run(fmt.Sprint("secrets=", count), func(b *testing.B) {
			for b.Loop() {
				aggregate(sources, lastGood).encode()
			}
		})
	}
}

package credentials

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"bootlace/controller/api/pullsecret"
	"bootlace/controller/api/v1alpha1"
	"bootlace/controller/internal/publish"
)

func secretWith(config string) *corev1.Secret {
	return &corev1.Secret{Data: map[string][]byte{corev1.DockerConfigJsonKey: []byte(config)}}
}

// sourceOfSize judges the Secret n/name, whose credentials take size bytes.
func sourceOfSize(name string, size int) source {
	const form = `{"auths":{"r.example":{"auth":"dTpw","identitytoken":"%s"}}}`
	config := fmt.Sprintf(form, strings.Repeat("t", size-len(form)+len("%s")))
	return judge(v1alpha1.SecretReference{Namespace: "n", Name: name}, secretWith(config), nil)
}

func TestAnOversizedSourceKeepsItsLastGoodEntry(t *testing.T) {
	largest, oversized := sourceOfSize("a", maxEntrySize), sourceOfSize("a", maxEntrySize+1)
	require.Len(t, largest.entry.data, maxEntrySize)
	assert.Equal(t, "Secret n/a is not usable: .dockerconfigjson: the credentials take 262145 bytes in canonical form, and the limit for one Secret is 262144", oversized.problem)

	other := sourceOfSize("b", 100)
	next := aggregate([]source{oversized, other}, aggregate([]source{largest}, nil))
	assert.Equal(t, largest.entry.hash, next["n_a"].hash)
	assert.Equal(t, other.entry.hash, next["n_b"].hash)
}

func TestTheAggregatedSecretIsFilledToTheByte(t *testing.T) {
	const quarter = corev1.MaxSecretSize/4 - len("n_a")
	earlier := []source{sourceOfSize("a", quarter), sourceOfSize("b", quarter), sourceOfSize("c", quarter)}
	lastGood := aggregate(earlier, nil)
	for size, problem := range map[int]string{
		quarter:     "",
		quarter + 1: "Secret n/d does not fit: all pools' credentials share the 1 MiB of Secret bootc-pull-secrets, and it needs 262142 bytes",
	} {
		late := sourceOfSize("d", size)
		next := aggregate(append([]source{late}, earlier...), lastGood)
		problemOf := func(s source) string {
			key := pullsecret.Key(s.ref)
			return stateOf(s, next[key], lastGood[key], publish.Outcome{Known: true, Data: next.data()}).Problem
		}
		assert.Equal(t, problem, problemOf(late))
		for _, s := range earlier {
			assert.Empty(t, problemOf(s))
		}
	}
}

func TestAGlobalSourceHasALimitOnWildcards(t *testing.T) {
	withWildcards := func(count int) *corev1.Secret {
		members := []string{`"r.example":{"auth":"dTpw"}`}
		for i := range count {
			members = append(members, fmt.Sprintf(`"*.r%d.example":{"auth":"dTpw"}`, i))
		}
		return secretWith(`{"auths":{` + strings.Join(members, ",") + `}}`)
	}
	ref := v1alpha1.SecretReference{Namespace: "n", Name: "s"}
	most, tooMany := withWildcards(maxWildcards), withWildcards(maxWildcards+1)
	lastGood := merge(globalSources{judgePlatform(ref, most, nil), judgeAdditional(ref, most, nil)}, merger{})
	require.Equal(t, maxWildcards, lastGood.merged.config.Wildcards())

	sources := globalSources{judgePlatform(ref, tooMany, nil), judgeAdditional(ref, tooMany, nil)}
	assert.Equal(t, "Secret n/s is not usable: it has 501 keys with a wildcard, and the limit is 500", sources.platform.problem)
	assert.Equal(t, sources.platform.problem, sources.additional.problem)
	assert.Equal(t, lastGood.merged.hash, merge(sources, lastGood).merged.hash)
}

// BenchmarkGrowth aggregates Secrets of 1 KiB, until they fill the 1 MiB.
func BenchmarkGrowth(b *testing.B) {
	for _, count := range []int{10, 100, 1000} {
		var sources []source
		for i := range count {
			sources = append(sources, sourceOfSize(fmt.Sprint(i), 1<<10))
		}
		lastGood := aggregate(sources, nil)
		require.Len(b, lastGood, count)
		b.Run(fmt.Sprint("secrets=", count), func(b *testing.B) {
			for b.Loop() {
				aggregate(sources, lastGood).data()
			}
		})
	}
}

package distribute

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	"pgregory.net/rapid"

	"bootlace/controller/api/pullsecret"
	"bootlace/controller/api/v1alpha1"
)

func TestAggregationFitsEvictsNobodyAndSettles(t *testing.T) {
	filler := make([]byte, maxEntrySize)
	rapid.Check(t, func(t *rapid.T) {
		last := authFiles{}
		for round := range 6 {
			var sources []secretSource
			for _, id := range rapid.SliceOfNDistinct(rapid.IntRange(0, 11), 6, 12, rapid.ID).Draw(t, "pools") {
				s := secretSource{ref: v1alpha1.SecretReference{Namespace: "n", Name: fmt.Sprint(id)}}
				s.verdict = rapid.SampledFrom([]verdict{usable, usable, usable, unread, unusable, absent}).Draw(t, "verdict")
				s.entry = credentials{hash: fmt.Sprint(round), file: filler[:maxEntrySize/rapid.IntRange(1, 4).Draw(t, "fraction")]}
				sources = append(sources, s)
			}
			next, size := aggregate(sources, last), 0
			again := aggregate(sources, next)
			for _, s := range sources {
				key := pullsecret.Key(s.ref)
				old, now := last[key], next[key]
				size += len(now.file)
				assert.Equal(t, now.hash, again[key].hash)
				switch {
				case s.verdict == absent:
					assert.Empty(t, now.hash)
				case s.verdict != usable:
					assert.Equal(t, old.hash, now.hash)
				case len(s.entry.file) <= len(old.file):
					assert.Equal(t, s.entry.hash, now.hash)
				default:
					assert.Contains(t, []string{old.hash, s.entry.hash}, now.hash)
				}
			}
			assert.LessOrEqual(t, size, corev1.MaxSecretSize)
			last = next
		}
	})
}

func TestTheSourceKeyIsFoundOrNamed(t *testing.T) {
	ref := v1alpha1.SecretReference{Namespace: "n", Name: "s"}
	legacy := &object{files: files{corev1.DockerConfigKey: []byte(`{"r.example":{"auth":"dTpw"}}`)}}
	assert.JSONEq(t, `{"auths":{"r.example":{"auth":"dTpw"}}}`, string(readSecret(ref, legacy, nil).entry.file))
	assert.Equal(t, "Secret n/s is not usable: it has no key .dockerconfigjson or .dockercfg", readSecret(ref, &object{}, nil).problem)
}

package rollout

import (
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

func node(uid types.UID, version string) *corev1.Node {
	return &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "n1", UID: uid, ResourceVersion: version}}
}

// filled returns a cache that has the node "a" at version 9.
func filled() *Cache[*corev1.Node] {
	cache := &Cache[*corev1.Node]{}
	cache.Replace([]*corev1.Node{node("a", "9")}, "9")
	return cache
}

func TestOwnWritesOutliveALaggingWatch(t *testing.T) {
	cache := filled()
	cache.observe(node("a", "12"))
	cache.Update(node("a", "10"))
	cache.Replace([]*corev1.Node{node("a", "11")}, "11")
	assert.Equal(t, node("a", "12"), cache.Objects()["n1"])

	cache.Update(node("a", "100"))
	assert.Equal(t, node("a", "100"), cache.Objects()["n1"])
}

func TestALateResponseDoesNotReviveADeletedObject(t *testing.T) {
	cache := filled()
	cache.Delete(node("a", "11"))
	cache.observe(node("a", "10"))
	assert.Empty(t, cache.Objects())
}

func TestOwnDeletionAndItsSuccessorOutliveALaggingWatch(t *testing.T) {
	cache := filled()
	cache.observeDeletion(node("a", "9"))
	cache.Update(node("a", "10"))
	assert.Empty(t, cache.Objects())

	cache.observe(node("b", "12"))
	cache.Delete(node("a", "11"))
	assert.Equal(t, node("b", "12"), cache.Objects()["n1"])
	assert.Empty(t, cache.deleted)
}

func TestARelistDropsWhatWasDeletedMeanwhile(t *testing.T) {
	cache := filled()
	cache.Replace(nil, "20")
	assert.Empty(t, cache.Objects())
}

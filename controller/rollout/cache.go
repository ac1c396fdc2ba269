package rollout

import (
	"maps"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"

	"bootlace/controller/api/v1alpha1"
)

// Caches hold the objects that a pass plans from. Each must be filled from a current
// list after this process became leader, so that it has all that the last leader wrote.
type Caches struct {
	Pools      Cache[*v1alpha1.BootcNodePool]
	Nodes      Cache[*corev1.Node]
	BootcNodes Cache[*v1alpha1.BootcNode]
}

// Cache has the newest known version of each object of one kind. A watch feeds it,
// beginning with Replace, and the executor adds its own writes at once, so a pass never
// undoes or repeats the last one's work. Its objects are shared, and must not be changed.
type Cache[T metav1.Object] struct {
	mu      sync.Mutex
	objects map[string]T
	// deleted has what we deleted, until the watch says so too.
	deleted map[types.UID]bool
	// watched is the resourceVersion that the watch has reached.
	watched string
}

// Objects returns all objects by name.
func (c *Cache[T]) Objects() map[string]T {
	c.mu.Lock()
	defer c.mu.Unlock()
	return maps.Clone(c.objects)
}

// Filled reports whether the first list has come.
func (c *Cache[T]) Filled() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.objects != nil
}

// Replace takes in a list of all objects, as they were at that resourceVersion.
func (c *Cache[T]) Replace(listed []T, version string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.objects == nil {
		c.objects, c.deleted = map[string]T{}, map[types.UID]bool{}
	}
	c.watched = version
	maps.DeleteFunc(c.objects, func(name string, _ T) bool { return !c.hasNewer(name, version) })
	maps.DeleteFunc(c.deleted, func(uid types.UID, _ bool) bool {
		return !slices.ContainsFunc(listed, func(object T) bool { return object.GetUID() == uid })
	})
	for _, object := range listed {
		c.put(object)
	}
}

// Update takes in a watch's Added or Modified event.
func (c *Cache[T]) Update(object T) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.watched = object.GetResourceVersion()
	c.put(object)
}

// Delete takes in a watch's Deleted event, whose object has the resourceVersion of the deletion.
func (c *Cache[T]) Delete(object T) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.watched = object.GetResourceVersion()
	delete(c.deleted, object.GetUID())
	if !c.hasNewer(object.GetName(), c.watched) {
		delete(c.objects, object.GetName())
	}
}

// observe takes in an object that the API server has just returned.
func (c *Cache[T]) observe(object T) {
	c.mu.Lock()
	defer c.mu.Unlock()
	// A watch that is past this version has seen it, and perhaps its deletion too.
	if newer(object.GetResourceVersion(), c.watched) {
		c.put(object)
	}
}

// observeDeletion takes in that we have just deleted the object.
func (c *Cache[T]) observeDeletion(object T) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if current, found := c.objects[object.GetName()]; found && current.GetUID() == object.GetUID() {
		delete(c.objects, object.GetName())
		c.deleted[object.GetUID()] = true
	}
}

func (c *Cache[T]) put(object T) {
	if !c.deleted[object.GetUID()] && !c.hasNewer(object.GetName(), object.GetResourceVersion()) {
		c.objects[object.GetName()] = object
	}
}

func (c *Cache[T]) hasNewer(name, version string) bool {
	current, found := c.objects[name]
	return found && newer(current.GetResourceVersion(), version)
}

// newer is false for versions that cannot be compared, so the watch's object wins.
func newer(version, than string) bool {
	order, err := resourceversion.CompareResourceVersion(version, than)
	return err == nil && order > 0
}

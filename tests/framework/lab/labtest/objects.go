//go:build linux

package labtest

import (
	"context"
	"slices"
	"strings"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"bootlace/controller/api/v1alpha1"
	"bootlace/tests/framework/invariants"
	"bootlace/tests/framework/lab"
)

// Create makes an object, which is deleted when the test ends.
func (c *Cluster) Create(object client.Object) {
	c.t.Helper()
	require.NoError(c.t, c.Client.Create(c.ctx, object))
	c.Cleanup(func(ctx context.Context) { assert.NoError(c.t, client.IgnoreNotFound(c.Client.Delete(ctx, object))) })
}

// Pods lists Bootlace's own pods of one component, in any namespace.
func (c *Cluster) Pods(t require.TestingT, component string) []corev1.Pod {
	var pods corev1.PodList
	require.NoError(t, c.Client.List(c.ctx, &pods, client.MatchingLabels{v1alpha1.ComponentLabel: component}))
	return pods.Items
}

// Contents lists all that a namespace holds, of any kind but events, as KIND/NAME.
func (c *Cluster) Contents(t require.TestingT, namespace string) []string {
	output, err := c.Kubectl(c.ctx, "api-resources", "--namespaced", "--verbs=list", "--output=name")
	require.NoError(t, err, output)
	resources := slices.DeleteFunc(strings.Fields(output), func(resource string) bool {
		// kubectl prints a warning for Endpoints, which exist only beside a Service.
		return strings.HasPrefix(resource, "events") || resource == "endpoints"
	})
	output, err = c.Kubectl(c.ctx, "get", strings.Join(resources, ","), "--namespace="+namespace, "--output=name")
	require.NoError(t, err, output)
	return strings.Fields(output)
}

// NodeObject reads a node's Node.
func (c *Cluster) NodeObject(t require.TestingT, node *lab.Node) *corev1.Node {
	var object corev1.Node
	require.NoError(t, c.Client.Get(c.ctx, client.ObjectKey{Name: node.Name}, &object))
	return &object
}

// NodeLeftovers lists Bootlace's labels and annotations on all Nodes, and their cordons.
func (c *Cluster) NodeLeftovers(t require.TestingT) []string {
	var nodes corev1.NodeList
	require.NoError(t, c.Client.List(c.ctx, &nodes))
	return invariants.Marks(nodes.Items)
}

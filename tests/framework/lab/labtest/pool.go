//go:build linux

package labtest

import (
	"context"
	"crypto/rand"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"bootlace/controller/api/v1alpha1"
	"bootlace/tests/framework/lab"
)

// Pool is a BootcNodePool that a test has made.
type Pool struct {
	Name    string
	cluster *Cluster
}

// Only selects these nodes.
func Only(nodes ...*lab.Node) metav1.LabelSelector {
	requirement := metav1.LabelSelectorRequirement{Key: corev1.LabelHostname, Operator: metav1.LabelSelectorOpIn}
	for _, node := range nodes {
		requirement.Values = append(requirement.Values, node.Name)
	}
	return metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{requirement}}
}

// CreatePool makes a pool, which is deleted when the test ends.
func (c *Cluster) CreatePool(name string, spec v1alpha1.BootcNodePoolSpec) Pool {
	c.t.Helper()
	pool := Pool{Name: name, cluster: c}
	require.NoError(c.t, c.Client.Create(c.ctx, &v1alpha1.BootcNodePool{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: spec}))
	c.Cleanup(func(context.Context) { pool.Delete() })
	return pool
}

// Get reads the pool.
func (p Pool) Get(t require.TestingT) *v1alpha1.BootcNodePool {
	var pool v1alpha1.BootcNodePool
	require.NoError(t, p.cluster.Client.Get(p.cluster.ctx, client.ObjectKey{Name: p.Name}, &pool))
	return &pool
}

// Edit changes the pool.
func (p Pool) Edit(change func(*v1alpha1.BootcNodePool)) {
	c := p.cluster
	c.t.Helper()
	before := p.Get(c.t)
	after := before.DeepCopy()
	change(after)
	require.NoError(c.t, c.Client.Patch(c.ctx, after, client.MergeFrom(before)))
}

// Refresh has the pool resolve its tag now.
func (p Pool) Refresh() {
	p.Edit(func(pool *v1alpha1.BootcNodePool) {
		metav1.SetMetaDataAnnotation(&pool.ObjectMeta, v1alpha1.RefreshAnnotation, rand.Text())
	})
}

// AwaitReason waits until a condition has that reason, for the current spec, and returns its message.
func (p Pool) AwaitReason(condition, reason string) (message string) {
	p.cluster.t.Helper()
	p.cluster.Await("the pool's "+condition+" is "+reason, func(t *assert.CollectT) {
		pool := p.Get(t)
		require.Equal(t, pool.Generation, pool.Status.ObservedGeneration)
		message = RequireReason(t, pool.Status.Conditions, condition, reason)
	})
	return message
}

// AwaitDeployed waits until all the pool's nodes run the digest.
func (p Pool) AwaitDeployed(digest string) {
	p.cluster.t.Helper()
	p.cluster.Await("the pool is up to date", func(t *assert.CollectT) {
		status := p.Get(t).Status
		RequireReason(t, status.Conditions, v1alpha1.ConditionUpToDate, v1alpha1.ReasonAllUpdated)
		assert.Equal(t, digest, status.DeployedDigest)
	})
}

// Delete deletes the pool, and waits until it is gone.
func (p Pool) Delete() {
	c := p.cluster
	c.t.Helper()
	pool := &v1alpha1.BootcNodePool{ObjectMeta: metav1.ObjectMeta{Name: p.Name}}
	err := c.Client.Delete(c.ctx, pool)
	if apierrors.IsNotFound(err) {
		return
	}
	require.NoError(c.t, err)
	c.Await("the pool is gone", func(t *assert.CollectT) {
		err := c.Client.Get(c.ctx, client.ObjectKeyFromObject(pool), pool)
		assert.True(t, apierrors.IsNotFound(err), "error: %v; conditions: %v", err, pool.Status.Conditions)
	})
}

// BootcNode reads a node's BootcNode.
func (c *Cluster) BootcNode(t require.TestingT, node *lab.Node) *v1alpha1.BootcNode {
	var object v1alpha1.BootcNode
	require.NoError(t, c.Client.Get(c.ctx, client.ObjectKey{Name: node.Name}, &object))
	return &object
}

// AwaitNodeReason waits until a condition of the node's BootcNode has that reason, and returns its message.
func (c *Cluster) AwaitNodeReason(node *lab.Node, condition, reason string) (message string) {
	c.t.Helper()
	c.Await(node.Name+"'s "+condition+" is "+reason, func(t *assert.CollectT) {
		message = RequireReason(t, c.BootcNode(t, node).Status.Conditions, condition, reason)
	})
	return message
}

// RequireReason requires that a condition has that reason, and returns its message.
func RequireReason(t require.TestingT, conditions []metav1.Condition, condition, reason string) string {
	found := meta.FindStatusCondition(conditions, condition)
	require.NotNil(t, found, "no condition %s", condition)
	require.Equal(t, reason, found.Reason, found.Message)
	return found.Message
}

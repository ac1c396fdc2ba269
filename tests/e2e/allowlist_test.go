//go:build e2e && linux

package e2e

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"bootlace/controller/api/v1alpha1"
	"bootlace/tests/framework/invariants"
	"bootlace/tests/framework/lab"
	"bootlace/tests/framework/lab/labtest"
)

func TestPoolClaimsNoNodeUntilItsSecretIsInAnAllowedNamespace(t *testing.T) {
	c := labtest.Use(t)
	c.KeepPromises(invariants.Rules{})
	node := c.Nodes[1]
	bootsBefore := len(boots(t, node))
	image := newImage(t, c, "")
	outside := v1alpha1.SecretReference{Namespace: "team-b", Name: "os-pull"}
	newLogin(t, c, outside)
	spec := stablePool(c, node)
	spec.PullSecretRef = &outside

	pool := c.CreatePool("outsider", spec)

	message := pool.AwaitReason(v1alpha1.ConditionDegraded, v1alpha1.ReasonSecretError)
	for _, namespace := range []string{outside.Namespace, allowedNamespace, lab.Namespace} {
		assert.Contains(t, message, namespace)
	}
	time.Sleep(3 * time.Second) // to show that nothing happens
	var claimed v1alpha1.BootcNodeList
	require.NoError(t, c.Client.List(t.Context(), &claimed))
	assert.Empty(t, claimed.Items)
	assert.Empty(t, c.NodeMarks(t))
	assert.Nil(t, staged(t, node))

	newLogin(t, c, pullSecret)
	pool.Edit(func(pool *v1alpha1.BootcNodePool) { pool.Spec.PullSecretRef = &pullSecret })

	pool.AwaitDeployed(image.Digest)
	pool.AwaitReason(v1alpha1.ConditionDegraded, v1alpha1.ReasonHealthy)
	assert.Equal(t, image.Digest, currentBoot(t, node).Digest)
	assert.Len(t, boots(t, node), bootsBefore+1)
}

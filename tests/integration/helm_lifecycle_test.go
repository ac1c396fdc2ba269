//go:build e2e

package integration

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"bootlace/controller/api/pullsecret"
	"bootlace/controller/api/v1alpha1"
)

const samplePool = "workers"

func TestHelmTakesAReleaseFromInstallToUninstall(t *testing.T) {
	released, local := releasedChart(t), localChart(t)
	teamA := writeFile(t, "a.yaml", "pullSecretNamespaces: [team-a]\n")
	teamC := writeFile(t, "c.yaml", "pullSecretNamespaces: [team-c]\n")

	withEachHelm(t, func(u *user) {
		u.helm("install", released.path, "-f", teamA)
		u.requireRunning(released, "team-a")
		pool := u.createSamplePool()

		u.helm("upgrade", local.path, "--reuse-values")
		u.requireRunning(local, "team-a")
		u.awaitClaimed()

		u.helm("upgrade", local.path, "-f", teamC)
		u.requireRunning(local, "team-c")

		u.helm("upgrade", local.path, "--set", "pullSecretNamespaces={team-a,team-b}")
		u.requireRunning(local, "team-a", "team-b")

		u.helm("rollback")
		u.requireRunning(local, "team-c")

		u.helm("rollback", "1")
		u.requireRunning(released, "team-a")

		u.helm("upgrade", local.path, "--reset-then-reuse-values")
		u.requireRunning(local, "team-a")

		u.helm("uninstall")
		u.requireUninstalled()
		u.requireLeftovers()
		u.kubectl("delete", "bootcnodepool", samplePool, "--wait=false")
		require.Equal(u.t, pool.UID, u.pool().UID, "the pool should outlive the uninstall, and wait for a controller")

		u.helm("install", local.path, "-f", teamC)
		u.requireRunning(local, "team-c")
		// The last controller lost its account before it could give up the lease, so this takes a while.
		require.Eventually(u.t, func() bool { return apierrors.IsNotFound(u.get(samplePool, pool)) },
			timeout, helmPollInterval, "the second install should finish deleting the pool")
	})
}

// These are the steps of "A listed namespace is gone" in docs/upgrade.md.
func TestHelmRecoversFromAMissingNamespace(t *testing.T) {
	released, local := releasedChart(t), localChart(t)
	const missing = `namespaces "team-c" not found`
	list := func(names string) string { return "--set=pullSecretNamespaces={" + names + "}" }

	withEachHelm(t, func(u *user) {
		lose := func() { require.NoError(u.t, u.DeleteNamespace(u.t.Context(), "team-c")) }
		restore := func() { u.kubectl("create", "namespace", "team-c") }

		lose()
		u.helmFails(missing, "install", released.path, list("team-b,team-c"))
		restore()
		u.helmFails("name that is still in use", "install", released.path, list("team-b,team-c"))
		u.helm("upgrade", released.path, "--install", list("team-b,team-c"))
		u.requireRunning(released, "team-b", "team-c")

		lose()
		u.helmFails(missing, "upgrade", local.path, "--reuse-values")
		u.requireImage(released)
		restore()
		u.helm("upgrade", local.path, "--reuse-values")
		u.requireRunning(local, "team-b", "team-c")
		const lastWithTeamC = "4"

		lose()
		u.helmFails(missing, "upgrade", local.path, list("team-a,team-b,team-c"), "--cleanup-on-fail")
		var roles rbacv1.RoleList
		require.NoError(u.t, u.Client.List(u.t.Context(), &roles, client.InNamespace("team-a")))
		assert.Empty(u.t, roles.Items, "no later upgrade would remove these")
		u.helm("upgrade", local.path, "--reuse-values", list("team-b"))
		u.requireRunning(local, "team-b")

		u.helmFails(missing, "rollback", lastWithTeamC)
		u.helm("upgrade", local.path, "--reuse-values", list("team-b"))
		u.requireRunning(local, "team-b")
	})
}

func (u *user) createSamplePool() *v1alpha1.BootcNodePool {
	u.t.Helper()
	u.kubectl("wait", "--for=condition=Established", "--timeout="+timeout.String(), "crd", "--all")
	// Its Secret does not exist, so the controller never asks its registry.
	u.kubectl("apply", "--validate=strict", "-f", "../../config/samples/pool.yaml")
	return u.pool()
}

func (u *user) pool() *v1alpha1.BootcNodePool {
	u.t.Helper()
	pool := &v1alpha1.BootcNodePool{}
	require.NoError(u.t, u.get(samplePool, pool))
	return pool
}

// awaitClaimed waits until the controller has taken up the pool, and so has made its own objects.
func (u *user) awaitClaimed() {
	u.t.Helper()
	require.EventuallyWithT(u.t, func(t *assert.CollectT) {
		var pool v1alpha1.BootcNodePool
		require.NoError(t, u.get(samplePool, &pool))
		assert.Contains(t, pool.Finalizers, v1alpha1.PoolFinalizer)
		assert.NoError(t, u.get(pullsecret.SecretName, &corev1.Secret{}))
	}, timeout, helmPollInterval)
}

// requireLeftovers checks what docs/upgrade.md says of the controller's own objects after an uninstall.
func (u *user) requireLeftovers() {
	u.t.Helper()
	var ledger corev1.ConfigMap
	var lease coordinationv1.Lease
	require.NoError(u.t, u.get("bootc-ledger", &ledger))
	require.NoError(u.t, u.get(controllerName, &lease))
	assert.Empty(u.t, append(ledger.OwnerReferences, lease.OwnerReferences...))

	// The sandbox collects no garbage. A cluster deletes an object whose one owner is gone.
	var secret corev1.Secret
	require.NoError(u.t, u.get(pullsecret.SecretName, &secret))
	require.Len(u.t, secret.OwnerReferences, 1)
	owner := secret.OwnerReferences[0]
	assert.Equal(u.t, "ServiceAccount/"+daemonAccount, owner.Kind+"/"+owner.Name)
	assert.True(u.t, apierrors.IsNotFound(u.get(daemonAccount, &corev1.ServiceAccount{})), "its owner should be gone")
}

//go:build e2e

package integration

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"bootlace/controller/api/cabundle"
	"bootlace/controller/api/pullsecret"
	"bootlace/controller/api/v1alpha1"
	"bootlace/tests/framework/fixtures"
	"bootlace/tests/framework/fixtures/osimage"
	"bootlace/tests/framework/sandbox"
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

		u.helm("uninstall", "--no-hooks")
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

func TestHelmUninstallsOnlyWithoutPoolsAndInstallsAgain(t *testing.T) {
	local := localChart(t)
	withEachHelm(t, func(u *user) {
		ctx, repository := u.t.Context(), u.Registry.Repository("os")
		labels := map[string]string{"role": "worker"}
		node, err := u.AddNode(ctx, sandbox.NodeConfig{Name: "worker", Labels: labels})
		require.NoError(u.t, err)
		secret := fixtures.PullSecret(sandbox.Namespace, "os-pull", repository.SetPassword("right"))
		require.NoError(u.t, u.Client.Create(ctx, secret))
		require.NoError(u.t, u.Client.Create(ctx, &corev1.ConfigMap{
			ObjectMeta: metav1.ObjectMeta{Namespace: sandbox.Namespace, Name: sandbox.RegistryCA},
			Data:       map[string]string{cabundle.Key: string(u.Registry.CA.CertPEM)},
		}))
		manifest := writeFile(u.t, "pool.yaml", poolManifest(samplePool, fmt.Sprintf(
			"{nodeSelector: {matchLabels: {role: worker}}, image: {ref: %q}, pullSecretRef: {namespace: %s, name: os-pull}, rollout: {healthGate: {readySeconds: 0}}}",
			repository.Name+":stable", sandbox.Namespace)))

		// The sandbox collects no garbage, so the second install finds the first one's Secrets.
		for _, version := range []string{"2.0", "3.0"} {
			image, err := repository.Push(ctx, "stable", osimage.Spec{Version: version})
			require.NoError(u.t, err)
			u.helm("install", local.path, "--set=trustedCA.configMap="+sandbox.RegistryCA, "--set=controller.extraArgs={--leader-elect=false}")
			u.kubectl("wait", "--for=condition=Established", "--timeout="+timeout.String(), "crd", "--all")
			u.kubectl("apply", "-f", manifest)
			u.kubectl("wait", "bootcnodepool/"+samplePool, "--timeout="+timeout.String(), "--for=jsonpath={.status.deployedDigest}="+image.Digest)

			before := u.releaseRecords()
			u.helmFails("kubectl delete bootcnodepools --all", "uninstall")
			require.Equal(u.t, before, u.releaseRecords(), "a refused uninstall must not mark the release")
			u.requireRunning(local)
			u.helm("upgrade", local.path, "--reuse-values")

			u.kubectl("delete", "bootcnodepools", "--all", "--timeout="+timeout.String())
			u.helm("uninstall")
			u.requireUninstalled()
			assert.True(u.t, apierrors.IsNotFound(u.get("bootc-uninstall-guard", &corev1.ConfigMap{})))
			assert.Empty(u.t, node.Host.Leftovers())
		}
	})
}

func TestHelmRefusesAnUninstallWithAPoolThatNoControllerHasSeen(t *testing.T) {
	local := localChart(t)
	withEachHelm(t, func(u *user) {
		u.helm("install", local.path, "--set=controller.replicas=0")
		u.createSamplePool()
		require.Eventually(u.t, func() bool {
			_, err := u.Kubectl(u.t.Context(), "create", "configmap", "bootc-uninstall-guard", "--namespace", sandbox.Namespace, "--dry-run=server")
			return err != nil
		}, timeout, time.Second, "the API server should learn of the new CRD")
		u.helmFails("kubectl delete bootcnodepools --all", "uninstall")
		u.requireImage(local)
	})
}

// releaseRecords returns the Secrets in which Helm keeps the release.
func (u *user) releaseRecords() []corev1.Secret {
	var secrets corev1.SecretList
	require.NoError(u.t, u.Client.List(u.t.Context(), &secrets, client.MatchingLabels{"owner": "helm"}))
	return secrets.Items
}

// These are the ways out of a missing namespace that docs/tasks/upgrade.md gives.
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

// requireLeftovers checks what becomes of the controller's own objects after an uninstall.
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

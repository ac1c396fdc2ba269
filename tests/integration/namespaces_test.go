package integration

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"bootlace/controller/api/pullsecret"
	"bootlace/controller/api/v1alpha1"
	"bootlace/hack/chart"
	"bootlace/tests/framework/fixtures"
	"bootlace/tests/framework/sandbox"
)

// tenant is a pool of no nodes, with an allowed namespace of its own for its pull secret.
type tenant struct {
	*pool
	namespace string
}

func (f *fixture) addTenant(name string) tenant {
	f.t.Helper()
	namespace := f.name + "-" + name
	require.NoError(f.t, f.CreateNamespaces(f.ctx, namespace))
	added := tenant{f.createPool(selecting(map[string]string{fixtureLabel: namespace}), secretRef(namespace, f.name)), namespace}
	added.createSecret()
	return added
}

func (t tenant) createSecret() {
	t.f.create(fixtures.PullSecret(t.namespace, t.f.name, t.f.repository.DockerConfig(t.f.passwords[0])))
}

func (t tenant) deleteRole() {
	t.f.remove(&rbacv1.Role{ObjectMeta: metav1.ObjectMeta{Namespace: t.namespace, Name: controllerName + "-pull-secrets"}})
}

func (t tenant) deleteNamespace() { require.NoError(t.f.t, t.f.DeleteNamespace(t.f.ctx, t.namespace)) }

func (t tenant) restoreNamespace() {
	require.NoError(t.f.t, t.f.CreateNamespaces(t.f.ctx, t.namespace))
	t.createSecret()
}

func TestALostNamespaceOrRoleDegradesOnlyItsPools(t *testing.T) {
	f := newPrivateFixture(t)
	f.addNode()
	f.push(oldVersion)
	earlyRole, earlyNamespace := f.addTenant("early-role"), f.addTenant("early-namespace")
	lateRole, lateNamespace := f.addTenant("late-role"), f.addTenant("late-namespace")
	tenants := []tenant{earlyRole, earlyNamespace, lateRole, lateNamespace}
	allowAll := func(values *chart.Values) {
		values.PullSecretNamespaces = []string{allowedNamespace}
		for _, tenant := range tenants {
			values.PullSecretNamespaces = append(values.PullSecretNamespaces, tenant.namespace)
		}
	}
	awaitForbidden := func(tenant tenant) {
		tenant.awaitHealth(v1alpha1.ReasonSecretError, "forbidden", "namespace "+tenant.namespace+" must exist", "helm upgrade")
	}

	// Two are lost before the controller starts.
	f.Controller().Suspend()
	t.Cleanup(f.Controller().Resume)
	f.upgrade(allowAll)
	earlyRole.deleteRole()
	earlyNamespace.deleteNamespace()
	f.Controller().Resume()
	awaitForbidden(earlyRole)
	earlyNamespace.awaitHealth(v1alpha1.ReasonSecretError, "does not exist")
	lateRole.awaitHealth(v1alpha1.ReasonHealthy)
	lateNamespace.awaitHealth(v1alpha1.ReasonHealthy)

	// Two are lost under it, while another pool rolls out.
	lateRole.deleteRole()
	lateNamespace.deleteNamespace()
	image := f.push("2.0")
	bystander := f.createPool()
	awaitForbidden(lateRole)
	lateNamespace.awaitHealth(v1alpha1.ReasonSecretError, lateNamespace.namespace, "does not exist")
	bystander.awaitDeployed(image)
	bystander.awaitHealth(v1alpha1.ReasonHealthy)

	before := f.controllerGeneration()
	earlyNamespace.restoreNamespace()
	lateNamespace.restoreNamespace()
	values := f.values
	allowAll(&values)
	require.NoError(t, f.Upgrade(f.ctx, values))
	for _, tenant := range tenants {
		tenant.awaitHealth(v1alpha1.ReasonHealthy)
	}
	assert.Equal(t, before, f.controllerGeneration(), "the pools should heal without a new controller")
}

func TestANamespaceThatIsDeletedUnseenRevokesItsCredentials(t *testing.T) {
	f := newPrivateFixture(t)
	team := f.addTenant("team")
	f.upgrade(func(values *chart.Values) { values.PullSecretNamespaces = []string{allowedNamespace, team.namespace} })
	published := func() bool {
		secret := read[corev1.Secret](f, sandbox.Namespace, pullsecret.SecretName)
		return secret != nil && secret.Data[team.namespace+"_"+f.name] != nil
	}
	f.eventually("its entry is published", published)

	f.Controller().Suspend()
	t.Cleanup(f.Controller().Resume)
	team.deleteNamespace()
	f.Controller().Resume()
	f.eventually("its entry is gone", func() bool { return !published() })
}

func (f *fixture) controllerGeneration() int64 {
	return read[appsv1.Deployment](f, sandbox.Namespace, controllerName).Generation
}

package integration

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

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

func (s *scene) addTenant(name string) tenant {
	s.t.Helper()
	namespace := s.name + "-" + name
	require.NoError(s.t, s.CreateNamespaces(s.ctx, namespace))
	added := tenant{s.createPool(selecting(map[string]string{sceneLabel: namespace}), secretRef(namespace, s.name)), namespace}
	added.createSecret()
	return added
}

func (t tenant) createSecret() {
	t.s.create(fixtures.PullSecret(t.namespace, t.s.name, t.s.repository.DockerConfig(t.s.passwords[0])))
}

func (t tenant) deleteRole() {
	t.s.remove(&rbacv1.Role{ObjectMeta: metav1.ObjectMeta{Namespace: t.namespace, Name: controllerName + "-pull-secrets"}})
}

func (t tenant) deleteNamespace() { require.NoError(t.s.t, t.s.DeleteNamespace(t.s.ctx, t.namespace)) }

func (t tenant) restoreNamespace() {
	require.NoError(t.s.t, t.s.CreateNamespaces(t.s.ctx, t.namespace))
	t.createSecret()
}

func TestALostNamespaceOrRoleDegradesOnlyItsPools(t *testing.T) {
	s := newPrivateScene(t)
	s.addNode()
	s.push(oldVersion)
	earlyRole, earlyNamespace := s.addTenant("early-role"), s.addTenant("early-namespace")
	lateRole, lateNamespace := s.addTenant("late-role"), s.addTenant("late-namespace")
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
	s.Controller().Suspend()
	t.Cleanup(s.Controller().Resume)
	s.upgrade(allowAll)
	earlyRole.deleteRole()
	earlyNamespace.deleteNamespace()
	s.Controller().Resume()
	awaitForbidden(earlyRole)
	awaitForbidden(earlyNamespace)
	lateRole.awaitHealth(v1alpha1.ReasonHealthy)
	lateNamespace.awaitHealth(v1alpha1.ReasonHealthy)

	// Two are lost under it, while another pool rolls out.
	lateRole.deleteRole()
	lateNamespace.deleteNamespace()
	image := s.push("2.0")
	bystander := s.createPool()
	awaitForbidden(lateRole)
	// An open watch may outlive its Role, and so see the Secret go.
	lateNamespace.awaitHealth(v1alpha1.ReasonSecretError, lateNamespace.namespace)
	bystander.awaitDeployed(image)
	bystander.awaitHealth(v1alpha1.ReasonHealthy)

	before := s.controllerGeneration()
	earlyNamespace.restoreNamespace()
	lateNamespace.restoreNamespace()
	values := s.values
	allowAll(&values)
	require.NoError(t, s.Upgrade(s.ctx, values))
	for _, tenant := range tenants {
		tenant.awaitHealth(v1alpha1.ReasonHealthy)
	}
	assert.Equal(t, before, s.controllerGeneration(), "the pools should heal without a new controller")
}

func (s *scene) controllerGeneration() int64 {
	return read[appsv1.Deployment](s, sandbox.Namespace, controllerName).Generation
}

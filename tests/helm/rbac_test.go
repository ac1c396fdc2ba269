package helm_test

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"

	"bootlace/controller/api/proxy"
	"bootlace/controller/api/pullsecret"
	"bootlace/hack/chart"
)

// grant is one rule that one ServiceAccount has in one namespace, or in all if that is "".
type grant struct {
	rbacv1.PolicyRule
	account, namespace string
}

// grants follows every binding to its rules.
func grants(t require.TestingT, manifest *chart.Manifest) []grant {
	type roleKey struct{ kind, namespace, name string }
	roles := map[roleKey][]rbacv1.PolicyRule{}
	for _, role := range chart.Objects[*rbacv1.Role](manifest) {
		roles[roleKey{role.Kind, role.Namespace, role.Name}] = role.Rules
	}
	for _, role := range chart.Objects[*rbacv1.ClusterRole](manifest) {
		roles[roleKey{role.Kind, "", role.Name}] = role.Rules
	}

	accounts := map[string]string{}
	for _, account := range chart.Objects[*corev1.ServiceAccount](manifest) {
		accounts[account.Name] = account.Namespace
	}

	var all []grant
	follow := func(namespace string, role rbacv1.RoleRef, subjects []rbacv1.Subject) {
		key := roleKey{role.Kind, namespace, role.Name}
		require.NotEmpty(t, roles[key], "a binding names %v", key)
		require.Len(t, subjects, 1)
		require.Equal(t, accounts[subjects[0].Name], subjects[0].Namespace, "a binding names no ServiceAccount of the chart's")
		for _, rule := range roles[key] {
			all = append(all, grant{rule, subjects[0].Name, namespace})
		}
		delete(roles, key)
	}
	for _, binding := range chart.Objects[*rbacv1.RoleBinding](manifest) {
		follow(binding.Namespace, binding.RoleRef, binding.Subjects)
	}
	for _, binding := range chart.Objects[*rbacv1.ClusterRoleBinding](manifest) {
		follow("", binding.RoleRef, binding.Subjects)
	}
	// The scrapers' role is for the administrator to bind.
	maps.DeleteFunc(roles, func(key roleKey, _ []rbacv1.PolicyRule) bool { return strings.HasSuffix(key.name, "-metrics-reader") })
	require.Empty(t, roles, "roles with no binding")
	return all
}

func grantsOn(t require.TestingT, manifest *chart.Manifest, resource string) []grant {
	return slices.DeleteFunc(grants(t, manifest), func(g grant) bool {
		return !reaches(g.PolicyRule, resource)
	})
}

func reaches(rule rbacv1.PolicyRule, resource string) bool {
	return slices.Contains(rule.Resources, resource) || slices.Contains(rule.Resources, rbacv1.ResourceAll)
}

func TestNoClusterRoleReachesSecrets(t *testing.T) {
	roles := chart.Objects[*rbacv1.ClusterRole](render(t, everyValue(t)))
	require.NotEmpty(t, roles)
	for _, role := range roles {
		assert.Nil(t, role.AggregationRule, "ClusterRole %s takes rules from others", role.Name)
		for _, rule := range role.Rules {
			assert.False(t, reaches(rule, "secrets"), "ClusterRole %s reaches Secrets", role.Name)
		}
	}
}

func TestOnlyTheControllerReachesSecretsAndWritesOnlyItsOwn(t *testing.T) {
	manifest := render(t, everyValue(t))

	named := map[string][]string{}
	for _, g := range grantsOn(t, manifest, "secrets") {
		assert.Equal(t, manifest.Controller().Spec.ServiceAccountName, g.account, "only the controller may reach Secrets")
		if len(g.ResourceNames) == 0 {
			assert.Equal(t, []string{"get", "list", "watch"}, g.Verbs)
			assert.Contains(t, []string{release.Namespace, "team-a"}, g.namespace, "a rule reaches every Secret")
		} else {
			named[g.namespace] = slices.Sorted(slices.Values(slices.Concat(named[g.namespace], g.ResourceNames)))
		}
	}
	assert.Equal(t, map[string][]string{
		"nodes":   {pullsecret.GlobalSecretName, imagePullCopy, proxy.SecretName, pullsecret.SecretName},
		"storage": {imagePullCopy, proxy.SecretName},
	}, named)
}

func TestRulesNameWhatTheFlagsName(t *testing.T) {
	manifest := render(t, chart.Values{NameOverride: "os", TrustedCA: chart.TrustedCA{ConfigMap: "corp-ca"}})
	names := func(resource string) (names []string) {
		for _, g := range grantsOn(t, manifest, resource) {
			require.NotEmpty(t, g.ResourceNames, "a rule covers all %s", resource)
			names = append(names, g.ResourceNames...)
		}
		return names
	}

	flags := controllerOptions(t, manifest)
	assert.Equal(t, []string{flags.DaemonServiceAccount}, names("serviceaccounts"))
	assert.ElementsMatch(t, []string{flags.TrustedCAConfigMap, "bootc-ledger", "bootc-uninstall-guard", "bootc-trusted-ca"}, names("configmaps"))
}

package integration

import (
	"encoding/json"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"bootlace/controller/api/v1alpha1"
	"bootlace/hack/chart"
	"bootlace/tests/framework/invariants"
	"bootlace/tests/framework/sandbox"
)

// unwrapped undoes the plugin's line breaks.
func unwrapped(text string) string { return strings.Join(strings.Fields(text), " ") }

func TestCleanupAfterAnUninstallDuringADrain(t *testing.T) {
	f := newPrivateFixture(t)
	f.rules.MaxUnavailable = 2
	ours, theirs := f.addNode(), f.addNode()
	ours.blockDrain()
	theirs.setCordon(true)
	f.push("2.0")
	pool := f.createPool(maxUnavailable("2"))
	pool.awaitState(v1alpha1.ReasonDrainBlocked, ours.Name, theirs.Name)
	leftovers := func() []string { return invariants.Marks(f.nodeObjects(), theirs.Name) }
	theirs.awaitActivity(v1alpha1.ReasonStaged)
	require.True(t, ours.cordoned())
	before := leftovers()

	_, stderr, exit := f.plugin("cleanup")
	assert.Equal(t, 1, exit)
	assert.Contains(t, stderr, "the controller is installed")

	// The sandbox's controller has no pod by which to see it stop.
	f.Controller().Suspend()
	// An earlier fixture with leader election may have left its Lease held, for up to 15 s more.
	require.NoError(t, f.Client.DeleteAllOf(f.ctx, &coordinationv1.Lease{}, client.InNamespace(sandbox.Namespace)))
	reinstall := sync.OnceFunc(func() {
		assert.NoError(t, f.Install(f.ctx, f.values))
		f.Controller().Resume()
	})
	t.Cleanup(reinstall)
	require.NoError(t, chart.UninstallWithoutHooks(f.Config, sandbox.Release))
	// Nor has it a garbage collector, for what the daemon's ServiceAccount owned.
	for _, kind := range []client.Object{&corev1.Secret{}, &corev1.ConfigMap{}} {
		owned := client.MatchingLabels{"app.kubernetes.io/managed-by": "bootlace"}
		require.NoError(t, f.Client.DeleteAllOf(f.ctx, kind, client.InNamespace(sandbox.Namespace), owned))
	}
	pool.delete()
	stdout, stderr, exit := f.plugin("cleanup", "--dry-run")
	require.Zero(t, exit, stderr)
	assert.Contains(t, unwrapped(stdout), "Node "+ours.Name+": uncordon")
	assert.ElementsMatch(t, before, leftovers(), "neither a refusal nor a dry run changes anything")
	assert.True(t, pool.exists())

	stdout, stderr, exit = f.plugin("cleanup")
	require.Zero(t, exit, stderr)
	assert.Contains(t, unwrapped(stdout), "/run/ostree/auth.json: "+ours.Name+", "+theirs.Name)
	assert.Empty(t, leftovers())
	assert.True(t, theirs.cordoned(), "someone else's cordon stays")
	assert.NotContains(t, ours.object().Labels, corev1.LabelNodeExcludeBalancers)
	assert.NotContains(t, f.ledger(), f.name+"-")
	assert.False(t, pool.exists())

	stdout, _, _ = f.plugin("cleanup", "-o", "json")
	assert.JSONEq(t, `{"dryRun": false, "changes": [], "hosts": {"pullSecret": ["`+ours.Name+`", "`+theirs.Name+`"]}}`, stdout)

	// A later install still finds the hosts, and cleans them.
	require.NotNil(t, ours.staged())
	reinstall()
	theirs.setCordon(false)
	ours.requireNoMarks()
	theirs.requireNoMarks()
	assert.Zero(t, f.reboots())

	f.createPool(withoutImage).awaitHealth(v1alpha1.ReasonHealthy)
	ours.awaitCredentials(f.passwords[0])
}

func TestDoctorFindsRolesThatDisagreeAndAnotherUpdater(t *testing.T) {
	f := newPrivateFixture(t)
	n := f.addNode()
	f.push("2.0")
	f.createPool(paused).awaitState(v1alpha1.ReasonPaused)
	n.awaitActivity(v1alpha1.ReasonStaged)
	stdout, stderr, exit := f.plugin("doctor")
	require.Zero(t, exit, stdout+stderr)

	stray := metav1.ObjectMeta{Namespace: workloadNamespace, Name: f.name + "-stray"}
	f.create(&rbacv1.Role{ObjectMeta: stray, Rules: []rbacv1.PolicyRule{
		{APIGroups: []string{""}, Resources: []string{"secrets"}, Verbs: []string{"get"}},
		{APIGroups: []string{"batch"}, Resources: []string{"jobs"}, Verbs: []string{"create"}},
	}})
	f.create(&rbacv1.RoleBinding{
		ObjectMeta: stray, RoleRef: rbacv1.RoleRef{Kind: "Role", Name: stray.Name},
		Subjects: []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: sandbox.Namespace, Name: controllerName}},
	})
	f.createDaemonSet("kured")
	f.addControllerArgs("--pull-secret-namespaces=kube-public,gone", "--hook-namespaces=kube-public")
	n.awaitReadyPod("kured")

	stdout, _, exit = f.plugin("doctor")
	assert.Equal(t, 1, exit)
	for _, finding := range []string{
		"namespace default is not in --pull-secret-namespaces, but there the controller can get secrets",
		"namespace default is not in --hook-namespaces, but there the controller can create jobs",
		"namespace kube-public is in --pull-secret-namespaces, but there the controller cannot get secrets, list secrets, watch secrets",
		"namespace kube-public is in --hook-namespaces, but there the controller cannot get cronjobs",
		"namespace gone is in --pull-secret-namespaces, but does not exist",
		"kured (DaemonSet default/" + f.name + "-kured) acts on " + n.Name,
	} {
		assert.Contains(t, unwrapped(stdout), finding)
	}

	// A user with no permissions learns nothing, and is not told that all is well.
	stdout, _, exit = f.plugin("doctor", "--as=visitor", "-o", "json")
	assert.Equal(t, 1, exit)
	var report struct {
		Checks []struct{ Name, Result string }
	}
	require.NoError(t, json.Unmarshal([]byte(stdout), &report))
	require.NotEmpty(t, report.Checks)
	for _, check := range report.Checks {
		assert.Equal(t, "Unchecked", check.Result, check.Name)
	}
}

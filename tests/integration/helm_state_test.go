//go:build e2e

package integration

import (
	"io"
	"slices"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"bootlace/controller/api/pullsecret"
	"bootlace/controller/options"
	"bootlace/hack/chart"
	"bootlace/tests/framework/sandbox"
)

const helmPollInterval = 100 * time.Millisecond

var (
	everyNamespace = []string{sandbox.Namespace, "default", "kube-system", "team-a", "team-b", "team-c"}
	readVerbs      = []string{"get", "list", "watch"}
)

// requireRunning checks that both workloads name the chart's image, and that the
// controller's flag and its access cover the release's namespace and these alone.
func (u *user) requireRunning(want packaged, namespaces ...string) {
	u.t.Helper()
	u.requireImage(want)

	allowed := append([]string{sandbox.Namespace}, namespaces...)
	flags, err := options.Parse(chart.Args(u.pods()[controllerName], nil), io.Discard)
	require.NoError(u.t, err)
	require.ElementsMatch(u.t, allowed, flags.PullSecretNamespaces)
	u.requireSecretAccess(allowed...)
}

func (u *user) requireImage(want packaged) {
	u.t.Helper()
	for name, pod := range u.pods() {
		require.Equal(u.t, want.image, pod.Containers[0].Image, name)
	}
}

// pods returns the workloads' pods by name.
func (u *user) pods() map[string]corev1.PodSpec {
	u.t.Helper()
	var deployment appsv1.Deployment
	var daemonSet appsv1.DaemonSet
	require.NoError(u.t, u.get(controllerName, &deployment))
	require.NoError(u.t, u.get(daemonAccount, &daemonSet))
	pods := map[string]corev1.PodSpec{controllerName: deployment.Spec.Template.Spec, daemonAccount: daemonSet.Spec.Template.Spec}
	for name, pod := range pods {
		require.Equal(u.t, name, pod.ServiceAccountName, "the access reviews would ask about a stranger")
	}
	return pods
}

// requireUninstalled checks that the workloads are gone, and all access with them.
func (u *user) requireUninstalled() {
	u.t.Helper()
	require.True(u.t, apierrors.IsNotFound(u.get(controllerName, &appsv1.Deployment{})), "the Deployment should be gone")
	require.True(u.t, apierrors.IsNotFound(u.get(daemonAccount, &appsv1.DaemonSet{})), "the DaemonSet should be gone")
	u.requireSecretAccess()
}

// requireSecretAccess checks that the controller may read Secrets in just these
// namespaces and write none of a user's, and that the daemon may do nothing to any.
func (u *user) requireSecretAccess(namespaces ...string) {
	u.t.Helper()
	want := map[string][]string{}
	for _, namespace := range namespaces {
		want[namespace] = readVerbs
	}
	require.EventuallyWithT(u.t, func(t *assert.CollectT) {
		assert.Equal(t, want, u.secretAccess(t, controllerName, "os-pull"), "the controller's access")
		assert.Empty(t, u.secretAccess(t, daemonAccount, "os-pull"), "the daemon's access")
		assert.Empty(t, u.secretAccess(t, daemonAccount, pullsecret.SecretName), "the daemon's access to the Secret that it mounts")
	}, timeout, helmPollInterval)
}

// secretAccess asks the API server what an account may do to Secrets of one
// name. It returns verbs by namespace, where "" is the whole cluster.
func (u *user) secretAccess(t require.TestingT, account, secret string) map[string][]string {
	access := map[string][]string{}
	for _, namespace := range slices.Concat(everyNamespace, []string{metav1.NamespaceAll}) {
		for _, verb := range slices.Concat(readVerbs, []string{"create", "update", "patch", "delete"}) {
			review := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
				User:               "system:serviceaccount:" + sandbox.Namespace + ":" + account,
				Groups:             []string{"system:authenticated", "system:serviceaccounts", "system:serviceaccounts:" + sandbox.Namespace},
				ResourceAttributes: &authorizationv1.ResourceAttributes{Namespace: namespace, Verb: verb, Resource: "secrets", Name: secret},
			}}
			require.NoError(t, u.Client.Create(u.t.Context(), review))
			if review.Status.Allowed {
				access[namespace] = append(access[namespace], verb)
			}
		}
	}
	return access
}

// get reads an object of the release's namespace, or of none.
func (u *user) get(name string, into client.Object) error {
	return u.Client.Get(u.t.Context(), client.ObjectKey{Namespace: sandbox.Namespace, Name: name}, into)
}

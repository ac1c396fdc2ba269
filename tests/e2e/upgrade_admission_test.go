//go:build e2e && linux

package e2e

import (
	"context"
	"net/http"
	"slices"
	"strings"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"bootlace/controller/api/v1alpha1"
	"bootlace/tests/framework/lab"
)

func (u *user) requireDaemonIsConfined(own, other *lab.Node) {
	u.t.Helper()
	daemon := u.dryRunAs(runningDaemon(u.Cluster, own))
	report := func(node *lab.Node) error {
		object := &v1alpha1.BootcNode{ObjectMeta: metav1.ObjectMeta{Name: node.Name}}
		return daemon.Status().Patch(u.Context(), object, mergePatch(`{"status": {"observedGeneration": 99}}`))
	}
	u.Await("a daemon may report for its own node alone", func(t *assert.CollectT) {
		assert.NoError(t, report(own))
		assertDenied(t, report(other), "daemon-own-node")
	})
}

func (u *user) requireControllerIsConfined(node *lab.Node) {
	u.t.Helper()
	pod := u.Pods(u.t, v1alpha1.ComponentController)[0]
	controller := u.dryRunAs(pod)
	daemon := runningDaemon(u.Cluster, node)
	patch := func(pod corev1.Pod, document string) error {
		return controller.Patch(u.Context(), pod.DeepCopy(), mergePatch(document))
	}
	const remount = `{"metadata": {"annotations": {"` + v1alpha1.RemountAnnotation + `": "now"}}}`
	u.Await("the controller may change nothing of pods but its annotation on a daemon's", func(t *assert.CollectT) {
		assert.NoError(t, patch(daemon, remount))
		assertDenied(t, patch(pod, remount), "controller-pods")
		for _, document := range []string{
			`{"metadata": {"annotations": {"other": "value"}}}`,
			`{"metadata": {"labels": {"app.kubernetes.io/name": null}}}`,
			`{"metadata": {"finalizers": ["example.com/stay"]}}`,
			`{"spec": {"activeDeadlineSeconds": 1}}`,
		} {
			assertDenied(t, patch(daemon, document), "controller-pods")
		}
		changed := daemon.DeepCopy()
		changed.Spec.Containers[0].Image = u.WorkloadImage()
		assertDenied(t, controller.Patch(u.Context(), changed, client.StrategicMergeFrom(&daemon)), "controller-pods")
	})

	u.allowAnySecretName(pod.Spec.ServiceAccountName)
	create := func(kind corev1.SecretType) error {
		annotations := map[string]string{corev1.ServiceAccountNameKey: daemon.Spec.ServiceAccountName}
		metadata := metav1.ObjectMeta{Namespace: lab.Namespace, Name: "probe", Annotations: annotations}
		return controller.Create(u.Context(), &corev1.Secret{ObjectMeta: metadata, Type: kind})
	}
	u.Await("the controller may make no token Secret", func(t *assert.CollectT) {
		assert.NoError(t, create(corev1.SecretTypeOpaque))
		assertDenied(t, create(corev1.SecretTypeServiceAccountToken), "controller-secrets")
	})
}

// allowAnySecretName takes RBAC out of the policy's way. The one Secret that the
// chart lets the controller create exists while it runs, and a type cannot change.
func (u *user) allowAnySecretName(account string) {
	u.t.Helper()
	const name, namespace = "create-secrets", "--namespace=" + lab.Namespace
	u.Cleanup(func(context.Context) { u.kubectl("delete", "--ignore-not-found", "role,rolebinding", name, namespace) })
	u.kubectl("create", "role", name, namespace, "--verb=create", "--resource=secrets")
	u.kubectl("create", "rolebinding", name, namespace, "--role="+name, "--serviceaccount="+lab.Namespace+":"+account)
}

// dryRunAs returns a client with the token that the kubelet mounted in the pod.
// Its writes pass through admission, and are not stored.
func (u *user) dryRunAs(pod corev1.Pod) client.Client {
	u.t.Helper()
	node, err := u.Node(pod.Spec.NodeName)
	require.NoError(u.t, err)
	index := slices.IndexFunc(pod.Spec.Volumes, func(volume corev1.Volume) bool { return strings.HasPrefix(volume.Name, "kube-api-access-") })
	require.GreaterOrEqual(u.t, index, 0, "%s has no token", pod.Name)

	config := rest.AnonymousClientConfig(u.Config)
	config.BearerToken = u.Output(node, "cat",
		"/var/lib/kubelet/pods/"+string(pod.UID)+"/volumes/kubernetes.io~projected/"+pod.Spec.Volumes[index].Name+"/token")
	api, err := client.New(config, client.Options{Scheme: u.Client.Scheme(), DryRun: new(true)})
	require.NoError(u.t, err)
	return api
}

// refusedWrites lists all that Bootlace's accounts have been forbidden to write, oldest first.
func (u *user) refusedWrites() []lab.Write {
	u.t.Helper()
	writes, err := u.Writes()
	require.NoError(u.t, err)
	return slices.DeleteFunc(writes, func(write lab.Write) bool {
		return write.Response.Code != http.StatusForbidden || !strings.HasPrefix(write.User.Name, "system:serviceaccount:"+lab.Namespace+":")
	})
}

func assertDenied(t assert.TestingT, err error, policy string) {
	assert.ErrorContains(t, err, "ValidatingAdmissionPolicy '"+lab.Release.Name+"-"+policy+"'")
}

func mergePatch(document string) client.Patch {
	return client.RawPatch(types.MergePatchType, []byte(document))
}

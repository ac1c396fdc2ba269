//go:build e2e && linux

package upgrade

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

func (s *scene) requireDaemonIsConfined(own, other *lab.Node) {
	s.t.Helper()
	daemon := s.dryRunAs(s.daemonOn(own))
	report := func(node *lab.Node) error {
		object := &v1alpha1.BootcNode{ObjectMeta: metav1.ObjectMeta{Name: node.Name}}
		return daemon.Status().Patch(s.Context(), object, mergePatch(`{"status": {"observedGeneration": 99}}`))
	}
	s.Await("a daemon may report for its own node alone", func(t *assert.CollectT) {
		assert.NoError(t, report(own))
		assertDenied(t, report(other), "daemon-own-node")
	})
}

func (s *scene) requireControllerIsConfined(node *lab.Node) {
	s.t.Helper()
	pod := s.Pods(s.t, v1alpha1.ComponentController)[0]
	controller := s.dryRunAs(pod)
	daemon := s.daemonOn(node)
	patch := func(pod corev1.Pod, document string) error {
		return controller.Patch(s.Context(), pod.DeepCopy(), mergePatch(document))
	}
	const remount = `{"metadata": {"annotations": {"` + v1alpha1.RemountAnnotation + `": "now"}}}`
	s.Await("the controller may change nothing of pods but its annotation on a daemon's", func(t *assert.CollectT) {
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
		changed.Spec.Containers[0].Image = s.WorkloadImage()
		assertDenied(t, controller.Patch(s.Context(), changed, client.StrategicMergeFrom(&daemon)), "controller-pods")
	})

	s.allowAnySecretName(pod.Spec.ServiceAccountName)
	create := func(kind corev1.SecretType) error {
		annotations := map[string]string{corev1.ServiceAccountNameKey: daemon.Spec.ServiceAccountName}
		metadata := metav1.ObjectMeta{Namespace: lab.Namespace, Name: "probe", Annotations: annotations}
		return controller.Create(s.Context(), &corev1.Secret{ObjectMeta: metadata, Type: kind})
	}
	s.Await("the controller may make no token Secret", func(t *assert.CollectT) {
		assert.NoError(t, create(corev1.SecretTypeOpaque))
		assertDenied(t, create(corev1.SecretTypeServiceAccountToken), "controller-secrets")
	})
}

// allowAnySecretName takes RBAC out of the policy's way. The one Secret that the
// chart lets the controller create exists while it runs, and a type cannot change.
func (s *scene) allowAnySecretName(account string) {
	s.t.Helper()
	const name, namespace = "create-secrets", "--namespace=" + lab.Namespace
	s.Cleanup(func(context.Context) { s.kubectl("delete", "--ignore-not-found", "role,rolebinding", name, namespace) })
	s.kubectl("create", "role", name, namespace, "--verb=create", "--resource=secrets")
	s.kubectl("create", "rolebinding", name, namespace, "--role="+name, "--serviceaccount="+lab.Namespace+":"+account)
}

func (s *scene) daemonOn(node *lab.Node) corev1.Pod {
	s.t.Helper()
	pods := s.Pods(s.t, v1alpha1.ComponentDaemon)
	index := slices.IndexFunc(pods, func(pod corev1.Pod) bool { return pod.Spec.NodeName == node.Name })
	require.GreaterOrEqual(s.t, index, 0, "%s has no daemon", node.Name)
	return pods[index]
}

// dryRunAs returns a client with the token that the kubelet mounted in the pod.
// Its writes pass through admission, and are not stored.
func (s *scene) dryRunAs(pod corev1.Pod) client.Client {
	s.t.Helper()
	node, err := s.Node(pod.Spec.NodeName)
	require.NoError(s.t, err)
	index := slices.IndexFunc(pod.Spec.Volumes, func(volume corev1.Volume) bool { return strings.HasPrefix(volume.Name, "kube-api-access-") })
	require.GreaterOrEqual(s.t, index, 0, "%s has no token", pod.Name)

	config := rest.AnonymousClientConfig(s.Config)
	config.BearerToken = s.Output(node, "cat",
		"/var/lib/kubelet/pods/"+string(pod.UID)+"/volumes/kubernetes.io~projected/"+pod.Spec.Volumes[index].Name+"/token")
	api, err := client.New(config, client.Options{Scheme: s.Client.Scheme(), DryRun: new(true)})
	require.NoError(s.t, err)
	return api
}

// refusedWrites lists all that Bootlace's accounts have been forbidden to write, oldest first.
func (s *scene) refusedWrites() []lab.Write {
	s.t.Helper()
	writes, err := s.Writes()
	require.NoError(s.t, err)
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

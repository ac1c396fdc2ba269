package integration

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"bootlace/controller/api/pullsecret"
	"bootlace/controller/api/v1alpha1"
	"bootlace/tests/framework/fixtures"
	"bootlace/tests/framework/sandbox"
)

const daemonAccount = "bootlace-daemon"

// clientAs returns a client with a real token of one of the chart's ServiceAccounts,
// bound to pod unless that is nil. Its writes go through admission, and are not stored.
func (s *scene) clientAs(account string, pod *corev1.Pod) client.Client {
	s.t.Helper()
	var request authenticationv1.TokenRequest
	if pod != nil {
		request.Spec.BoundObjectRef = &authenticationv1.BoundObjectReference{APIVersion: "v1", Kind: "Pod", Name: pod.Name, UID: pod.UID}
	}
	owner := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: sandbox.Namespace, Name: account}}
	require.NoError(s.t, s.Client.SubResource("token").Create(s.ctx, owner, &request))
	config := rest.AnonymousClientConfig(s.Config)
	config.BearerToken = request.Status.Token
	as, err := client.New(config, client.Options{Scheme: s.Client.Scheme(), Mapper: s.Client.RESTMapper(), DryRun: new(true)})
	require.NoError(s.t, err)
	return as
}

// awaitRefusal repeats a write until a policy refuses it, since a new policy takes a moment to apply.
func (s *scene) awaitRefusal(message string, write func() error) {
	s.t.Helper()
	var err error
	s.eventually("a policy says: "+message, func() bool { err = write(); return err != nil })
	require.ErrorContains(s.t, err, message)
}

func (n *node) awaitDaemonPod() *corev1.Pod {
	n.s.t.Helper()
	n.awaitActivity(v1alpha1.ReasonIdle)
	var pods corev1.PodList
	require.NoError(n.s.t, n.s.Client.List(n.s.ctx, &pods, client.MatchingFields{"spec.nodeName": n.Name},
		client.MatchingLabels{v1alpha1.ComponentLabel: v1alpha1.ComponentDaemon}))
	require.Len(n.s.t, pods.Items, 1)
	return &pods.Items[0]
}

func mergePatch(document string) client.Patch {
	return client.RawPatch(types.MergePatchType, []byte(document))
}

func TestAdmissionKeepsADaemonToItsOwnNode(t *testing.T) {
	s := newScene(t)
	own, other := s.addNode(), s.addNode()
	s.createPool(withoutImage)
	daemon := s.clientAs(daemonAccount, own.awaitDaemonPod())
	other.awaitActivity(v1alpha1.ReasonIdle)
	report := func(as client.Client, n *node) error {
		return as.Status().Patch(s.ctx, n.bootcNode(), mergePatch(`{"status": {"observedGeneration": 99}}`))
	}

	const message = "only the status of its own node"
	s.awaitRefusal(message, func() error { return report(daemon, other) })
	assert.ErrorContains(t, report(s.clientAs(daemonAccount, nil), own), message, "a token that names no node")
	assert.NoError(t, report(daemon, own))
	assert.NoError(t, report(client.NewDryRunClient(s.Client), other), "an administrator")
}

func TestAdmissionKeepsTheControllerFromMakingTokens(t *testing.T) {
	s := newScene(t)
	// The controller may create only a Secret that exists already, so it is lent another namespace.
	s.letControllerCreateSecrets(allowedNamespace)
	controller := s.clientAs(controllerName, nil)
	create := func(as client.Client, kind corev1.SecretType) error {
		return as.Create(s.ctx, &corev1.Secret{Type: kind, ObjectMeta: metav1.ObjectMeta{
			Namespace: allowedNamespace, Name: pullsecret.SecretName,
			Annotations: map[string]string{corev1.ServiceAccountNameKey: daemonAccount},
		}})
	}

	s.eventually("an Opaque Secret passes", func() bool { return create(controller, corev1.SecretTypeOpaque) == nil })
	s.awaitRefusal("may not make a ServiceAccount token Secret", func() error { return create(controller, corev1.SecretTypeServiceAccountToken) })
	assert.NoError(t, create(client.NewDryRunClient(s.Client), corev1.SecretTypeServiceAccountToken), "an administrator")
}

func (s *scene) letControllerCreateSecrets(namespace string) {
	s.t.Helper()
	name := metav1.ObjectMeta{Namespace: namespace, Name: s.name}
	s.create(&rbacv1.Role{ObjectMeta: name, Rules: []rbacv1.PolicyRule{
		{APIGroups: []string{""}, Resources: []string{"secrets"}, Verbs: []string{"create"}},
	}})
	s.create(&rbacv1.RoleBinding{
		ObjectMeta: name,
		RoleRef:    rbacv1.RoleRef{Kind: "Role", Name: s.name},
		Subjects:   []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: sandbox.Namespace, Name: controllerName}},
	})
}

func TestAdmissionLetsTheControllerChangeOneAnnotationOfDaemonPods(t *testing.T) {
	s := newScene(t)
	n := s.addNode()
	s.createPool(withoutImage)
	pod := n.awaitDaemonPod()
	require.NoError(t, s.Client.Patch(s.ctx, pod, mergePatch(`{"metadata": {"annotations": {"theirs": "1"}}}`)))
	bystander := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: sandbox.Namespace, Name: s.name},
		Spec:       fixtures.Workload(sandbox.Namespace, s.name, 1, map[string]string{sceneLabel: "nowhere"}).Spec.Template.Spec,
	}
	s.create(bystander)
	controller := s.clientAs(controllerName, nil)
	change := func(pod *corev1.Pod, patch string) error {
		return controller.Patch(s.ctx, pod.DeepCopy(), client.RawPatch(types.StrategicMergePatchType, []byte(patch)))
	}

	const remount = `{"metadata": {"annotations": {"` + v1alpha1.RemountAnnotation + `": "now"}}}`
	s.awaitRefusal("no pod but a daemon's", func() error { return change(bystander, remount) })
	assert.ErrorContains(t, change(bystander, `{"metadata": {"labels": {"bootc.dev/component": "daemon"}}}`), "no pod but a daemon's")
	for _, patch := range []string{
		`{"spec": {"containers": [{"name": "daemon", "image": "registry.example/other"}]}}`,
		`{"spec": {"activeDeadlineSeconds": 1}}`,
		`{"metadata": {"annotations": {"new": ""}}}`,
		`{"metadata": {"annotations": {"theirs": "2"}}}`,
		`{"metadata": {"annotations": null}}`,
		`{"metadata": {"labels": {"bootc.dev/component": null}}}`,
		`{"metadata": {"finalizers": ["test.example/stay"]}}`,
		`{"metadata": {"generateName": "other-"}}`,
	} {
		assert.ErrorContains(t, change(pod, patch), "nothing of a daemon's pod but the annotation", patch)
	}
	assert.NoError(t, change(pod, remount))
	assert.NoError(t, controller.SubResource("eviction").Create(s.ctx, bystander, &policyv1.Eviction{}))
}

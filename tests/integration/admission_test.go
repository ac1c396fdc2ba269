package integration

import (
	"io"
	"testing"

	"github.com/go-logr/logr"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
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
	"bootlace/controller/app"
	"bootlace/controller/options"
	"bootlace/hack/chart"
	"bootlace/tests/framework/fixtures"
	"bootlace/tests/framework/sandbox"
)

const daemonAccount = "bootlace-daemon"

// clientAs returns a client with a real token of one of the chart's ServiceAccounts,
// bound to pod unless that is nil. Its writes go through admission, and are not stored.
func (f *fixture) clientAs(account string, pod *corev1.Pod) client.Client {
	f.t.Helper()
	var request authenticationv1.TokenRequest
	if pod != nil {
		request.Spec.BoundObjectRef = &authenticationv1.BoundObjectReference{APIVersion: "v1", Kind: "Pod", Name: pod.Name, UID: pod.UID}
	}
	owner := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: sandbox.Namespace, Name: account}}
	require.NoError(f.t, f.Client.SubResource("token").Create(f.ctx, owner, &request))
	config := rest.AnonymousClientConfig(f.Config)
	config.BearerToken = request.Status.Token
	as, err := client.New(config, client.Options{Scheme: f.Client.Scheme(), Mapper: f.Client.RESTMapper(), DryRun: new(true)})
	require.NoError(f.t, err)
	return as
}

// awaitRefusal repeats a write until a policy refuses it, since a new policy takes a moment to apply.
func (f *fixture) awaitRefusal(message string, write func() error) {
	f.t.Helper()
	var err error
	f.eventually("a policy says: "+message, func() bool { err = write(); return err != nil })
	require.ErrorContains(f.t, err, message)
}

func (n *node) awaitDaemonPod() *corev1.Pod {
	n.f.t.Helper()
	n.awaitActivity(v1alpha1.ReasonIdle)
	var pods corev1.PodList
	require.NoError(n.f.t, n.f.Client.List(n.f.ctx, &pods, client.MatchingFields{"spec.nodeName": n.Name},
		client.MatchingLabels{v1alpha1.ComponentLabel: v1alpha1.ComponentDaemon}))
	require.Len(n.f.t, pods.Items, 1)
	return &pods.Items[0]
}

func mergePatch(document string) client.Patch {
	return client.RawPatch(types.MergePatchType, []byte(document))
}

func TestAdmissionKeepsADaemonToItsOwnNode(t *testing.T) {
	f := newFixture(t)
	own, other := f.addNode(), f.addNode()
	f.createPool(withoutImage)
	daemon := f.clientAs(daemonAccount, own.awaitDaemonPod())
	other.awaitActivity(v1alpha1.ReasonIdle)
	report := func(as client.Client, n *node) error {
		return as.Status().Patch(f.ctx, n.bootcNode(), mergePatch(`{"status": {"observedGeneration": 99}}`))
	}

	const message = "only the status of its own node"
	f.awaitRefusal(message, func() error { return report(daemon, other) })
	assert.ErrorContains(t, report(f.clientAs(daemonAccount, nil), own), message, "a token that names no node")
	assert.NoError(t, report(daemon, own))
	assert.NoError(t, report(client.NewDryRunClient(f.Client), other), "an administrator")
}

func TestAdmissionKeepsTheControllerFromMakingTokens(t *testing.T) {
	f := newFixture(t)
	// The controller may create only a Secret that exists already, so it is lent another namespace.
	f.letControllerCreateSecrets(allowedNamespace)
	controller := f.clientAs(controllerName, nil)
	create := func(as client.Client, kind corev1.SecretType) error {
		return as.Create(f.ctx, &corev1.Secret{Type: kind, ObjectMeta: metav1.ObjectMeta{
			Namespace: allowedNamespace, Name: pullsecret.SecretName,
			Annotations: map[string]string{corev1.ServiceAccountNameKey: daemonAccount},
		}})
	}

	f.eventually("an Opaque Secret passes", func() bool { return create(controller, corev1.SecretTypeOpaque) == nil })
	f.awaitRefusal("may not make a ServiceAccount token Secret", func() error { return create(controller, corev1.SecretTypeServiceAccountToken) })
	assert.NoError(t, create(client.NewDryRunClient(f.Client), corev1.SecretTypeServiceAccountToken), "an administrator")
}

func (f *fixture) letControllerCreateSecrets(namespace string) {
	f.t.Helper()
	name := metav1.ObjectMeta{Namespace: namespace, Name: f.name}
	f.create(&rbacv1.Role{ObjectMeta: name, Rules: []rbacv1.PolicyRule{
		{APIGroups: []string{""}, Resources: []string{"secrets"}, Verbs: []string{"create"}},
	}})
	f.create(&rbacv1.RoleBinding{
		ObjectMeta: name,
		RoleRef:    rbacv1.RoleRef{Kind: "Role", Name: f.name},
		Subjects:   []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: sandbox.Namespace, Name: controllerName}},
	})
}

func TestAdmissionLetsTheControllerChangeOneAnnotationOfDaemonPods(t *testing.T) {
	f := newFixture(t)
	n := f.addNode()
	f.createPool(withoutImage)
	pod := n.awaitDaemonPod()
	require.NoError(t, f.Client.Patch(f.ctx, pod, mergePatch(`{"metadata": {"annotations": {"theirs": "1"}}}`)))
	bystander := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: sandbox.Namespace, Name: f.name},
		Spec:       fixtures.Workload(sandbox.Namespace, f.name, 1, map[string]string{fixtureLabel: "nowhere"}).Spec.Template.Spec,
	}
	f.create(bystander)
	controller := f.clientAs(controllerName, nil)
	change := func(pod *corev1.Pod, patch string) error {
		return controller.Patch(f.ctx, pod.DeepCopy(), client.RawPatch(types.StrategicMergePatchType, []byte(patch)))
	}

	const remount = `{"metadata": {"annotations": {"` + v1alpha1.RemountAnnotation + `": "now"}}}`
	f.awaitRefusal("no pod but a daemon's", func() error { return change(bystander, remount) })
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
	assert.NoError(t, controller.SubResource("eviction").Create(f.ctx, bystander, &policyv1.Eviction{}))
}

func TestAControllerThatWasMovedRefusesToStart(t *testing.T) {
	f := newFixture(t)
	// This is what kustomize's namespace makes of the controller: another account, and the same flags.
	account := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: allowedNamespace, Name: controllerName}}
	f.create(account)
	var request authenticationv1.TokenRequest
	require.NoError(t, f.Client.SubResource("token").Create(f.ctx, account, &request))
	config := rest.AnonymousClientConfig(f.Config)
	config.BearerToken = request.Status.Token
	pod := read[appsv1.Deployment](f, sandbox.Namespace, controllerName).Spec.Template.Spec
	flags, err := options.Parse(append(chart.Args(pod, nil), "--health-probe-bind-address=0"), io.Discard)
	require.NoError(t, err)

	assert.ErrorContains(t, app.Run(f.ctx, config, flags, logr.Discard()), "Do not set kustomize's namespace")
}

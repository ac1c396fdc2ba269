package distribute

import (
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"bootlace/controller/api/cabundle"
	"bootlace/controller/api/dockerconfig"
	"bootlace/controller/api/proxy"
	"bootlace/controller/options"
	"bootlace/tests/framework/apiserver"
)

// cluster has three namespaces: the release's, the daemon's (the Tenant's) and a hook's.
type cluster struct {
	*fixture
	release, hook string
}

func newCluster(t *testing.T) cluster {
	c := cluster{fixture: newFixture(t, "secrets", ImagePullSecretName)}
	c.release, c.hook = c.NewNamespace(), c.NewNamespace()
	all := []string{"get", "list", "watch", "create", "patch", "update", "delete"}
	c.Grant(c.Namespace, "delete", apiserver.Rule("secrets", []string{"delete"}, ImagePullSecretName))
	c.Grant(c.release, "sources", apiserver.Rule("secrets", apiserver.Read))
	c.Grant(c.hook, "secrets", apiserver.Rule("secrets", all, ImagePullSecretName, proxy.SecretName))
	c.Grant(c.hook, "bundle", apiserver.Rule("configmaps", all, cabundle.ConfigMapName))
	return c
}

func (c cluster) restart(pullSecrets ...string) *Copier {
	copier := newCopier(c.env(options.Options{Namespace: c.release, ImagePullSecrets: pullSecrets, HookNamespaces: []string{c.hook}}))
	c.run(copier.run)
	return copier
}

func (c cluster) put(namespace, name, file string) {
	c.putSecret(namespace, name, corev1.DockerConfigJsonKey, file)
}

// holds waits until the copy has these passwords, by host, and returns it.
func (c cluster) holds(namespace string, passwords map[string]string) (secret *corev1.Secret) {
	c.t.Helper()
	apiserver.Eventually(c.t, func(t *assert.CollectT) {
		secret = c.getSecret(t, namespace, ImagePullSecretName)
		config, _, err := dockerconfig.Parse(secret.Data[corev1.DockerConfigJsonKey])
		require.NoError(t, err)
		for host, password := range passwords {
			credential, _ := config.Lookup(host + "/image")
			assert.Equal(t, password, credential.Password, host)
		}
	})
	return secret
}

// has waits until the namespace has these Secrets and ConfigMaps, with these owners.
func (c cluster) has(namespace string, want map[string][]metav1.OwnerReference) {
	c.t.Helper()
	apiserver.Eventually(c.t, func(t *assert.CollectT) {
		secrets, err := c.Admin.CoreV1().Secrets(namespace).List(c.t.Context(), metav1.ListOptions{})
		require.NoError(t, err)
		configMaps, err := c.Admin.CoreV1().ConfigMaps(namespace).List(c.t.Context(), metav1.ListOptions{})
		require.NoError(t, err)
		got := owned{}
		for _, o := range secrets.Items {
			got[o.Name] = o.OwnerReferences
		}
		for _, o := range configMaps.Items {
			got[o.Name] = o.OwnerReferences
		}
		assert.Equal(t, want, got)
	})
}

type owned = map[string][]metav1.OwnerReference

func (c cluster) says(problem func() string, text string) {
	c.t.Helper()
	apiserver.Eventually(c.t, func(t *assert.CollectT) { assert.Contains(t, problem(), text) })
}

func job(name string) metav1.OwnerReference {
	return metav1.OwnerReference{APIVersion: "batch/v1", Kind: "Job", Name: name, UID: types.UID(name)}
}

func TestTheDaemonsCopyFollowsTheNamedSecrets(t *testing.T) {
	c := newCluster(t)
	c.put(c.release, "a", loginAt("a.example", "one"))
	c.put(c.release, "b", loginAt("b.example", "two"))
	c.put(c.release, "unnamed", loginAt("c.example", "private"))
	copier := c.restart("a", "b")
	secret := c.holds(c.Namespace, map[string]string{"a.example": "one", "b.example": "two", "c.example": ""})
	assert.Equal(t, corev1.SecretTypeDockerConfigJson, secret.Type)
	require.Len(t, secret.OwnerReferences, 1)
	assert.Equal(t, apiserver.Owner, secret.OwnerReferences[0].Name)

	c.put(c.release, "b", "{")
	c.says(copier.DaemonProblem, "/b (chart value imagePullSecrets) is not usable")
	c.deleteSecret(c.Namespace, ImagePullSecretName)
	c.holds(c.Namespace, map[string]string{"a.example": "one", "b.example": "two"})

	c.stop()
	c.put(c.release, "a", loginAt("a.example", "rotated"))
	copier = c.restart("a", "b")
	c.holds(c.Namespace, map[string]string{"a.example": "rotated", "b.example": "two"})
	c.deleteSecret(c.release, "b")
	c.holds(c.Namespace, map[string]string{"a.example": "rotated", "b.example": ""})
	c.says(copier.DaemonProblem, "does not exist")

	c.stop()
	c.restart()
	c.has(c.Namespace, owned{})
}

func TestJobsOwnTheCopiesThatTheyNeed(t *testing.T) {
	c := newCluster(t)
	c.put(c.release, "a", `{"auths": {"*.example": {"username": "u", "password": "one"}, "unrelated.test": {"username": "u", "password": "two"}}}`)
	copier := c.restart("a")
	private := corev1.PodSpec{InitContainers: []corev1.Container{{Image: "r.example/hook:1"}}}
	_, known := copier.Needs(private)
	assert.False(t, known)
	settings := proxy.Settings{HTTPSProxy: "http://proxy.example"}
	copier.setSources(settings, []byte("bundle"))
	var all Needs
	apiserver.Eventually(t, func(t *assert.CollectT) { all, known = copier.Needs(private); assert.True(t, known) })
	public, _ := copier.Needs(corev1.PodSpec{Containers: []corev1.Container{{Image: "busybox"}}})
	assert.Equal(t, Needs{PullSecret: true, Proxy: true, CA: true}, all)
	assert.Equal(t, Needs{Proxy: true, CA: true}, public)

	c.put(c.hook, ImagePullSecretName, loginAt("theirs.example", "theirs"))
	controlling := job("y")
	controlling.Controller, controlling.BlockOwnerDeletion = new(true), new(true)
	consumers := map[string][]Consumer{c.hook: {{Owner: controlling, Needs: public}, {Owner: job("x"), Needs: all, Images: ImagesOf(&private)}}}
	copier.SetConsumers(consumers)
	c.says(func() string { return copier.State(c.hook, "x").Problem }, "that Bootlace did not make")
	apiserver.Eventually(t, func(t *assert.CollectT) { assert.True(t, copier.State(c.hook, "y").Ready) })
	c.holds(c.hook, map[string]string{"theirs.example": "theirs"})
	c.deleteSecret(c.hook, ImagePullSecretName)
	apiserver.Eventually(t, func(t *assert.CollectT) { assert.True(t, copier.State(c.hook, "x").Ready) })
	both := []metav1.OwnerReference{job("x"), job("y")}
	c.has(c.hook, owned{ImagePullSecretName: {job("x")}, proxy.SecretName: both, cabundle.ConfigMapName: both})
	copied := string(c.holds(c.hook, nil).Data[corev1.DockerConfigJsonKey])
	assert.Contains(t, copied, "*.example")
	assert.NotContains(t, copied, "unrelated.test", "no Job there needs that login")

	// A new leader changes nothing, neither before it knows all nor after.
	c.holds(c.Namespace, nil)
	c.stop()
	writes := c.Writes.Load()
	copier = c.restart("a")
	copier.SetConsumers(consumers)
	apiserver.Eventually(t, func(t *assert.CollectT) { assert.True(t, copier.State(c.hook, "x").Ready) })
	copier.setSources(settings, []byte("bundle"))
	time.Sleep(2 * time.Second)
	assert.Equal(t, writes, c.Writes.Load())

	copier.setSources(proxy.Settings{}, []byte("rotated"))
	copier.SetConsumers(map[string][]Consumer{c.hook: {{Owner: job("y"), Needs: public}}})
	c.has(c.hook, owned{cabundle.ConfigMapName: {job("y")}})
	bundle, err := c.Admin.CoreV1().ConfigMaps(c.hook).Get(t.Context(), cabundle.ConfigMapName, metav1.GetOptions{})
	require.NoError(t, err)
	assert.Equal(t, "rotated", bundle.Data[cabundle.Key])
	copier.SetConsumers(nil)
	c.has(c.hook, owned{})
}

func TestATerminatingNamespaceIsLeftAlone(t *testing.T) {
	c := newCluster(t)
	require.NoError(t, c.Admin.CoreV1().Namespaces().Delete(t.Context(), c.hook, metav1.DeleteOptions{}))
	apiserver.Eventually(t, func(collect *assert.CollectT) {
		probe := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "probe"}}
		_, err := c.Admin.CoreV1().Secrets(c.hook).Create(t.Context(), probe, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		assert.True(collect, apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause))
	})
	copier := c.restart()
	copier.setSources(proxy.Settings{HTTPSProxy: "http://proxy.example"}, nil)
	copier.SetConsumers(map[string][]Consumer{c.hook: {{Owner: job("x"), Needs: Needs{Proxy: true}}}})
	c.says(func() string { return copier.State(c.hook, "x").Problem }, "its namespace is terminating")
	time.Sleep(4 * time.Second)
	assert.LessOrEqual(t, c.Writes.Load(), int64(3), "one attempt at once, one for the pending wake, one as the watch starts")
}

func TestAnUnusedCopyThatCannotBeDeletedIsGivenUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		api, e := newFakeAPI(t)
		api.answer(http.StatusForbidden, "")
		e.options.HookNamespaces = []string{"gone"}
		copier := newCopier(e)
		go copier.replicas[place{"gone", proxyCopy}].run(t.Context())
		time.Sleep(time.Hour)
		assert.Zero(t, api.requests.Load(), "before the Jobs are known")

		copier.SetConsumers(nil)
		time.Sleep(time.Hour)
		assert.EqualValues(t, removeAttempts, api.requests.Load())
	})
}

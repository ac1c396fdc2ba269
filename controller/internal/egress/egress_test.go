package egress

import (
	"os"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"github.com/go-logr/logr/funcr"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"bootlace/controller/api/proxy"
	"bootlace/tests/framework/apiserver"
)

const password = "hunter2"

var (
	server apiserver.Server

	none      proxy.Settings
	withLogin = proxy.Settings{HTTPSProxy: "http://u:" + password + "@proxy.test:3128"}
	exempting = proxy.Settings{NoProxy: ".svc"}
)

func TestMain(m *testing.M) { os.Exit(server.Run(m)) }

func TestTheFirstSourceThatSetsAnySettingGivesAll(t *testing.T) {
	unread, broken, first, second := source{unread: true}, source{problem: "broken"}, source{settings: exempting}, source{settings: withLogin}
	for name, test := range map[string]struct{ secret, environment, cluster, want source }{
		"none":                        {},
		"nothing is merged":           {first, second, second, first},
		"environment":                 {source{origin: "empty"}, first, second, first},
		"cluster":                     {cluster: second, want: second},
		"an unread source is awaited": {unread, second, second, unread},
		"a broken source stands":      {source{}, broken, second, broken},
		"later trouble is ignored":    {first, broken, unread, first},
	} {
		assert.Equal(t, test.want, choose(test.secret, test.environment, test.cluster), name)
	}
}

type fixture struct {
	*apiserver.Tenant
	t     *testing.T
	proxy *Proxy
	log   logr.Logger
	lines atomic.Int64
	stop  func()
}

func newFixture(t *testing.T) *fixture {
	f := &fixture{t: t, Tenant: server.Tenant(t, "secrets", proxy.SecretName), stop: func() {}}
	f.log = funcr.New(func(_, line string) {
		f.lines.Add(1)
		assert.NotContains(t, line, password)
	}, funcr.Options{})
	return f
}

func (f *fixture) restart(options Options) {
	f.stop()
	options.DaemonNamespace, options.DaemonServiceAccount, options.Rediscover = f.Namespace, apiserver.Owner, 50*time.Millisecond
	f.proxy = New(f.User, f.log, options, func() {})
	f.stop = apiserver.Start(f.t, f.proxy.Start)
}

func (f *fixture) putGiven(namespace, key, value string) {
	secrets := f.Admin.CoreV1().Secrets(namespace)
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "given"}, Data: map[string][]byte{key: []byte(value)}}
	if _, err := secrets.Update(f.t.Context(), secret, metav1.UpdateOptions{}); err != nil {
		_, err = secrets.Create(f.t.Context(), secret, metav1.CreateOptions{})
		require.NoError(f.t, err)
	}
}

func (f *fixture) remove(namespace, name string) {
	require.NoError(f.t, f.Admin.CoreV1().Secrets(namespace).Delete(f.t.Context(), name, metav1.DeleteOptions{}))
}

func (f *fixture) apply(path, manifest string) {
	apiserver.Eventually(f.t, func(c *assert.CollectT) {
		request := f.Admin.CoreV1().RESTClient().Patch(types.ApplyPatchType).AbsPath(path).Param("fieldManager", "test")
		_, err := request.Body([]byte(manifest)).DoRaw(f.t.Context())
		assert.NoError(c, err)
	})
}

func (f *fixture) expect(want proxy.Settings, problem string) {
	f.t.Helper()
	apiserver.Eventually(f.t, func(c *assert.CollectT) {
		live, err := f.Admin.CoreV1().Secrets(f.Namespace).Get(f.t.Context(), proxy.SecretName, metav1.GetOptions{})
		require.NoError(c, err)
		assert.Equal(c, want, proxy.FromData(live.Data))
		state := f.proxy.State()
		assert.Equal(c, State{Hash: want.Hash(), Settings: want, Problem: state.Problem}, state)
		assert.Contains(c, state.Problem, problem)
		assert.NotContains(c, state.Problem, password)
		assert.Equal(c, problem == "", state.Problem == "", state.Problem)
	})
}

func TestTheLastGoodSettingsOutliveABadSecretAndARestart(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	release := f.NewNamespace()
	f.Grant(release, "source", apiserver.Rule("secrets", apiserver.Read, "given"))
	options := Options{Namespace: release, Secret: "given", Environment: exempting}
	f.restart(options)
	f.expect(none, "does not exist")
	f.putGiven(release, "https_proxy", withLogin.HTTPSProxy+"\n")
	f.expect(withLogin, "")

	writes := f.Writes.Load()
	f.putGiven(release, "HTTPS_PROXY", "http://u:"+password+"%@proxy.test")
	f.expect(withLogin, "HTTPS_PROXY is not of the form")
	f.putGiven(release, "httpsProxy", withLogin.HTTPSProxy)
	f.expect(withLogin, "has none of the keys")
	f.remove(release, "given")
	f.restart(options)
	f.expect(withLogin, "does not exist")
	assert.Equal(t, writes, f.Writes.Load())

	f.remove(f.Namespace, proxy.SecretName)
	f.expect(withLogin, "does not exist")
	f.putGiven(release, "HTTPS_PROXY", "")
	f.expect(exempting, "")
}

func TestOpenShiftsProxyIsFollowedOnceItsAPIExists(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.restart(Options{})
	f.expect(none, "")
	time.Sleep(300 * time.Millisecond)
	assert.Zero(t, f.lines.Load(), "lines logged without the API")

	f.apply("/apis/apiextensions.k8s.io/v1/customresourcedefinitions/proxies.config.openshift.io", `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: proxies.config.openshift.io}
spec:
  group: config.openshift.io
  scope: Cluster
  names: {kind: Proxy, plural: proxies}
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]`)
	f.expect(none, "forbids")
	const rbac, header = "/apis/rbac.authorization.k8s.io/v1/", "apiVersion: rbac.authorization.k8s.io/v1\nmetadata: {name: proxy}\n"
	f.apply(rbac+"clusterroles/proxy", header+`kind: ClusterRole
rules: [{apiGroups: [config.openshift.io], resources: [proxies], resourceNames: [cluster], verbs: [get, list, watch]}]`)
	f.apply(rbac+"clusterrolebindings/proxy", header+`kind: ClusterRoleBinding
roleRef: {kind: ClusterRole, name: proxy}
subjects: [{kind: User, name: `+f.Namespace+`}]`)
	f.expect(none, "")

	setStatus := func(status string) {
		f.apply(openShiftAPI+"/proxies/cluster", `{apiVersion: config.openshift.io/v1, kind: Proxy, metadata: {name: cluster}, spec: {httpProxy: unused}, status: {`+status+`}}`)
	}
	setStatus(`httpsProxy: "` + withLogin.HTTPSProxy + `"`)
	f.expect(withLogin, "")
	setStatus(`httpProxy: "ftp://proxy.test"`)
	f.expect(withLogin, "must have the scheme")
	setStatus(`noProxy: .svc`)
	f.expect(exempting, "")
	require.NoError(t, f.Admin.CoreV1().RESTClient().Delete().AbsPath(openShiftAPI, "proxies/cluster").Do(t.Context()).Error())
	f.expect(none, "")
}

func TestTheCopyCannotBeItsOwnSource(t *testing.T) {
	p := New(nil, logr.Discard(), Options{Secret: proxy.SecretName}, func() {})
	assert.ErrorContains(t, p.Start(t.Context()), "another name")
}

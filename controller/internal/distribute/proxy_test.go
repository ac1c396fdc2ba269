package distribute

import (
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-logr/logr/funcr"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/types"

	"bootlace/controller/api/proxy"
	"bootlace/controller/options"
	"bootlace/controller/plan"
	"bootlace/tests/framework/apiserver"
)

const password = "hunter2"

var (
	none      proxy.Settings
	withLogin = proxy.Settings{HTTPSProxy: "http://u:" + password + "@proxy.test:3128"}
	exempting = proxy.Settings{NoProxy: ".svc"}
)

func TestTheFirstSourceThatSetsAnySettingGivesAll(t *testing.T) {
	setting := func(settings proxy.Settings) proxySource {
		return readSource("test", &object{files: settings.Data()}, nil, parseProxy)
	}
	unread, broken, first, second := proxySource{verdict: unread}, proxySource{verdict: unusable}, setting(exempting), setting(withLogin)
	for name, test := range map[string]struct{ secret, environment, cluster, want proxySource }{
		"none":                        {},
		"nothing is merged":           {first, second, second, first},
		"environment":                 {setting(none), first, second, first},
		"cluster":                     {cluster: second, want: second},
		"an unread source is awaited": {unread, second, second, unread},
		"a broken source stands":      {proxySource{}, broken, second, broken},
		"later trouble is ignored":    {first, broken, unread, first},
	} {
		assert.Equal(t, test.want, chosen(test.secret, test.environment, test.cluster), name)
	}
}

type proxyFixture struct {
	*fixture
	mount *proxyMount
	lines atomic.Int64
}

func newProxyFixture(t *testing.T) *proxyFixture {
	f := &proxyFixture{fixture: newFixture(t, "secrets", proxy.SecretName)}
	f.log = funcr.New(func(_, line string) {
		f.lines.Add(1)
		assert.NotContains(t, line, password)
	}, funcr.Options{})
	return f
}

func (f *proxyFixture) restart(opts options.Options) {
	f.mount = newProxyMount(f.env(opts))
	f.run(f.mount.run)
}

func (f *proxyFixture) apply(path, manifest string) {
	apiserver.Eventually(f.t, func(c *assert.CollectT) {
		request := f.Admin.CoreV1().RESTClient().Patch(types.ApplyPatchType).AbsPath(path).Param("fieldManager", "test")
		_, err := request.Body([]byte(manifest)).DoRaw(f.t.Context())
		assert.NoError(c, err)
	})
}

func (f *proxyFixture) expect(want proxy.Settings, problem string) {
	f.t.Helper()
	apiserver.Eventually(f.t, func(c *assert.CollectT) {
		assert.Equal(c, want, proxy.FromData(f.getSecret(c, f.Namespace, proxy.SecretName).Data))
		state := f.mount.current()
		assert.Equal(c, State[proxy.Settings]{plan.Delivery{Hash: f.keyed(c, proxy.SecretName, want.Hash()), Problem: state.Problem}, want, state.origin, want.Hash()}, state)
		assertProblem(c, problem, state.Problem)
		assert.NotContains(c, state.Problem, password)
	})
}

func TestTheLastGoodSettingsOutliveABadSecretAndARestart(t *testing.T) {
	f := newProxyFixture(t)
	release := f.NewNamespace()
	f.Grant(release, "source", apiserver.Rule("secrets", apiserver.Read, "given"))
	opts := options.Options{Namespace: release, ProxySecret: "given", EnvironmentProxy: exempting}
	f.restart(opts)
	f.expect(none, "does not exist")
	f.putSecret(release, "given", "https_proxy", withLogin.HTTPSProxy+"\n")
	f.expect(withLogin, "")

	writes := f.Writes.Load()
	f.putSecret(release, "given", "HTTPS_PROXY", "http://u:"+password+"%@proxy.test")
	f.expect(withLogin, "HTTPS_PROXY is not of the form")
	f.putSecret(release, "given", "httpsProxy", withLogin.HTTPSProxy)
	f.expect(withLogin, "has none of the keys")
	f.deleteSecret(release, "given")
	f.restart(opts)
	f.expect(withLogin, "does not exist")
	assert.Equal(t, writes, f.Writes.Load())

	f.deleteSecret(f.Namespace, proxy.SecretName)
	f.expect(withLogin, "does not exist")
	f.putSecret(release, "given", "HTTPS_PROXY", "")
	f.expect(exempting, "")
}

func TestOpenShiftsProxyIsFollowedOnceItsAPIExists(t *testing.T) {
	f := newProxyFixture(t)
	f.restart(options.Options{})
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
	apiserver.Eventually(t, func(c *assert.CollectT) {
		_, err := f.User.Discovery().ServerResourcesForGroupVersion("config.openshift.io/v1")
		assert.NoError(c, err)
	})
	f.restart(options.Options{}) // watch_test.go shows that a running watch notices too.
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

package trust

import (
	"os"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"bootlace/controller/api/cabundle"
	"bootlace/controller/api/pullsecret"
	"bootlace/tests/framework/apiserver"
	"bootlace/tests/framework/fixtures/pki"
)

var server apiserver.Server

func TestMain(m *testing.M) { os.Exit(server.Run(m)) }

type fixture struct {
	*apiserver.Tenant
	*Distributor
	t    *testing.T
	ca   *pki.CA
	stop func()
}

// newFixture returns a running distributor that has published ca.
func newFixture(t *testing.T) *fixture {
	ca, err := pki.NewCA("test")
	require.NoError(t, err)
	f := &fixture{t: t, ca: ca, Tenant: server.Tenant(t, "configmaps", cabundle.ConfigMapName), stop: func() {}}
	f.Grant(f.Namespace, "source", apiserver.Rule("configmaps", apiserver.Read, "ca"))
	f.restart("ca")
	f.expect(nil, "does not exist")
	f.put("ca", "pem", "# comment\n  "+string(ca.CertPEM))
	f.expect(ca.CertPEM, "")
	return f
}

func (f *fixture) restart(source string) {
	f.stop()
	f.Distributor = New(f.User, logr.Discard(), Options{Namespace: f.Namespace, DaemonServiceAccount: apiserver.Owner, ConfigMap: source, Key: "pem"}, func() {})
	f.stop = apiserver.Start(f.t, f.Start)
}

func (f *fixture) put(name, key, text string) {
	configMaps := f.Admin.CoreV1().ConfigMaps(f.Namespace)
	configMap := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: name}, BinaryData: map[string][]byte{key: []byte(text)}}
	if _, err := configMaps.Update(f.t.Context(), configMap, metav1.UpdateOptions{}); err != nil {
		_, err = configMaps.Create(f.t.Context(), configMap, metav1.CreateOptions{})
		require.NoError(f.t, err)
	}
}

func (f *fixture) remove(name string) {
	require.NoError(f.t, f.Admin.CoreV1().ConfigMaps(f.Namespace).Delete(f.t.Context(), name, metav1.DeleteOptions{}))
}

func (f *fixture) expect(bundle []byte, problem string) {
	f.t.Helper()
	apiserver.Eventually(f.t, func(c *assert.CollectT) {
		live, err := f.Admin.CoreV1().ConfigMaps(f.Namespace).Get(f.t.Context(), cabundle.ConfigMapName, metav1.GetOptions{})
		require.NoError(c, err)
		assert.Equal(c, string(bundle), live.Data[cabundle.Key])
		assert.Empty(c, live.BinaryData)
		assert.Len(c, live.OwnerReferences, 1)
		state := f.State()
		assert.Equal(c, State{Hash: pullsecret.Hash(bundle), Bundle: bundle, Problem: state.Problem}, state)
		assert.Contains(c, state.Problem, problem)
		assert.Equal(c, problem == "", state.Problem == "", state.Problem)
	})
}

func TestTheLastGoodBundleOutlivesABadSourceAndARestart(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	writes := f.Writes.Load()
	f.put("ca", "pem", string(f.ca.CertPEM)+string(f.ca.KeyPEM))
	f.expect(f.ca.CertPEM, "private key")
	f.put("ca", "other", "")
	f.expect(f.ca.CertPEM, `has no key "pem"`)
	f.remove("ca")
	f.restart("ca")
	f.expect(f.ca.CertPEM, "does not exist")
	f.restart("unreadable")
	f.expect(f.ca.CertPEM, "forbids")
	time.Sleep(500 * time.Millisecond)
	assert.Equal(t, writes, f.Writes.Load())
}

func TestTheCopyIsRepairedEvenWhileTheSourceIsBroken(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.put("ca", "pem", "nonsense")
	f.expect(f.ca.CertPEM, "not usable")
	f.put(cabundle.ConfigMapName, "foreign", "x")
	f.expect(f.ca.CertPEM, "not usable")
	f.remove(cabundle.ConfigMapName)
	f.expect(f.ca.CertPEM, "not usable")
}

func TestABlankOrUnsetSourceEmptiesTheCopy(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.put("ca", "pem", "\n")
	f.expect(nil, "")
	f.put("ca", "pem", string(f.ca.CertPEM))
	f.expect(f.ca.CertPEM, "")
	f.restart("")
	f.expect(nil, "")
}

func TestTheCopyCannotBeItsOwnSource(t *testing.T) {
	d := New(nil, logr.Discard(), Options{ConfigMap: cabundle.ConfigMapName}, func() {})
	assert.ErrorContains(t, d.Start(t.Context()), "another name")
}

func TestTheInjectedBundleServesOnlyWithoutTrustedCA(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	release := f.NewNamespace()
	f.Grant(release, "source", apiserver.Rule("configmaps", apiserver.Read, "ca", "injected"))
	restart := func(trustedCA string) {
		f.stop()
		f.Distributor = New(f.User, logr.Discard(), Options{
			Namespace: release, DaemonNamespace: f.Namespace, DaemonServiceAccount: apiserver.Owner, ConfigMap: trustedCA, Key: "pem", InjectedConfigMap: "injected",
		}, func() {})
		f.stop = apiserver.Start(t, f.Start)
	}
	restart("")
	f.expect(nil, "")

	configMaps := f.Admin.CoreV1().ConfigMaps(release)
	injected := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "injected"}, Data: map[string]string{injectedKey: string(f.ca.CertPEM)}}
	_, err := configMaps.Create(t.Context(), injected, metav1.CreateOptions{})
	require.NoError(t, err)
	f.expect(f.ca.CertPEM, "")
	restart("ca")
	f.expect(f.ca.CertPEM, release+"/ca (chart value trustedCA) does not exist")

	restart("")
	injected.Data = nil
	_, err = configMaps.Update(t.Context(), injected, metav1.UpdateOptions{})
	require.NoError(t, err)
	f.expect(nil, "")
}

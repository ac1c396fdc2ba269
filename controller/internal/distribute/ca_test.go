package distribute

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"bootlace/controller/api/cabundle"
	"bootlace/controller/api/pullsecret"
	"bootlace/controller/options"
	"bootlace/controller/plan"
	"bootlace/tests/framework/apiserver"
	"bootlace/tests/framework/fixtures/pki"
)

type caFixture struct {
	*fixture
	mount *caMount
	ca    *pki.CA
}

// newCAFixture has published ca, and runs.
func newCAFixture(t *testing.T) *caFixture {
	ca, err := pki.NewCA("test")
	require.NoError(t, err)
	f := &caFixture{fixture: newFixture(t, "configmaps", cabundle.ConfigMapName), ca: ca}
	f.Grant(f.Namespace, "source", apiserver.Rule("configmaps", apiserver.Read, "ca"))
	f.restart("ca")
	f.expect(nil, "does not exist")
	f.put("ca", "pem", "# comment\n  "+string(ca.CertPEM))
	f.expect(ca.CertPEM, "")
	return f
}

func (f *caFixture) restart(source string) {
	f.mount = newCAMount(f.env(options.Options{Namespace: f.Namespace, TrustedCAConfigMap: source, TrustedCAKey: "pem"}))
	f.run(f.mount.run)
}

func (f *caFixture) put(name, key, text string) {
	configMaps := f.Admin.CoreV1().ConfigMaps(f.Namespace)
	configMap := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: name}, BinaryData: map[string][]byte{key: []byte(text)}}
	if _, err := configMaps.Update(f.t.Context(), configMap, metav1.UpdateOptions{}); err != nil {
		_, err = configMaps.Create(f.t.Context(), configMap, metav1.CreateOptions{})
		require.NoError(f.t, err)
	}
}

func (f *caFixture) remove(name string) {
	require.NoError(f.t, f.Admin.CoreV1().ConfigMaps(f.Namespace).Delete(f.t.Context(), name, metav1.DeleteOptions{}))
}

func (f *caFixture) expect(bundle []byte, problem string) {
	f.t.Helper()
	apiserver.Eventually(f.t, func(c *assert.CollectT) {
		live, err := f.Admin.CoreV1().ConfigMaps(f.Namespace).Get(f.t.Context(), cabundle.ConfigMapName, metav1.GetOptions{})
		require.NoError(c, err)
		assert.Equal(c, string(bundle), live.Data[cabundle.Key])
		assert.Empty(c, live.BinaryData)
		assert.Len(c, live.OwnerReferences, 1)
		state := f.mount.current()
		assert.Equal(c, State[[]byte]{plan.Delivery{Hash: pullsecret.Hash(bundle), Problem: state.Problem}, bundle, state.origin, state.Hash}, state)
		assertProblem(c, problem, state.Problem)
	})
}

func TestTheLastGoodBundleOutlivesABadSourceAndARestart(t *testing.T) {
	f := newCAFixture(t)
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

func TestTheBundleIsRepairedEvenWhileTheSourceIsBroken(t *testing.T) {
	f := newCAFixture(t)
	f.put("ca", "pem", "nonsense")
	f.expect(f.ca.CertPEM, "not usable")
	f.put(cabundle.ConfigMapName, "foreign", "x")
	f.expect(f.ca.CertPEM, "not usable")
	f.remove(cabundle.ConfigMapName)
	f.expect(f.ca.CertPEM, "not usable")
}

func TestABlankOrUnsetSourceEmptiesTheCopy(t *testing.T) {
	f := newCAFixture(t)
	f.put("ca", "pem", "\n")
	f.expect(nil, "")
	f.put("ca", "pem", string(f.ca.CertPEM))
	f.expect(f.ca.CertPEM, "")
	f.restart("")
	f.expect(nil, "")
}

func TestTheInjectedBundleServesOnlyWithoutTrustedCA(t *testing.T) {
	f := newCAFixture(t)
	release := f.NewNamespace()
	f.Grant(release, "source", apiserver.Rule("configmaps", apiserver.Read, "ca", "injected"))
	restart := func(trustedCA string) {
		f.mount = newCAMount(f.env(options.Options{Namespace: release, TrustedCAConfigMap: trustedCA, TrustedCAKey: "pem", InjectedCAConfigMap: "injected"}))
		f.run(f.mount.run)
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

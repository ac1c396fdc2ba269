package integration

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"bootlace/controller/api/pullsecret"
	"bootlace/controller/api/v1alpha1"
	"bootlace/daemon/decide"
	"bootlace/hack/chart"
	"bootlace/tests/framework/fakenode"
	"bootlace/tests/framework/fixtures"
	"bootlace/tests/framework/sandbox"
)

func withGlobalSecret(spec *v1alpha1.BootcNodePoolSpec) { spec.GlobalPullSecret.Enabled = true }
func withoutOwnSecret(spec *v1alpha1.BootcNodePoolSpec) { spec.PullSecretRef = nil }
func withoutRestarts(spec *v1alpha1.BootcNodePoolSpec) {
	spec.GlobalPullSecret.KubeletRestart = v1alpha1.KubeletRestartNever
}

// credentialsOnly makes a pool that does nothing but keep the global pull secret.
func credentialsOnly(spec *v1alpha1.BootcNodePoolSpec) {
	spec.Image, spec.PullSecretRef, spec.GlobalPullSecret.Enabled = nil, nil, true
}

// logins has the auth field of each key of a Docker config.
type logins map[string]string

// newLogins gives each key a new password, which the registry takes.
func (f *fixture) newLogins(keys ...string) logins {
	made := logins{}
	for _, key := range keys {
		password := rand.Text()
		f.Registry.Repository(f.name + "/" + strings.ToLower(rand.Text())).SetPassword(password)
		f.passwords, made[key] = append(f.passwords, password), login(password)
	}
	return made
}

func (l logins) with(more logins) logins {
	all := maps.Clone(l)
	maps.Copy(all, more)
	return all
}

func (l logins) config() []byte {
	var entries []string
	for key, auth := range l {
		entries = append(entries, fmt.Sprintf(`%q: {"auth": %q}`, key, auth))
	}
	return []byte(`{"auths": {` + strings.Join(entries, ", ") + "}}\n")
}

// source is a Secret that the chart's globalPullSecret names.
type source struct {
	f    *fixture
	name string
}

// nameGlobalSecrets upgrades the chart, so it needs a private fixture. Neither Secret exists yet.
func (f *fixture) nameGlobalSecrets() (platform, additional source) {
	f.t.Helper()
	platform, additional = source{f, f.name + "-platform"}, source{f, f.name + "-additional"}
	f.upgrade(func(values *chart.Values) {
		values.GlobalPullSecret = chart.GlobalPullSecret{
			SecretRef:           &v1alpha1.SecretReference{Namespace: allowedNamespace, Name: platform.name},
			AdditionalSecretRef: &v1alpha1.SecretReference{Namespace: allowedNamespace, Name: additional.name},
		}
	})
	return platform, additional
}

// set makes or edits the Secret, and returns its new resourceVersion.
func (src source) set(dockerConfig []byte) string {
	f := src.f
	f.t.Helper()
	secret := fixtures.PullSecret(allowedNamespace, src.name, dockerConfig)
	if read[corev1.Secret](f, allowedNamespace, src.name) == nil {
		f.create(secret)
	} else {
		require.NoError(f.t, f.Client.Update(f.ctx, secret))
	}
	return secret.ResourceVersion
}

func (src source) delete() { src.f.remove(fixtures.PullSecret(allowedNamespace, src.name, nil)) }

// kubeletLogins returns what the kubelet's file has, or nil if there is none.
func (n *node) kubeletLogins() logins {
	n.f.t.Helper()
	content, err := n.Host.ReadFile(fakenode.KubeletConfig)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	require.NoError(n.f.t, err)
	var file struct {
		Auths map[string]struct {
			Auth string `json:"auth"`
		} `json:"auths"`
	}
	require.NoError(n.f.t, json.Unmarshal(content, &file))
	found := logins{}
	for key, entry := range file.Auths {
		found[key] = entry.Auth
	}
	return found
}

// kubeletsHave returns a condition: each node's file has these logins and no others.
func (f *fixture) kubeletsHave(want logins) func() bool {
	return func() bool {
		return len(f.nodesWhere(func(n *node) bool { return !maps.Equal(n.kubeletLogins(), want) })) == 0
	}
}

func (p *pool) awaitCredentials(reason string, phrases ...string) v1alpha1.BootcNodePoolStatus {
	p.f.t.Helper()
	return p.await(v1alpha1.ConditionCredentialsSynced, reason, phrases...)
}

// awaitPlatform is the runbook's wait, for a version of the platform's Secret.
func (p *pool) awaitPlatform(version string) {
	p.f.t.Helper()
	p.awaitStatus("uses version "+version+" of the platform's Secret", func(status v1alpha1.BootcNodePoolStatus) bool {
		return status.SyncedSecrets.Platform.ResourceVersion == version
	})
}

func TestEnablingTheGlobalPullSecretWithoutItsValueNamesTheValue(t *testing.T) {
	f := newFixture(t)
	n := f.addNode()
	pool := f.createPool(credentialsOnly)

	pool.awaitCredentials(v1alpha1.ReasonNotConfigured, "globalPullSecret.secretRef")
	n.awaitActivity(v1alpha1.ReasonIdle)
	assert.Nil(t, n.kubeletLogins())
	assert.Zero(t, f.kubeletRestarts())
}

func TestTheGlobalSecretsAreMergedAndOutliveBadEdits(t *testing.T) {
	f := newPrivateFixture(t)
	platform, additional := f.nameGlobalSecrets()
	n := f.addHost(fakenode.Config{NoBootc: true})
	alias := "https://" + f.Registry.Host + "/v1/"
	own, base, extra := f.newLogins("own.example"), f.newLogins(f.Registry.Host), f.newLogins(f.Registry.Host+"/team")
	require.NoError(t, n.Host.WriteFile(fakenode.KubeletConfig, own.config()))
	platform.set(base.config())
	good := additional.set(extra.with(f.newLogins(alias)).config())
	pool := f.createPool(credentialsOnly)

	status := pool.awaitCredentials(v1alpha1.ReasonAllSynced, "1 of 1 nodes", alias)
	require.Equal(t, own.with(base).with(extra), n.kubeletLogins(), "another spelling must not defeat the platform's entry")
	assert.Equal(t, good, status.SyncedSecrets.Additional.ResourceVersion)
	pool.awaitHealth(v1alpha1.ReasonHealthy)

	additional.set([]byte(`{"auths":{"broken.example":{"auth":"not base64!"}}}`))
	pool.awaitCredentials(v1alpha1.ReasonSecretError, additional.name, "broken.example")
	f.Controller().Kill()
	base = f.newLogins(f.Registry.Host)
	pool.awaitPlatform(platform.set(base.config()))
	require.Equal(t, own.with(base).with(extra), n.kubeletLogins(), "a broken Secret keeps its last good entries")
	assert.Equal(t, good, pool.status().SyncedSecrets.Additional.ResourceVersion)

	additional.delete()
	f.eventually("the platform's entries stand alone", f.kubeletsHave(own.with(base)))
	pool.awaitCredentials(v1alpha1.ReasonAllSynced)

	platform.delete()
	pool.awaitCredentials(v1alpha1.ReasonSecretError, platform.name, "does not exist")
	f.Controller().Kill()
	additional.set(extra.config())
	f.eventually("a missing platform Secret keeps its entries", f.kubeletsHave(own.with(base).with(extra)))

	pool.set(func(spec *v1alpha1.BootcNodePoolSpec) { spec.GlobalPullSecret.Enabled = false })
	assert.Zero(t, pool.awaitCredentials(v1alpha1.ReasonNoCredentials).SyncedSecrets)
	content, err := n.Host.ReadFile(fakenode.KubeletConfig)
	require.NoError(t, err)
	assert.Equal(t, string(own.config()), string(content), "opting out restores the file")
	pool.delete()
	f.requireNoTrace()
	assert.True(t, f.undisturbed())
}

func TestTheOSImageComesThroughTheGlobalSecretBelowThePoolsOwn(t *testing.T) {
	f := newPrivateFixture(t)
	platform, _ := f.nameGlobalSecrets()
	n := f.addNode()
	var refused sync.Map
	f.repository.Intercept(func(w http.ResponseWriter, request *http.Request) bool {
		// Only hosts ask for blobs.
		if !strings.Contains(request.URL.Path, "/blobs/") {
			return false
		}
		_, password, _ := request.BasicAuth()
		refused.Store(password, true)
		return sandbox.Refuse(http.StatusUnauthorized)(w, request)
	})
	f.push("2.0")
	pool := f.createPool(withGlobalSecret, withoutOwnSecret, withoutRestarts, paused)
	// After so many failures, a retry that waited for its turn would outlast the test's timeout.
	for failures := 0; decide.Backoff(failures) <= timeout; failures++ {
		platform.set(f.newPassword())
		f.eventually("the host tries the new password", func() bool {
			_, tried := refused.Load(f.passwords[len(f.passwords)-1])
			return tried
		})
	}
	n.awaitDegraded(v1alpha1.ReasonStagingFailed)
	f.repository.Intercept(nil)
	platform.set(f.newPassword())
	n.awaitActivity(v1alpha1.ReasonStaged)
	forPods := logins{f.Registry.Host: login(f.passwords[len(f.passwords)-1])}
	f.eventually("the kubelet's file has the global password", f.kubeletsHave(forPods))

	f.setSecret(f.newPassword())
	image := f.push("3.0")
	pool.set(secretRef(f.secret.Namespace, f.secret.Name))
	pool.refresh()
	pool.awaitStatus("has resolved the tag", func(status v1alpha1.BootcNodePoolStatus) bool { return status.TargetDigest == image.Digest })
	pool.set(resumed)
	pool.awaitDeployed(image)
	f.requireOneRebootEach("3.0")
	assert.Equal(t, forPods, n.kubeletLogins(), "a pool's own Secret is not for pods")

	// Without the value, the daemon's new pod has no mount of the kubelet's folder.
	require.NoError(t, f.Upgrade(f.ctx, f.values))
	pool.awaitHealth(v1alpha1.ReasonSecretError, "globalPullSecret.secretRef", "enabled: false")
	f.consistently("a forgotten value withdraws nothing", f.kubeletsHave(forPods))
	assert.Contains(t, read[corev1.Secret](f, sandbox.Namespace, pullsecret.GlobalSecretName).Data, pullsecret.GlobalKey)
	pool.set(func(spec *v1alpha1.BootcNodePoolSpec) { spec.GlobalPullSecret.Enabled = false })
	f.eventually("opting out does", func() bool {
		return n.kubeletLogins() == nil && len(read[corev1.Secret](f, sandbox.Namespace, pullsecret.GlobalSecretName).Data) == 0
	})
	pool.delete()
	f.requireNoTrace()
	assert.Zero(t, f.kubeletRestarts())
}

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

// newLogins makes up a password for each key.
func (s *scene) newLogins(keys ...string) logins {
	made := logins{}
	for _, key := range keys {
		password := rand.Text()
		s.passwords, made[key] = append(s.passwords, password), login(password)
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
	s    *scene
	name string
}

// nameGlobalSecrets upgrades the chart, so it needs a private scene. Neither Secret exists yet.
func (s *scene) nameGlobalSecrets() (platform, additional source) {
	s.t.Helper()
	platform, additional = source{s, s.name + "-platform"}, source{s, s.name + "-additional"}
	s.upgrade(func(values *chart.Values) {
		values.GlobalPullSecret = chart.GlobalPullSecret{
			SecretRef:           &v1alpha1.SecretReference{Namespace: allowedNamespace, Name: platform.name},
			AdditionalSecretRef: &v1alpha1.SecretReference{Namespace: allowedNamespace, Name: additional.name},
		}
	})
	return platform, additional
}

// set makes or edits the Secret, and returns its new resourceVersion.
func (src source) set(dockerConfig []byte) string {
	s := src.s
	s.t.Helper()
	secret := fixtures.PullSecret(allowedNamespace, src.name, dockerConfig)
	if read[corev1.Secret](s, allowedNamespace, src.name) == nil {
		s.create(secret)
	} else {
		require.NoError(s.t, s.Client.Update(s.ctx, secret))
	}
	return secret.ResourceVersion
}

func (src source) delete() { src.s.remove(fixtures.PullSecret(allowedNamespace, src.name, nil)) }

// kubeletLogins returns what the kubelet's file has, or nil if there is none.
func (n *node) kubeletLogins() logins {
	n.s.t.Helper()
	content, err := n.Host.ReadFile(fakenode.KubeletConfig)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	require.NoError(n.s.t, err)
	var file struct {
		Auths map[string]struct {
			Auth string `json:"auth"`
		} `json:"auths"`
	}
	require.NoError(n.s.t, json.Unmarshal(content, &file))
	found := logins{}
	for key, entry := range file.Auths {
		found[key] = entry.Auth
	}
	return found
}

// kubeletsHave returns a condition: each node's file has these logins and no others.
func (s *scene) kubeletsHave(want logins) func() bool {
	return func() bool {
		return len(s.nodesWhere(func(n *node) bool { return !maps.Equal(n.kubeletLogins(), want) })) == 0
	}
}

func (p *pool) awaitCredentials(reason string, phrases ...string) v1alpha1.BootcNodePoolStatus {
	p.s.t.Helper()
	return p.await(v1alpha1.ConditionCredentialsSynced, reason, phrases...)
}

// awaitPlatform is the runbook's wait, for a version of the platform's Secret.
func (p *pool) awaitPlatform(version string) {
	p.s.t.Helper()
	p.awaitStatus("uses version "+version+" of the platform's Secret", func(status v1alpha1.BootcNodePoolStatus) bool {
		return status.SyncedSecrets.Platform.ResourceVersion == version
	})
}

func TestEnablingTheGlobalPullSecretWithoutItsValueNamesTheValue(t *testing.T) {
	s := newScene(t)
	n := s.addNode()
	pool := s.createPool(credentialsOnly)

	pool.awaitCredentials(v1alpha1.ReasonNotConfigured, "globalPullSecret.secretRef")
	n.awaitActivity(v1alpha1.ReasonIdle)
	assert.Nil(t, n.kubeletLogins())
	assert.Zero(t, s.kubeletRestarts())
}

func TestTheGlobalSecretsAreMergedAndOutliveBadEdits(t *testing.T) {
	s := newPrivateScene(t)
	platform, additional := s.nameGlobalSecrets()
	n := s.addHost(fakenode.Config{NoBootc: true})
	own, base, extra := s.newLogins("own.example"), s.newLogins("quay.example"), s.newLogins("quay.example/team")
	require.NoError(t, n.Host.WriteFile(fakenode.KubeletConfig, own.config()))
	platform.set(base.config())
	good := additional.set(extra.with(s.newLogins("https://quay.example/v1/")).config())
	pool := s.createPool(credentialsOnly)

	status := pool.awaitCredentials(v1alpha1.ReasonAllSynced, "1 of 1 nodes", "https://quay.example/v1/")
	require.Equal(t, own.with(base).with(extra), n.kubeletLogins(), "another spelling must not defeat the platform's entry")
	assert.Equal(t, good, status.SyncedSecrets.Additional.ResourceVersion)
	pool.awaitHealth(v1alpha1.ReasonHealthy)

	additional.set([]byte(`{"auths":{"broken.example":{"auth":"not base64!"}}}`))
	pool.awaitCredentials(v1alpha1.ReasonSecretError, additional.name, "broken.example")
	s.Controller().Kill()
	base = s.newLogins("quay.example")
	pool.awaitPlatform(platform.set(base.config()))
	require.Equal(t, own.with(base).with(extra), n.kubeletLogins(), "a broken Secret keeps its last good entries")
	assert.Equal(t, good, pool.status().SyncedSecrets.Additional.ResourceVersion)

	additional.delete()
	s.eventually("the platform's entries stand alone", s.kubeletsHave(own.with(base)))
	pool.awaitCredentials(v1alpha1.ReasonAllSynced)

	platform.delete()
	pool.awaitCredentials(v1alpha1.ReasonSecretError, platform.name, "does not exist")
	s.Controller().Kill()
	additional.set(extra.config())
	s.eventually("a missing platform Secret keeps its entries", s.kubeletsHave(own.with(base).with(extra)))

	pool.set(func(spec *v1alpha1.BootcNodePoolSpec) { spec.GlobalPullSecret.Enabled = false })
	assert.Zero(t, pool.awaitCredentials(v1alpha1.ReasonNoCredentials).SyncedSecrets)
	content, err := n.Host.ReadFile(fakenode.KubeletConfig)
	require.NoError(t, err)
	assert.Equal(t, string(own.config()), string(content), "opting out restores the file")
	pool.delete()
	s.requireNoTrace()
	assert.True(t, s.undisturbed())
}

func TestTheOSImageComesThroughTheGlobalSecretBelowThePoolsOwn(t *testing.T) {
	s := newPrivateScene(t)
	platform, _ := s.nameGlobalSecrets()
	n := s.addNode()
	var refused sync.Map
	s.repository.Intercept(func(w http.ResponseWriter, request *http.Request) bool {
		// Only hosts ask for blobs.
		if !strings.Contains(request.URL.Path, "/blobs/") {
			return false
		}
		_, password, _ := request.BasicAuth()
		refused.Store(password, true)
		return sandbox.Refuse(http.StatusUnauthorized)(w, request)
	})
	s.push("2.0")
	pool := s.createPool(withGlobalSecret, withoutOwnSecret, withoutRestarts, paused)
	// After so many failures, a retry that waited for its turn would outlast the test's patience.
	for failures := 0; decide.Backoff(failures) <= patience; failures++ {
		platform.set(s.newPassword())
		s.eventually("the host tries the new password", func() bool {
			_, tried := refused.Load(s.passwords[len(s.passwords)-1])
			return tried
		})
	}
	n.awaitDegraded(v1alpha1.ReasonStagingFailed)
	s.repository.Intercept(nil)
	platform.set(s.newPassword())
	n.awaitActivity(v1alpha1.ReasonStaged)
	forPods := logins{s.Registry.Host: login(s.passwords[len(s.passwords)-1])}
	s.eventually("the kubelet's file has the global password", s.kubeletsHave(forPods))

	s.setSecret(s.newPassword())
	image := s.push("3.0")
	pool.set(secretRef(s.secret.Namespace, s.secret.Name))
	pool.refresh()
	pool.awaitStatus("has resolved the tag", func(status v1alpha1.BootcNodePoolStatus) bool { return status.TargetDigest == image.Digest })
	pool.set(resumed)
	pool.awaitDeployed(image)
	s.requireOneRebootEach("3.0")
	assert.Equal(t, forPods, n.kubeletLogins(), "a pool's own Secret is not for pods")

	// Without the value, the daemon's new pod has no mount of the kubelet's folder.
	require.NoError(t, s.Upgrade(s.ctx, s.values))
	s.eventually("removing the value withdraws the credentials", func() bool { return n.kubeletLogins() == nil })
	pool.delete()
	s.requireNoTrace()
	assert.Zero(t, s.kubeletRestarts())
}

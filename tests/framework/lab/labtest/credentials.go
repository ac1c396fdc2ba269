//go:build linux

package labtest

import (
	"crypto/rand"
	"encoding/json"
	"os"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"bootlace/controller/api/v1alpha1"
	"bootlace/tests/framework/fixtures"
)

// Login is an account at the lab's private registry, under one key of an auth file.
type Login struct{ Key, User, Password string }

// Auth returns the login as an auth file has it.
func (l Login) Auth() string { return fixtures.Auth(l.User, l.Password) }

type authFile struct {
	Auths map[string]authEntry `json:"auths"`
}

type authEntry struct {
	Auth string `json:"auth"`
}

func newAuthFile(logins []Login) authFile {
	file := authFile{Auths: map[string]authEntry{}}
	for _, login := range logins {
		file.Auths[login.Key] = authEntry{Auth: login.Auth()}
	}
	return file
}

// AuthFile returns the logins as `docker login` would write them.
func (c *Cluster) AuthFile(logins ...Login) []byte {
	c.t.Helper()
	content, err := json.MarshalIndent(newAuthFile(logins), "", "\t")
	require.NoError(c.t, err)
	return content
}

// NewLogin gives a user of the private registry a new password.
func (c *Cluster) NewLogin(key, user string) Login {
	c.t.Helper()
	login := Login{Key: key, User: user, Password: rand.Text()}
	require.NoError(c.t, c.PrivateRegistry.SetPassword(login.User, login.Password))
	return login
}

// Revoke removes the logins' users from the private registry.
func (c *Cluster) Revoke(logins ...Login) {
	c.t.Helper()
	for _, login := range logins {
		require.NoError(c.t, c.PrivateRegistry.SetPassword(login.User, ""))
	}
}

// Source is a pull Secret that a test has made.
type Source struct {
	v1alpha1.SecretReference
	// ResourceVersion is that of the last write.
	ResourceVersion string
	cluster         *Cluster
}

// CreateSource makes a pull Secret, which is deleted when the test ends.
func (c *Cluster) CreateSource(ref v1alpha1.SecretReference, logins ...Login) *Source {
	c.t.Helper()
	secret := fixtures.PullSecret(ref.Namespace, ref.Name, c.AuthFile(logins...))
	c.Create(secret)
	return &Source{SecretReference: ref, ResourceVersion: secret.ResourceVersion, cluster: c}
}

// Set edits the Secret in place, so that it holds these logins.
func (s *Source) Set(logins ...Login) {
	c := s.cluster
	c.t.Helper()
	secret := fixtures.PullSecret(s.Namespace, s.Name, c.AuthFile(logins...))
	require.NoError(c.t, c.Client.Update(c.ctx, secret))
	s.ResourceVersion = secret.ResourceVersion
}

// AwaitSynced waits as the rotation runbook does, until the pool's nodes use the
// source's last edit. Its role is "platform", "additional" or "pool".
func (p Pool) AwaitSynced(role string, source *Source) {
	c := p.cluster
	c.t.Helper()
	output, err := c.Kubectl(c.ctx, "wait", "bootcnodepool/"+p.Name, "--timeout="+c.Timeout.String(),
		"--for=jsonpath={.status.syncedSecrets."+role+".resourceVersion}="+source.ResourceVersion)
	require.NoError(c.t, err, output)
	c.Say("the nodes use the " + role + " Secret")
}

// AssertLogins asserts that an auth file holds exactly these logins, for root alone.
func AssertLogins(t require.TestingT, path string, logins ...Login) {
	content, err := os.ReadFile(path)
	require.NoError(t, err)
	var file authFile
	require.NoError(t, json.Unmarshal(content, &file))
	assert.Equal(t, newAuthFile(logins), file, path)
	info, err := os.Stat(path)
	require.NoError(t, err)
	assert.Equal(t, os.FileMode(0o600), info.Mode(), path)
}

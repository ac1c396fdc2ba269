//go:build linux

package labtest

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"os"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"bootlace/controller/api/v1alpha1"
	"bootlace/tests/framework/lab"
)

// Login is an account at the lab's private registry, under one key of an auth file.
type Login struct{ Key, User, Password string }

// Auth returns the login as an auth file has it.
func (l Login) Auth() string {
	return base64.StdEncoding.EncodeToString([]byte(l.User + ":" + l.Password))
}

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
	source := &Source{SecretReference: ref, cluster: c}
	secret := source.object(logins)
	require.NoError(c.t, c.Client.Create(c.ctx, secret))
	c.Cleanup(func(ctx context.Context) { assert.NoError(c.t, c.Client.Delete(ctx, secret)) })
	source.ResourceVersion = secret.ResourceVersion
	return source
}

// Set edits the Secret in place, so that it holds these logins.
func (s *Source) Set(logins ...Login) {
	c := s.cluster
	c.t.Helper()
	secret := s.object(logins)
	require.NoError(c.t, c.Client.Update(c.ctx, secret))
	s.ResourceVersion = secret.ResourceVersion
}

func (s *Source) object(logins []Login) *corev1.Secret {
	return &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Namespace: s.Namespace, Name: s.Name},
		Type:       corev1.SecretTypeDockerConfigJson,
		Data:       map[string][]byte{corev1.DockerConfigJsonKey: s.cluster.AuthFile(logins...)},
	}
}

// AwaitSynced waits as the rotation runbook does, until the pool's nodes use the
// source's last edit. Its role is "platform", "additional" or "pool".
func (p Pool) AwaitSynced(role string, source *Source) {
	c := p.cluster
	c.t.Helper()
	output, err := c.kubectl("wait", "bootcnodepool/"+p.Name, "--timeout="+c.Patience.String(),
		"--for=jsonpath={.status.syncedSecrets."+role+".resourceVersion}="+source.ResourceVersion)
	require.NoError(c.t, err, output)
	c.Say("the nodes use the " + role + " Secret")
}

// AssertKubeletLogins asserts that the node's config.json holds exactly these logins, for root alone.
func AssertKubeletLogins(t require.TestingT, node *lab.Node, logins ...Login) {
	AssertLogins(t, node.KubeletCredentials(), logins...)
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

// StartPod starts a pod of the image on a node, with no imagePullSecrets. It is deleted when the test ends.
func (c *Cluster) StartPod(node *lab.Node, image string, changes ...func(*corev1.PodSpec)) *corev1.Pod {
	c.t.Helper()
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, GenerateName: node.Name + "-"},
		Spec:       corev1.PodSpec{NodeName: node.Name, Containers: []corev1.Container{{Name: "main", Image: image}}},
	}
	for _, change := range changes {
		change(&pod.Spec)
	}
	require.NoError(c.t, c.Client.Create(c.ctx, pod))
	c.Cleanup(func(ctx context.Context) { assert.NoError(c.t, client.IgnoreNotFound(c.Client.Delete(ctx, pod))) })
	return pod
}

// AwaitRunning waits until the pods' containers run, and updates the objects.
func (c *Cluster) AwaitRunning(pods ...*corev1.Pod) {
	c.t.Helper()
	c.Await("the pods run", func(t *assert.CollectT) {
		for _, pod := range pods {
			assert.NotNil(t, c.Container(t, pod).State.Running, "%s: %v", pod.Name, pod.Status.ContainerStatuses)
		}
	})
}

// Container reads the pod again, and returns the status of its one container.
func (c *Cluster) Container(t require.TestingT, pod *corev1.Pod) corev1.ContainerStatus {
	require.NoError(t, c.Client.Get(c.ctx, client.ObjectKeyFromObject(pod), pod))
	require.Len(t, pod.Status.ContainerStatuses, 1)
	return pod.Status.ContainerStatuses[0]
}

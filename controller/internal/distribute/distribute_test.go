package distribute

import (
	"context"
	"fmt"
	"os"
	"sync/atomic"
	"testing"

	"github.com/go-logr/logr"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"bootlace/controller/api/pullsecret"
	"bootlace/controller/internal/registry"
	"bootlace/controller/options"
	"bootlace/tests/framework/apiserver"
)

var server apiserver.Server

func TestMain(m *testing.M) { os.Exit(server.Run(m)) }

// fixture runs one part of a Distributor. The Tenant's namespace is the daemon's.
type fixture struct {
	*apiserver.Tenant
	t       *testing.T
	log     logr.Logger
	stop    func()
	changes atomic.Int64
}

// try stands for registries that take every login.
func (*fixture) try(context.Context, registry.Change) registry.Finding { return registry.Finding{} }

// keyed returns a hash as the daemons see it, who mount that Secret.
func (f *fixture) keyed(t require.TestingT, secret, hash string) string {
	if hash == "" {
		return ""
	}
	key := f.getSecret(t, f.Namespace, secret).Data[pullsecret.HashKey]
	require.Len(t, key, hashKeySize)
	return pullsecret.Keyed(key, hash)
}

// newFixture permits the publishing of one object.
func newFixture(t *testing.T, resource, name string) *fixture {
	t.Parallel()
	return &fixture{Tenant: server.Tenant(t, resource, name), t: t, stop: func() {}}
}

func (f *fixture) env(opts options.Options) env {
	opts.DaemonNamespace, opts.DaemonServiceAccount = f.Namespace, apiserver.Owner
	return env{api: f.User, log: f.log, options: opts, try: f.try, changed: func() { f.changes.Add(1) }}
}

// run replaces the part that runs, as a restart of the controller does.
func (f *fixture) run(part func(context.Context)) {
	f.stop()
	f.stop = apiserver.Start(f.t, func(ctx context.Context) error { part(ctx); return nil })
}

func (f *fixture) putSecret(namespace, name, key, value string) {
	secrets := f.Admin.CoreV1().Secrets(namespace)
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: name}, Data: files{key: []byte(value)}}
	_, err := secrets.Update(f.t.Context(), secret, metav1.UpdateOptions{})
	if apierrors.IsNotFound(err) {
		_, err = secrets.Create(f.t.Context(), secret, metav1.CreateOptions{})
	}
	require.NoError(f.t, err)
}

func (f *fixture) getSecret(t require.TestingT, namespace, name string) *corev1.Secret {
	secret, err := f.Admin.CoreV1().Secrets(namespace).Get(f.t.Context(), name, metav1.GetOptions{})
	require.NoError(t, err)
	return secret
}

func (f *fixture) deleteSecret(namespace, name string) {
	require.NoError(f.t, f.Admin.CoreV1().Secrets(namespace).Delete(f.t.Context(), name, metav1.DeleteOptions{}))
}

func loginAt(host, password string) string {
	return fmt.Sprintf(`{"auths":{%q:{"username":"u","password":%q}}}`, host, password)
}

func login(password string) string { return loginAt("r.example", password) }

// assertProblem checks for a part of a problem, or that there is none.
func assertProblem(t assert.TestingT, want, problem string) {
	assert.Contains(t, problem, want)
	assert.Equal(t, want == "", problem == "", problem)
}

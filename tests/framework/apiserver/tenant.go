package apiserver

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
)

// Owner is the ServiceAccount that each Tenant's namespace has.
const Owner = "daemon"

// Server is the API server that a package's tests share.
type Server struct{ config *rest.Config }

// Run starts the server, runs the tests and stops it. It is for TestMain.
func (s *Server) Run(m *testing.M) int {
	dir, err := os.MkdirTemp("", "bootlace-test-")
	defer os.RemoveAll(dir)
	var plane *ControlPlane
	if err == nil {
		plane, err = StartControlPlane(context.Background(), dir, Options{})
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	defer plane.Stop()
	s.config = plane.Config
	return m.Run()
}

// Tenant is one test's namespace, and a user of its own with only what Grant gives it.
type Tenant struct {
	Namespace   string
	Admin, User kubernetes.Interface
	// Writes counts the User's requests other than reads.
	Writes atomic.Int64

	t *testing.T
}

// Tenant makes a namespace in which the user may keep one object of that
// resource and name, as the chart permits the controller.
func (s *Server) Tenant(t *testing.T, resource, name string) *Tenant {
	tenant := &Tenant{t: t, Admin: kubernetes.NewForConfigOrDie(s.config)}
	tenant.Namespace = tenant.NewNamespace()
	config := rest.CopyConfig(s.config)
	config.Impersonate.UserName = tenant.Namespace
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return writeCounter{next, &tenant.Writes} })
	tenant.User = kubernetes.NewForConfigOrDie(config)

	tenant.CreateOwner()
	tenant.Grant(tenant.Namespace, "owner", Rule("serviceaccounts", []string{"get"}, Owner))
	tenant.Grant(tenant.Namespace, "read", Rule(resource, Read, name))
	tenant.Grant(tenant.Namespace, "write", Rule(resource, Write, name))
	return tenant
}

// The verbs of a reader and of a writer.
var (
	Read  = []string{"get", "list", "watch"}
	Write = []string{"create", "patch", "update"}
)

// Rule permits verbs on a core resource, limited to names if there are any.
func Rule(resource string, verbs []string, names ...string) rbacv1.PolicyRule {
	return rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{resource}, Verbs: verbs, ResourceNames: names}
}

// NewNamespace makes another namespace.
func (n *Tenant) NewNamespace() string {
	namespace, err := n.Admin.CoreV1().Namespaces().Create(n.t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{GenerateName: "test-"}}, metav1.CreateOptions{})
	require.NoError(n.t, err)
	return namespace.Name
}

// CreateOwner makes the ServiceAccount.
func (n *Tenant) CreateOwner() *corev1.ServiceAccount {
	account, err := n.Admin.CoreV1().ServiceAccounts(n.Namespace).Create(n.t.Context(), &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: Owner}}, metav1.CreateOptions{})
	require.NoError(n.t, err)
	return account
}

// Grant gives the user a Role.
func (n *Tenant) Grant(namespace, role string, rule rbacv1.PolicyRule) {
	meta := metav1.ObjectMeta{Name: role}
	_, err := n.Admin.RbacV1().Roles(namespace).Create(n.t.Context(), &rbacv1.Role{ObjectMeta: meta, Rules: []rbacv1.PolicyRule{rule}}, metav1.CreateOptions{})
	require.NoError(n.t, err)
	_, err = n.Admin.RbacV1().RoleBindings(namespace).Create(n.t.Context(), &rbacv1.RoleBinding{
		ObjectMeta: meta,
		RoleRef:    rbacv1.RoleRef{Kind: "Role", Name: role},
		Subjects:   []rbacv1.Subject{{Kind: rbacv1.UserKind, Name: n.Namespace}},
	}, metav1.CreateOptions{})
	require.NoError(n.t, err)
}

// Revoke undoes Grant.
func (n *Tenant) Revoke(namespace, role string) {
	require.NoError(n.t, n.Admin.RbacV1().RoleBindings(namespace).Delete(n.t.Context(), role, metav1.DeleteOptions{}))
	require.NoError(n.t, n.Admin.RbacV1().Roles(namespace).Delete(n.t.Context(), role, metav1.DeleteOptions{}))
}

// Start runs a component until stop is called or the test ends.
func Start(t *testing.T, start func(context.Context) error) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() { assert.NoError(t, start(ctx)) })
	stop = func() { cancel(); running.Wait() }
	t.Cleanup(stop)
	return stop
}

// Eventually waits until check passes.
func Eventually(t *testing.T, check func(*assert.CollectT)) {
	t.Helper()
	require.EventuallyWithT(t, check, time.Minute, 20*time.Millisecond)
}

type writeCounter struct {
	next   http.RoundTripper
	writes *atomic.Int64
}

func (c writeCounter) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.Method != http.MethodGet {
		c.writes.Add(1)
	}
	return c.next.RoundTrip(request)
}

package apiserver

import (
	"context"
	"errors"
	"os/exec"
	"path/filepath"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"bootlace/controller/api/v1alpha1"
	"bootlace/tests/framework/fixtures/pki"
)

// Admin is an administrator's way into a cluster: the sandbox, the lab or a bare API server.
type Admin struct {
	Config *rest.Config
	// Client has no cache.
	Client client.Client
	// Kubeconfig is the path of a file with Config, and KubectlPath that of a kubectl of the cluster's version.
	Kubeconfig, KubectlPath string
}

// NewAdmin writes a kubeconfig for the API server at address, which trusts ca. bin is kubectl's folder.
func NewAdmin(kubeconfig, address string, ca *pki.CA, bin string) (admin Admin, err error) {
	admin = Admin{Kubeconfig: kubeconfig, KubectlPath: filepath.Join(bin, "kubectl")}
	kinds := runtime.NewScheme()
	err = errors.Join(scheme.AddToScheme(kinds), v1alpha1.AddToScheme(kinds), WriteKubeconfig(kubeconfig, address, ca, "admin", "system:masters"))
	if err != nil {
		return admin, err
	}
	if admin.Config, err = clientcmd.BuildConfigFromFlags("", kubeconfig); err != nil {
		return admin, err
	}
	admin.Config.QPS, admin.Config.WarningHandler = -1, rest.NoWarnings{}
	admin.Client, err = client.New(admin.Config, client.Options{Scheme: kinds})
	return admin, err
}

// WriteKubeconfig saves a user's way into the API server at address.
func WriteKubeconfig(path, address string, ca *pki.CA, user string, groups ...string) error {
	login, err := ca.Client(user, groups...)
	if err != nil {
		return err
	}
	const name = "bootlace"
	return clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{name: {Server: "https://" + address, CertificateAuthorityData: ca.CertPEM}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{name: {ClientCertificateData: login.CertPEM, ClientKeyData: login.KeyPEM}},
		Contexts:       map[string]*clientcmdapi.Context{name: {Cluster: name, AuthInfo: name}},
		CurrentContext: name,
	}, path)
}

// Kubectl runs the real program, and returns all its output. It keeps no cache, since CRDs come and go.
func (a Admin) Kubectl(ctx context.Context, args ...string) (string, error) {
	flags := []string{"--kubeconfig=" + a.Kubeconfig, "--cache-dir="}
	output, err := exec.CommandContext(ctx, a.KubectlPath, append(flags, args...)...).CombinedOutput()
	return string(output), err
}

// CreateNamespaces makes those that do not exist.
func (a Admin) CreateNamespaces(ctx context.Context, names ...string) error {
	for _, name := range names {
		err := a.Client.Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}})
		if client.IgnoreAlreadyExists(err) != nil {
			return err
		}
	}
	return nil
}

// Put creates an object, or replaces the one of that name.
func (a Admin) Put(ctx context.Context, object client.Object) error {
	err := a.Client.Create(ctx, object)
	if apierrors.IsAlreadyExists(err) {
		return a.Client.Update(ctx, object)
	}
	return err
}

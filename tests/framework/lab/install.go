//go:build linux

package lab

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"helm.sh/helm/v3/pkg/storage/driver"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"bootlace/controller/api/v1alpha1"
	"bootlace/hack/chart"
	"bootlace/tests/framework/fixtures"
)

// Namespace is where the lab installs Bootlace.
const Namespace = "bootlace-system"

var (
	// Release is the lab's Helm release.
	Release = chart.Release{Name: "bootlace", Namespace: Namespace}
	// Controller names the release's Deployment, and the Lease of its leader.
	Controller = client.ObjectKey{Namespace: Namespace, Name: "bootlace-controller"}

	trustedCA = chart.TrustedCA{ConfigMap: "registry-ca", Key: "ca.crt"}
)

// Complete adds the image of this source tree and the CAs of OS images to the values, and makes the namespaces that they list.
func (l *Lab) Complete(ctx context.Context, values *chart.Values) (err error) {
	fmt.Fprintln(l.progress, "Building the image")
	if values.Image, err = l.PushBootlace(ctx, l.PublicRegistry); err != nil {
		return err
	}
	values.TrustedCA = trustedCA
	namespaces := slices.Concat([]string{Namespace}, values.PullSecretNamespaces, values.HookNamespaces)
	return errors.Join(l.CreateNamespaces(ctx, namespaces...), l.PutTrustedCA(ctx))
}

// Install completes the values, installs the chart with them, and waits for the controller.
func (l *Lab) Install(ctx context.Context, values *chart.Values) error {
	if err := l.Complete(ctx, values); err != nil {
		return err
	}
	if err := l.Apply(ctx, *values); err != nil {
		return err
	}
	return l.AwaitController(ctx)
}

// Apply does what `helm upgrade --install` does with this source tree's chart. It waits for no pod.
func (l *Lab) Apply(ctx context.Context, values chart.Values) error {
	source, err := chart.LoadSource()
	if err != nil {
		return err
	}
	if _, err = source.Upgrade(ctx, l.Config, Release, values); errors.Is(err, driver.ErrNoDeployedReleases) {
		_, err = source.Install(ctx, l.Config, Release, values)
	}
	return err
}

// PutTrustedCA writes the present CAs of OSRegistry and PublicRegistry to the ConfigMap that Complete names.
func (l *Lab) PutTrustedCA(ctx context.Context) error {
	return l.Put(ctx, &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Namespace: Namespace, Name: trustedCA.ConfigMap},
		Data:       map[string]string{trustedCA.Key: string(l.OSRegistry.CA.CertPEM) + string(l.PublicRegistry.CA.CertPEM)},
	})
}

// ApplyLogin gives a user of the registries a password, and writes both to a pull
// Secret. It makes the Secret's namespace if need be.
func (l *Lab) ApplyLogin(ctx context.Context, secret v1alpha1.SecretReference, user, password string, registries ...*Registry) error {
	errs := []error{l.CreateNamespaces(ctx, secret.Namespace)}
	var hosts []string
	for _, registry := range registries {
		errs, hosts = append(errs, registry.SetPassword(user, password)), append(hosts, registry.Host)
	}
	login := fixtures.PullSecret(secret.Namespace, secret.Name, fixtures.DockerConfig(user, password, hosts...))
	return errors.Join(append(errs, l.Put(ctx, login))...)
}

// AwaitController waits until the controller's Deployment has rolled out.
func (l *Lab) AwaitController(ctx context.Context) error {
	return l.await(ctx, func(ctx context.Context) error {
		var deployment appsv1.Deployment
		if err := l.Client.Get(ctx, Controller, &deployment); err != nil {
			return err
		}
		status, wanted := deployment.Status, *deployment.Spec.Replicas
		if status.ObservedGeneration < deployment.Generation ||
			status.Replicas != wanted || status.UpdatedReplicas != wanted || status.AvailableReplicas != wanted {
			return fmt.Errorf("the controller is not available: its logs are in %s", l.dir.PodLogs("*"))
		}
		var pods corev1.PodList
		err := l.Client.List(ctx, &pods, client.MatchingLabels(deployment.Spec.Selector.MatchLabels))
		if err == nil && len(pods.Items) != int(wanted) {
			return errors.New("an old pod of the controller is still there")
		}
		return err
	})
}

//go:build linux

package lab

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	applycorev1 "k8s.io/client-go/applyconfigurations/core/v1"

	"bootlace/controller/api/v1alpha1"
	"bootlace/hack/chart"
	"bootlace/hack/image"
)

// Namespace is where the lab installs Bootlace.
const Namespace = "bootlace-system"

// Release is the lab's Helm release.
var Release = chart.Release{Name: "bootlace", Namespace: Namespace}

var applyOptions = metav1.ApplyOptions{FieldManager: "lab", Force: true}

// Install builds Bootlace from this source tree and installs its chart, with
// OSRegistry's CA as trustedCA. It returns the values that it used, once the
// controller is available.
func (l *Lab) Install(ctx context.Context, pullSecretNamespaces ...string) (chart.Values, error) {
	values := chart.Values{PullSecretNamespaces: pullSecretNamespaces}
	err := l.InstallWith(ctx, &values)
	return values, err
}

// InstallWith is Install, for other values too. It adds the image and the CA to them.
func (l *Lab) InstallWith(ctx context.Context, values *chart.Values) (err error) {
	fmt.Fprintln(l.progress, "Building the image, and installing the chart")
	for _, namespace := range values.PullSecretNamespaces {
		if err := l.ApplyNamespace(ctx, namespace); err != nil {
			return err
		}
	}
	if values.Image, err = l.PushBootlace(ctx, l.PublicRegistry, l.source); err != nil {
		return err
	}
	if values.TrustedCA, err = l.ApplyTrustedCA(ctx); err != nil {
		return err
	}
	source, err := chart.LoadSource()
	if err != nil {
		return err
	}
	if _, err := source.Install(ctx, l.Config, Release, *values); err != nil {
		return err
	}
	return l.AwaitController(ctx)
}

// PushBootlace builds the image from a source tree and pushes it. It returns the values that run it.
func (l *Lab) PushBootlace(ctx context.Context, registry *Registry, source string) (chart.Image, error) {
	built, err := image.Bootlace(source).Image(ctx, image.Native())
	if err != nil {
		return chart.Image{}, err
	}
	digest, err := registry.Push(ctx, "bootlace:lab", built)
	return chart.Image{Repository: registry.Host + "/bootlace", Tag: digest}, err
}

// ApplyTrustedCA puts OSRegistry's CA in a ConfigMap in Namespace. It returns the values that name it.
func (l *Lab) ApplyTrustedCA(ctx context.Context) (chart.TrustedCA, error) {
	values := chart.TrustedCA{ConfigMap: "registry-ca", Key: "ca.crt"}
	if err := l.ApplyNamespace(ctx, Namespace); err != nil {
		return values, err
	}
	bundle := applycorev1.ConfigMap(values.ConfigMap, Namespace).WithData(map[string]string{values.Key: string(l.OSRegistry.CA.CertPEM)})
	_, err := l.client.CoreV1().ConfigMaps(Namespace).Apply(ctx, bundle, applyOptions)
	return values, err
}

// ApplyNamespace makes a namespace, unless it exists.
func (l *Lab) ApplyNamespace(ctx context.Context, name string) error {
	_, err := l.client.CoreV1().Namespaces().Apply(ctx, applycorev1.Namespace(name), applyOptions)
	return err
}

// ApplyLogin gives a user of the registries a password, and writes both to a pull
// Secret. It makes the Secret's namespace if need be.
func (l *Lab) ApplyLogin(ctx context.Context, secret v1alpha1.SecretReference, user, password string, registries ...*Registry) error {
	var hosts []string
	for _, registry := range registries {
		if err := registry.SetPassword(user, password); err != nil {
			return err
		}
		hosts = append(hosts, registry.Host)
	}
	if err := l.ApplyNamespace(ctx, secret.Namespace); err != nil {
		return err
	}
	login := applycorev1.Secret(secret.Name, secret.Namespace).
		WithType(corev1.SecretTypeDockerConfigJson).
		WithData(map[string][]byte{corev1.DockerConfigJsonKey: dockerConfig(user, password, hosts...)})
	_, err := l.client.CoreV1().Secrets(secret.Namespace).Apply(ctx, login, applyOptions)
	return err
}

// AwaitController waits until the controller's Deployment has rolled out.
func (l *Lab) AwaitController(ctx context.Context) error {
	selector := metav1.ListOptions{LabelSelector: v1alpha1.ComponentLabel + "=" + v1alpha1.ComponentController}
	return l.await(ctx, func(ctx context.Context) error {
		list, err := l.client.AppsV1().Deployments(Namespace).List(ctx, selector)
		if err != nil {
			return err
		}
		if len(list.Items) != 1 {
			return fmt.Errorf("%s has %d Deployments of the controller", Namespace, len(list.Items))
		}
		deployment := list.Items[0]
		status, wanted := deployment.Status, *deployment.Spec.Replicas
		if status.ObservedGeneration < deployment.Generation ||
			status.Replicas != wanted || status.UpdatedReplicas != wanted || status.AvailableReplicas != wanted {
			return fmt.Errorf("the controller is not available: its logs are in %s", l.dir.PodLogs("*"))
		}
		pods, err := l.client.CoreV1().Pods(Namespace).List(ctx, selector)
		if err == nil && len(pods.Items) != int(wanted) {
			return errors.New("an old pod of the controller is still there")
		}
		return err
	})
}

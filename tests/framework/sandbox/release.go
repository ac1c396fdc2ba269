package sandbox

import (
	"cmp"
	"context"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"bootlace/controller/api/cabundle"
	"bootlace/hack/chart"
)

const (
	// Namespace is the release's.
	Namespace = "bootlace-system"
	// RegistryCA is the ConfigMap, in Namespace, with the registry's CA: a value for trustedCA.configMap.
	RegistryCA = "registry-ca"
)

// Release is the sandbox's one installation of the chart.
var Release = chart.Release{Name: "bootlace", Namespace: Namespace}

// Install makes the ConfigMap RegistryCA and each namespace that the values name,
// installs the source tree's chart, and waits until the controller is started.
func (c *Cluster) Install(ctx context.Context, values chart.Values) error {
	manifest, err := c.Apply(ctx, values)
	if err != nil {
		return err
	}
	return c.awaitController(ctx, manifest)
}

// Apply is Install without the wait, for a cluster that runs no controller by itself.
func (c *Cluster) Apply(ctx context.Context, values chart.Values) (*chart.Manifest, error) {
	namespaces := slices.Concat([]string{Namespace, cmp.Or(values.Daemon.Namespace, Namespace)}, values.PullSecretNamespaces, values.HookNamespaces)
	if err := c.CreateNamespaces(ctx, namespaces...); err != nil {
		return nil, err
	}
	ca := &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Namespace: Namespace, Name: RegistryCA},
		Data:       map[string]string{cabundle.Key: string(c.Registry.CA.CertPEM)},
	}
	if err := c.Put(ctx, ca); err != nil {
		return nil, err
	}
	source, err := chart.LoadSource()
	if err != nil {
		return nil, err
	}
	return source.Install(ctx, c.Config, Release, values)
}

// Upgrade replaces the release's values, and waits until the controller is started with them.
func (c *Cluster) Upgrade(ctx context.Context, values chart.Values) error {
	source, err := chart.LoadSource()
	if err != nil {
		return err
	}
	manifest, err := source.Upgrade(ctx, c.Config, Release, values)
	if err != nil {
		return err
	}
	return c.awaitController(ctx, manifest)
}

func (c *Cluster) awaitController(ctx context.Context, manifest *chart.Manifest) error {
	key := client.ObjectKeyFromObject(chart.Objects[*appsv1.Deployment](manifest)[0])
	return await(ctx, "the controller", func(ctx context.Context) (bool, error) {
		var deployment appsv1.Deployment
		err := c.Client.Get(ctx, key, &deployment)
		return deployment.Status.ObservedGeneration == deployment.Generation, err
	})
}

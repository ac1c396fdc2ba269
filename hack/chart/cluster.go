package chart

import (
	"context"
	"errors"
	"fmt"
	"time"

	"helm.sh/helm/v3/pkg/action"
	helmchart "helm.sh/helm/v3/pkg/chart"
	"helm.sh/helm/v3/pkg/chartutil"
	"helm.sh/helm/v3/pkg/release"
	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	crdclient "k8s.io/apiextensions-apiserver/pkg/client/clientset/clientset/typed/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/discovery/cached/memory"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/restmapper"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

const (
	// skipOpenAPI saves seconds on each call. Helm parses the server's OpenAPI documents
	// only to learn that it knows field validation, and then checks nothing itself.
	skipOpenAPI = true
	// maxHistory is small, since Helm unpacks every revision that it keeps, at each upgrade.
	maxHistory = 2
)

// Install does what `helm install --create-namespace` does. It waits until the
// CRDs are served, but not for pods.
func (c *Chart) Install(ctx context.Context, config *rest.Config, target Release, settings Settings) (*Manifest, error) {
	return c.apply(ctx, config, target, settings, func(helm *action.Configuration, loaded *helmchart.Chart, values chartutil.Values) (*release.Release, error) {
		install := action.NewInstall(helm)
		install.ReleaseName, install.Namespace, install.CreateNamespace = target.Name, target.Namespace, true
		install.DisableOpenAPIValidation = skipOpenAPI
		return install.RunWithContext(ctx, loaded, values)
	})
}

// Upgrade does what `helm upgrade --reset-values` does: settings replace the
// release's values. It waits as Install does.
func (c *Chart) Upgrade(ctx context.Context, config *rest.Config, target Release, settings Settings) (*Manifest, error) {
	return c.apply(ctx, config, target, settings, func(helm *action.Configuration, loaded *helmchart.Chart, values chartutil.Values) (*release.Release, error) {
		upgrade := action.NewUpgrade(helm)
		upgrade.Namespace, upgrade.ResetValues = target.Namespace, true
		upgrade.DisableOpenAPIValidation, upgrade.MaxHistory = skipOpenAPI, maxHistory
		return upgrade.RunWithContext(ctx, target.Name, loaded, values)
	})
}

// Uninstall does what `helm uninstall` does.
func Uninstall(config *rest.Config, target Release) error { return uninstall(config, target, false) }

// UninstallWithoutHooks is Uninstall with --no-hooks, which no pool can stop.
func UninstallWithoutHooks(config *rest.Config, target Release) error {
	return uninstall(config, target, true)
}

func uninstall(config *rest.Config, target Release, noHooks bool) error {
	helm, err := connect(config, target)
	if err != nil {
		return err
	}
	removal := action.NewUninstall(helm)
	removal.DeletionPropagation, removal.DisableHooks = "background", noHooks
	if _, err := removal.Run(target.Name); err != nil {
		return fmt.Errorf("helm uninstall: %w", err)
	}
	return nil
}

// apply runs one of Helm's actions, and waits until the CRDs are served.
func (c *Chart) apply(ctx context.Context, config *rest.Config, target Release, settings Settings,
	run func(*action.Configuration, *helmchart.Chart, chartutil.Values) (*release.Release, error),
) (*Manifest, error) {
	loaded, values, chartErr := c.prepare(settings)
	helm, err := connect(config, target)
	if err := errors.Join(chartErr, err); err != nil {
		return nil, err
	}
	applied, err := run(helm, loaded, values)
	if err != nil {
		return nil, fmt.Errorf("helm: %w", err)
	}
	manifest, err := decode(applied)
	if err != nil {
		return nil, err
	}
	client, err := crdclient.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	for _, crd := range Objects[*apiextensionsv1.CustomResourceDefinition](manifest) {
		established := func(ctx context.Context) (bool, error) {
			live, err := client.CustomResourceDefinitions().Get(ctx, crd.Name, metav1.GetOptions{})
			return err == nil && apihelpers.IsCRDConditionTrue(live, apiextensionsv1.Established), err
		}
		if err := wait.PollUntilContextTimeout(ctx, 100*time.Millisecond, 2*time.Minute, true, established); err != nil {
			return nil, fmt.Errorf("waiting for CRD %s: %w", crd.Name, err)
		}
	}
	return manifest, nil
}

func connect(config *rest.Config, target Release) (*action.Configuration, error) {
	client, err := discovery.NewDiscoveryClientForConfig(config)
	if err != nil {
		return nil, err
	}
	helm := &action.Configuration{}
	getter := clientGetter{config: config, discovery: memory.NewMemCacheClient(client), namespace: target.Namespace}
	return helm, helm.Init(getter, target.Namespace, "secret", discard)
}

// clientGetter gives Helm one cluster, and keeps it from the user's kubeconfig.
type clientGetter struct {
	config    *rest.Config
	discovery discovery.CachedDiscoveryInterface
	namespace string
}

func (g clientGetter) ToRESTConfig() (*rest.Config, error) { return rest.CopyConfig(g.config), nil }

func (g clientGetter) ToDiscoveryClient() (discovery.CachedDiscoveryInterface, error) {
	return g.discovery, nil
}

func (g clientGetter) ToRESTMapper() (meta.RESTMapper, error) {
	return restmapper.NewDeferredDiscoveryRESTMapper(g.discovery), nil
}

func (g clientGetter) ToRawKubeConfigLoader() clientcmd.ClientConfig {
	overrides := &clientcmd.ConfigOverrides{Context: clientcmdapi.Context{Namespace: g.namespace}}
	return clientcmd.NewDefaultClientConfig(clientcmdapi.Config{}, overrides)
}

package distribute

import (
	"context"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"

	"bootlace/controller/api/proxy"
	"bootlace/controller/process"
)

const openShiftAPI = "/apis/config.openshift.io/v1"

var proxyKind = kind{name: "Proxy", resource: "proxies", path: openShiftAPI}

// The clientset decodes a Proxy as unstructured, which saves linking OpenShift's types.
func init() {
	version := schema.GroupVersion{Group: "config.openshift.io", Version: "v1"}
	scheme.Scheme.AddKnownTypeWithName(version.WithKind("Proxy"), &unstructured.Unstructured{})
	scheme.Scheme.AddKnownTypeWithName(version.WithKind("ProxyList"), &unstructured.UnstructuredList{})
}

// decodeProxy reads the status, which unlike the spec exempts the cluster's own addresses.
func decodeProxy(from *unstructured.Unstructured) *object {
	status := func(field string) string {
		value, _, _ := unstructured.NestedString(from.Object, "status", field) // Its schema allows only a string.
		return value
	}
	settings := proxy.Settings{HTTPProxy: status("httpProxy"), HTTPSProxy: status("httpsProxy"), NoProxy: status("noProxy")}
	return &object{ObjectMeta: metav1.ObjectMeta{ResourceVersion: from.GetResourceVersion()}, files: settings.Data()}
}

// openShift follows OpenShift's Proxy, in a cluster that may not serve it.
type openShift struct {
	api rest.Interface
	// absent is whether the cluster was last seen not to serve that API.
	absent bool
}

func (*openShift) String() string { return `the Proxy "cluster" (config.openshift.io)` }

// follow observes the Proxy, or that the cluster has no such API.
func (o *openShift) follow(ctx context.Context, observe func(*object)) error {
	var resources metav1.APIResourceList
	err := o.api.Get().AbsPath(openShiftAPI).Timeout(requestTimeout).Do(ctx).Into(&resources)
	// Once the API is known to be absent, a failure to ask again is not reported.
	if err != nil && !apierrors.IsNotFound(err) && !o.absent {
		return err
	}
	o.absent = !slices.ContainsFunc(resources.APIResources, func(r metav1.APIResource) bool { return r.Name == proxyKind.resource })
	if !o.absent {
		return store{api: o.api, kind: proxyKind, name: "cluster"}.follow(ctx, observe)
	}
	observe(nil)
	process.Sleep(ctx, recheckInterval)
	return nil
}

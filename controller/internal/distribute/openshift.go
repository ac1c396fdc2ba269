package distribute

import (
	"context"
	"encoding/json"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"bootlace/controller/api/proxy"
)

const (
	openShiftAPI  = "/apis/config.openshift.io/v1"
	proxyResource = "proxies"
)

// openShift follows the status of OpenShift's Proxy, which unlike its spec exempts the cluster's own addresses.
type openShift struct {
	api rest.Interface
	// absent is whether the cluster was last seen not to serve that API.
	absent bool
}

type proxyList struct {
	Metadata metav1.ListMeta `json:"metadata"`
	Items    []struct {
		Metadata metav1.ObjectMeta `json:"metadata"`
		Status   struct {
			HTTPProxy  string `json:"httpProxy"`
			HTTPSProxy string `json:"httpsProxy"`
			NoProxy    string `json:"noProxy"`
		} `json:"status"`
	} `json:"items"`
}

func (*openShift) String() string { return `the Proxy "cluster" (config.openshift.io)` }

// follow observes the Proxy, or that the cluster has no such API, and returns when that may have changed.
func (o *openShift) follow(ctx context.Context, observe func(*object)) error {
	resources, err := fetch[metav1.APIResourceList](ctx, o.api.Get().AbsPath(openShiftAPI))
	// Once the API is known to be absent, a failure to ask again is not reported.
	if err != nil && !apierrors.IsNotFound(err) && !o.absent {
		return err
	}
	o.absent = !slices.ContainsFunc(resources.APIResources, func(r metav1.APIResource) bool { return r.Name == proxyResource })
	if o.absent {
		observe(nil)
		sleep(ctx, recheckInterval)
		return nil
	}

	list, err := fetch[proxyList](ctx, o.byName())
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, recheckInterval)
	defer cancel()
	events, err := o.byName().Param("watch", "true").Param("resourceVersion", list.Metadata.ResourceVersion).Stream(ctx)
	if err != nil {
		return err
	}
	defer events.Close()

	// As in store.follow, the list counts only once the watch is open.
	if len(list.Items) == 0 {
		observe(nil)
	} else {
		observe(&object{ObjectMeta: list.Items[0].Metadata, files: proxy.Settings(list.Items[0].Status).Data()})
	}
	// Whether an event begins or the watch ends, the next list shows the result.
	_, _ = events.Read(make([]byte, 1))
	return nil
}

func (o *openShift) byName() *rest.Request {
	return o.api.Get().AbsPath(openShiftAPI, proxyResource).Param("fieldSelector", "metadata.name=cluster").SetHeader("Accept", "application/json")
}

func fetch[T metav1.APIResourceList | proxyList](ctx context.Context, request *rest.Request) (answer T, err error) {
	text, err := request.SetHeader("Accept", "application/json").Timeout(requestTimeout).DoRaw(ctx)
	if err == nil {
		err = json.Unmarshal(text, &answer)
	}
	return answer, err
}

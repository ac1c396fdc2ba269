package scale

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"

	"bootlace/tests/framework/fixtures/osimage"
)

// heartbeatInterval is how often a kubelet posts a status that has not changed.
const heartbeatInterval = 5 * time.Minute

// fleet plays the kubelets and daemons of all nodes.
type fleet struct {
	nodes      corev1client.NodeInterface
	bootcNodes *bootcNodes
	hosts      []*host
	began      metav1.Time
}

func startFleet(ctx context.Context, abort context.CancelCauseFunc, config *rest.Config, size int, image osimage.Pushed) (f *fleet, err error) {
	f = &fleet{began: metav1.Now()}
	if f.nodes, err = nodeClient(config); err != nil {
		return nil, err
	}
	if f.bootcNodes, err = watchBootcNodes(ctx, config, size); err != nil {
		return nil, err
	}
	for i := range size {
		h := newHost(f, i, image.Reference)
		f.hosts = append(f.hosts, h)
		go func() { abort(h.run(ctx)) }()
	}
	go func() { abort(f.beat(ctx)) }()
	return f, nil
}

func nodeClient(config *rest.Config) (corev1client.NodeInterface, error) {
	config = rest.CopyConfig(config)
	config.QPS, config.ContentType = -1, runtime.ContentTypeProtobuf
	core, err := corev1client.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	return core.Nodes(), nil
}

// beat spreads the heartbeats evenly.
func (f *fleet) beat(ctx context.Context) error {
	ticker := time.NewTicker(heartbeatInterval / time.Duration(len(f.hosts)))
	defer ticker.Stop()
	for i := 0; ; i++ {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-ticker.C:
			f.hosts[i%len(f.hosts)].heartbeat.Notify()
		}
	}
}

// postStatus is a kubelet's patch of its Node.
func (f *fleet) postStatus(ctx context.Context, name, bootID string) (*corev1.Node, error) {
	var patch struct {
		Status struct {
			Conditions []corev1.NodeCondition `json:"conditions"`
			NodeInfo   struct {
				BootID string `json:"bootID"`
			} `json:"nodeInfo"`
		} `json:"status"`
	}
	patch.Status.Conditions, patch.Status.NodeInfo.BootID = conditionsAt(metav1.Now(), f.began), bootID
	body, err := json.Marshal(patch)
	if err != nil {
		return nil, err
	}
	return f.nodes.Patch(ctx, name, types.StrategicMergePatchType, body, metav1.PatchOptions{FieldManager: "kubelet"}, "status")
}

// checkReboots keeps a run that skipped work, or did it twice, from giving a figure.
func (f *fleet) checkReboots(want int) error {
	for _, h := range f.hosts {
		if reboots := int(h.reboots.Load()); reboots != want {
			return fmt.Errorf("%s has rebooted %d times, and should have %d times", nodeName(h.index), reboots, want)
		}
	}
	return nil
}

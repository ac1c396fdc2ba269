package scale

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"bootlace/controller/api/v1alpha1"
	"bootlace/controller/dryrun"
)

const (
	// heartbeatInterval is how often a kubelet posts a status that has not changed.
	heartbeatInterval = 5 * time.Minute
	// osVersion and activity give a report the size of a real daemon's.
	osVersion = "10.20261225.0"
	activity  = "The image is staged and locked, and waits for a permit to reboot."
)

// host is one node's kubelet and daemon. It downloads and reboots in no time.
type host struct {
	api     *connection
	name    string
	began   metav1.Time
	status  v1alpha1.BootcNodeStatus
	reboots atomic.Int32
}

// startHosts spreads their heartbeats evenly.
func (r *run) startHosts(ctx context.Context) error {
	api, err := r.connect(ctx, r.cluster.Config)
	if err != nil {
		return err
	}
	for i := range r.Nodes {
		h := &host{api: api, name: nodeName(i), began: metav1.Now()}
		h.status = v1alpha1.BootcNodeStatus{
			Boot: v1alpha1.Boot{ID: uuid(0, i)}, BootedAt: &h.began,
			Booted: &v1alpha1.Deployment{Image: r.images[0].Reference, ImageDigest: r.images[0].Digest, Version: osVersion},
			Conditions: []metav1.Condition{
				{Type: v1alpha1.ConditionDegraded, Status: metav1.ConditionFalse, Reason: v1alpha1.ReasonHealthy, LastTransitionTime: h.began},
				{Type: v1alpha1.ConditionCanLock, Status: metav1.ConditionTrue, Reason: v1alpha1.ReasonLockSupported, LastTransitionTime: h.began},
			},
		}
		r.hosts = append(r.hosts, h)
		go func() { r.abort(h.run(ctx, heartbeatInterval*time.Duration(i+1)/time.Duration(r.Nodes))) }()
	}
	return nil
}

// checkReboots keeps a run that skipped work, or did it twice, from giving a figure.
func (r *run) checkReboots(want int) error {
	for _, h := range r.hosts {
		if reboots := h.reboots.Load(); int(reboots) != want {
			return fmt.Errorf("%s has rebooted %d times, and should have %d times", h.name, reboots, want)
		}
	}
	return nil
}

func (h *host) run(ctx context.Context, firstHeartbeat time.Duration) (err error) {
	watched, heartbeat := h.api.watched[h.name], time.After(firstHeartbeat)
	// After a conflict, the watch brings the newer spec.
	for err == nil || apierrors.IsConflict(err) {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-heartbeat:
			heartbeat = time.After(heartbeatInterval)
			_, err = h.postNodeStatus(ctx)
		case <-watched.changed:
			if node := watched.latest.Load(); node.Generation > h.status.ObservedGeneration {
				err = h.answer(ctx, node.DeepCopy())
			}
		}
	}
	return fmt.Errorf("simulating %s: %w", h.name, err)
}

// answer sends each report that the spec calls for.
func (h *host) answer(ctx context.Context, node *v1alpha1.BootcNode) error {
	for h.status.DeepCopyInto(&node.Status); dryrun.Report(node, time.Now()); {
		rebooted := node.Status.Boot != h.status.Boot
		pad(&node.Status)
		node.Status.DeepCopyInto(&h.status)
		if rebooted {
			h.reboots.Add(1)
			if object, err := h.postNodeStatus(ctx); err != nil {
				return err
			} else if !object.Spec.Unschedulable {
				return fmt.Errorf("permit %s came for a node that is not cordoned", node.Spec.Permit.ID)
			}
		}
		node.ManagedFields = nil
		if err := h.api.Status().Update(ctx, node); err != nil {
			h.status.ObservedGeneration = 0 // The spec is still to be answered.
			return err
		}
	}
	return nil
}

func pad(status *v1alpha1.BootcNodeStatus) {
	cmp.Or(status.Staged, status.Booted).Version = osVersion
	if idle := meta.FindStatusCondition(status.Conditions, v1alpha1.ConditionIdle); idle.Status == metav1.ConditionFalse {
		idle.Message = activity
	}
}

// postNodeStatus is a kubelet's patch of its Node.
func (h *host) postNodeStatus(ctx context.Context) (*corev1.Node, error) {
	conditions, _ := json.Marshal(conditionsAt(metav1.Now(), h.began)) // Strings and times always encode.
	patch := fmt.Appendf(nil, `{"status":{"conditions":%s,"nodeInfo":{"bootID":%q}}}`, conditions, h.status.Boot.ID)
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: h.name}}
	return node, h.api.Status().Patch(ctx, node, client.RawPatch(types.StrategicMergePatchType, patch), client.FieldOwner("kubelet"))
}

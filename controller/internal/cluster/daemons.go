package cluster

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/go-logr/logr"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"bootlace/controller/api/v1alpha1"
)

const (
	firstPause = 500 * time.Millisecond
	// maxAttempts lasts about as long as the kubelet takes by itself.
	maxAttempts = 7
)

func (s *Store) daemonPods() *cache.ListWatch {
	return cache.NewFilteredListWatchFromClient(s.core.RESTClient(), "pods", s.daemonNamespace, func(options *metav1.ListOptions) {
		options.LabelSelector = v1alpha1.ComponentLabel + "=" + v1alpha1.ComponentDaemon
	})
}

// Running implements rollout.Daemons.
func (s *Store) Running() map[string]bool {
	pods := s.daemons.Objects()
	running := make(map[string]bool, len(pods))
	for _, pod := range pods {
		if pod.running {
			running[pod.node] = true
		}
	}
	return running
}

// RefreshMounts implements rollout.Daemons. A kubelet refreshes a mounted Secret about once a
// minute, but at once when the pod changes. This only saves time, so a failure is just logged.
func (s *Store) RefreshMounts(ctx context.Context, nodes map[string]*v1alpha1.BootcNode) time.Time {
	now := time.Now()
	due, again := s.remounts.due(now, nodes, s.daemons.Objects())
	patch := fmt.Appendf(nil, `{"metadata":{"annotations":{%q:"%d"}}}`, v1alpha1.RemountAnnotation, now.UnixMilli())
	errs := make([]error, len(due))
	s.Batch(len(due), func(i int) {
		ctx, cancel := context.WithTimeout(ctx, requestTimeout)
		defer cancel()
		_, err := s.core.Pods(s.daemonNamespace).Patch(ctx, due[i], types.MergePatchType, patch, metav1.PatchOptions{})
		errs[i] = client.IgnoreNotFound(err)
	})
	if err := errors.Join(errs...); err != nil && ctx.Err() == nil {
		logr.FromContextOrDiscard(ctx).Error(err, "Could not ask the kubelet to refresh a daemon's mounts")
	}
	return again
}

// remounts has the attempts at each mount that lags. One annotation may not be
// enough, since it can outrun the kubelet's own copy of the Secret.
type remounts map[desiredMounts]attempts

// desiredMounts is what a pod's mounts should come to hold.
type desiredMounts struct {
	pod                                  types.UID
	pullSecret, trustedCA, global, proxy string
}

type attempts struct {
	count int
	next  time.Time
}

// due returns the pods to annotate now, and when to ask again at the latest; zero if there is no need.
func (r *remounts) due(now time.Time, nodes map[string]*v1alpha1.BootcNode, pods map[string]*daemonPod) (due []string, again time.Time) {
	lagging := remounts{}
	for _, pod := range pods {
		node := nodes[pod.node]
		if !pod.running || node == nil || !lags(node) {
			continue
		}
		desired := desiredMounts{pod.UID, node.Spec.PullSecretHash, node.Spec.TrustedCAHash, node.Spec.KubeletCredentials.Hash, node.Spec.ProxyHash}
		made := (*r)[desired]
		if made.count < maxAttempts && !now.Before(made.next) {
			due = append(due, pod.Name)
			made = attempts{made.count + 1, now.Add(firstPause << made.count)}
		}
		if made.count < maxAttempts && (again.IsZero() || made.next.Before(again)) {
			again = made.next
		}
		lagging[desired] = made
	}
	*r = lagging
	return due, again
}

// lags reports whether the daemon has read the spec, and found its mounts behind.
func lags(node *v1alpha1.BootcNode) bool {
	spec, status := &node.Spec, &node.Status
	if status.ObservedGeneration != node.Generation || spec.ReleaseRequestedAt != nil {
		return false
	}
	return status.KubeletCredentials.State == v1alpha1.KubeletWaiting || behind(spec.ProxyHash, status.ProxyHash) ||
		behind(spec.PullSecretHash, status.PullSecretHash) || behind(spec.TrustedCAHash, status.TrustedCAHash) ||
		behind(spec.GlobalPullSecretHash(), status.GlobalPullSecretHash)
}

// behind is false when nothing is wanted, since removing needs no mount.
func behind(wanted, inForce string) bool { return wanted != "" && wanted != inForce }

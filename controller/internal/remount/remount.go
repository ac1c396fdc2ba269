// Package remount hurries the kubelet along. Left alone it refreshes a mounted
// Secret about once a minute, but it does so at once when the pod changes.
package remount

import (
	"time"

	"k8s.io/apimachinery/pkg/types"

	"bootlace/controller/api/v1alpha1"
)

const (
	firstPause = 500 * time.Millisecond
	// maxNudges lasts about as long as the kubelet takes by itself.
	maxNudges = 7
)

// Schedule says when to annotate which daemon's pod. One annotation may not be
// enough, since it can outrun the kubelet's own copy of the Secret.
type Schedule struct {
	waiting map[string]attempt
}

// goal is what a pod's mounts should come to hold.
type goal struct {
	pod                                  types.UID
	pullSecret, trustedCA, global, proxy string
}

type attempt struct {
	goal   goal
	nudges int
	next   time.Time
}

// Due returns the nodes whose daemon's pod should be annotated now, and when to ask
// again at the latest (zero if there is no need). podOn names a node's running daemon, if any.
func (s *Schedule) Due(now time.Time, nodes map[string]*v1alpha1.BootcNode, podOn func(node string) types.UID) (due []string, again time.Time) {
	waiting := map[string]attempt{}
	for name, node := range nodes {
		if !lags(node) || podOn(name) == "" {
			continue
		}
		current := s.waiting[name]
		if wanted := (goal{podOn(name), node.Spec.PullSecretHash, node.Spec.TrustedCAHash, node.Spec.KubeletCredentials.Hash, node.Spec.ProxyHash}); current.goal != wanted {
			current = attempt{goal: wanted}
		}
		if current.nudges < maxNudges && !now.Before(current.next) {
			due = append(due, name)
			current.next = now.Add(firstPause << current.nudges)
			current.nudges++
		}
		if current.nudges < maxNudges && (again.IsZero() || current.next.Before(again)) {
			again = current.next
		}
		waiting[name] = current
	}
	s.waiting = waiting
	return due, again
}

// lags reports whether the daemon has read the spec, and found its mounts behind.
func lags(node *v1alpha1.BootcNode) bool {
	spec, status := &node.Spec, &node.Status
	if status.ObservedGeneration != node.Generation || spec.ReleaseRequestedAt != nil {
		return false
	}
	return status.KubeletCredentials.State == v1alpha1.KubeletWaiting || behind(spec.ProxyHash, status.ProxyHash) ||
		behind(spec.PullSecretHash, status.PullSecretHash) || behind(spec.TrustedCAHash, status.TrustedCAHash)
}

// behind is false when nothing is wanted, since removing needs no mount.
func behind(wanted, inForce string) bool { return wanted != "" && wanted != inForce }

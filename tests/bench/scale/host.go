package scale

import (
	"context"
	"fmt"
	"sync/atomic"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"bootlace/controller/api/v1alpha1"
	"bootlace/controller/process"
)

// host is one simulated node. It downloads and reboots in no time, but makes the
// reports of a real daemon: Staging, Staged, Rebooting, and Idle.
type host struct {
	fleet     *fleet
	index     int
	heartbeat process.Wakeup
	reboots   atomic.Int32
	status    v1alpha1.BootcNodeStatus
	// answered is the generation of the spec that it is done with.
	answered int64
}

func newHost(f *fleet, index int, image string) *host {
	h := &host{fleet: f, index: index, heartbeat: process.NewWakeup()}
	h.status.Boot.ID, h.status.BootedAt, h.status.Booted = bootID(index, 0), &f.began, deploymentOf(image)
	h.setCondition(v1alpha1.ConditionDegraded, false, v1alpha1.ReasonHealthy, "")
	h.setCondition(v1alpha1.ConditionCanLock, true, v1alpha1.ReasonLockSupported, "")
	return h
}

func deploymentOf(image string) *v1alpha1.Deployment {
	return &v1alpha1.Deployment{Image: image, ImageDigest: v1alpha1.DigestOf(image), Version: "10.20261225.0"}
}

func (h *host) run(ctx context.Context) error {
	name := nodeName(h.index)
	watched := h.fleet.bootcNodes.byName[name]
	for {
		var err error
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-h.heartbeat:
			_, err = h.fleet.postStatus(ctx, name, h.status.Boot.ID)
		case <-watched.changed:
			if node := watched.latest.Load(); node.Generation > h.answered {
				err = h.answer(ctx, node.DeepCopy())
			}
		}
		// After a conflict, the watch brings the newer spec.
		if err != nil && !apierrors.IsConflict(err) {
			return fmt.Errorf("simulating %s: %w", name, err)
		}
	}
}

func (h *host) answer(ctx context.Context, node *v1alpha1.BootcNode) (err error) {
	desired := node.Spec.DesiredImage
	switch permit, digest := node.Spec.Permit, v1alpha1.DigestOf(desired); {
	case desired == "" || h.status.Booted.Is(digest):
		err = h.report(ctx, node, v1alpha1.ReasonIdle, "")
	case permit != nil && permit.Boot == h.status.Boot && h.status.Staged.Is(permit.ImageDigest):
		err = h.reboot(ctx, node)
	default:
		err = h.stage(ctx, node)
	}
	if err == nil {
		h.answered = node.Generation
	}
	return err
}

func (h *host) stage(ctx context.Context, node *v1alpha1.BootcNode) error {
	if err := h.report(ctx, node, v1alpha1.ReasonStaging, "Downloading "+node.Spec.DesiredImage+"."); err != nil {
		return err
	}
	h.status.Staged = deploymentOf(node.Spec.DesiredImage)
	h.status.Staged.Locked = true
	return h.report(ctx, node, v1alpha1.ReasonStaged, "The image is staged and locked, and waits for a permit to reboot.")
}

func (h *host) reboot(ctx context.Context, node *v1alpha1.BootcNode) error {
	if err := h.report(ctx, node, v1alpha1.ReasonRebooting, "Rebooting into "+node.Spec.Permit.ImageDigest+"."); err != nil {
		return err
	}
	h.status.Boot.ID, h.status.BootedAt = bootID(h.index, int(h.reboots.Add(1))), new(metav1.Now())
	h.status.Rollback, h.status.Booted, h.status.Staged = h.status.Booted, deploymentOf(h.status.Staged.Image), nil
	switch object, err := h.fleet.postStatus(ctx, node.Name, h.status.Boot.ID); {
	case err != nil:
		return err
	case !object.Spec.Unschedulable:
		return fmt.Errorf("permit %s came for a node that is not cordoned", node.Spec.Permit.ID)
	}
	return h.report(ctx, node, v1alpha1.ReasonIdle, "")
}

// report leaves the API server's answer in node.
func (h *host) report(ctx context.Context, node *v1alpha1.BootcNode, reason, message string) error {
	h.status.ObservedGeneration = node.Generation
	h.status.PullSecretHash, h.status.TrustedCAHash = node.Spec.PullSecretHash, node.Spec.TrustedCAHash
	h.setCondition(v1alpha1.ConditionIdle, reason == v1alpha1.ReasonIdle, reason, message)
	for i := range h.status.Conditions {
		h.status.Conditions[i].ObservedGeneration = node.Generation
	}
	node.Status = *h.status.DeepCopy()
	return h.fleet.bootcNodes.update(ctx, node, "status")
}

func (h *host) setCondition(kind string, value bool, reason, message string) {
	condition := metav1.Condition{Type: kind, Status: metav1.ConditionFalse, Reason: reason, Message: message}
	if value {
		condition.Status = metav1.ConditionTrue
	}
	meta.SetStatusCondition(&h.status.Conditions, condition)
}

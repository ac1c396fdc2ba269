package cli

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"bootlace/controller/api/v1alpha1"
	"bootlace/controller/internal/plugin/cleanup"
	"bootlace/controller/internal/plugin/view"
	"bootlace/controller/plan"
	"bootlace/controller/plan/marks"
	"bootlace/controller/rollout/ledger"
)

func TestCleanupText(t *testing.T) {
	var remains cleanup.Remains
	add := func(name string, edit func(*corev1.Node, *v1alpha1.BootcNode)) {
		node, bootc := corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}}, v1alpha1.BootcNode{ObjectMeta: metav1.ObjectMeta{Name: name}}
		marks.Manage(&node)
		bootc.Status.PullSecretHash, bootc.Status.Boot = "hash", v1alpha1.Boot{ID: "current"}
		edit(&node, &bootc)
		remains.Nodes.Items, remains.BootcNodes.Items = append(remains.Nodes.Items, node), append(remains.BootcNodes.Items, bootc)
	}
	add("permitted", func(node *corev1.Node, bootc *v1alpha1.BootcNode) {
		marks.Cordon(node, marks.Slot{ID: "1"})
		bootc.Spec.Permit, bootc.Spec.DesiredImage = &v1alpha1.Permit{ID: "1", Boot: bootc.Status.Boot}, "os@sha256:new"
		bootc.Status.Staged = &v1alpha1.Deployment{ImageDigest: "sha256:new"}
	})
	add("cordoned-before", func(node *corev1.Node, bootc *v1alpha1.BootcNode) {
		node.Spec.Unschedulable = true
		marks.Cordon(node, marks.Slot{ID: "2"})
		bootc.Spec.DesiredImage, bootc.Status.Staged = "os@sha256:new", &v1alpha1.Deployment{ImageDigest: "sha256:new", Locked: true}
	})
	add("fell-back", func(_ *corev1.Node, bootc *v1alpha1.BootcNode) {
		bootc.Spec.Permit = &v1alpha1.Permit{ID: "3", Boot: v1alpha1.Boot{ID: "earlier"}}
	})
	add("updated", func(node *corev1.Node, bootc *v1alpha1.BootcNode) {
		marks.Protect(node)
		bootc.Spec.Previous.ReplacedBy, bootc.Status.Booted = "sha256:new", &v1alpha1.Deployment{Image: "registry.example/os@sha256:new"}
		bootc.Status.Followed.Image = "registry.example/os:stable"
	})
	add("restarting", func(_ *corev1.Node, bootc *v1alpha1.BootcNode) {
		bootc.Spec.RestartPermit = &v1alpha1.Permit{ID: "4"}
		bootc.Status.KubeletCredentials.State, bootc.Status.ProxyHash = v1alpha1.KubeletWritten, "hash"
	})
	remains.Ledgers.Items = []corev1.ConfigMap{{ObjectMeta: metav1.ObjectMeta{Namespace: "bootlace-system", Name: ledger.Name}}}
	ledger.Encode(&remains.Ledgers.Items[0], plan.Ledger{Slots: []plan.Slot{{Node: "permitted"}}, Failures: []plan.Failure{{Node: "fell-back", Cause: plan.FellBack}}})
	remains.Pools.Items = []v1alpha1.BootcNodePool{{ObjectMeta: metav1.ObjectMeta{Name: "workers", Finalizers: []string{v1alpha1.PoolFinalizer}}}}

	assertGoldenText(t, "cleanup", func(style view.Style) string {
		return cleanupText(cleanupReport{DryRun: true, Changes: remains.Changes(), Hosts: remains.Hosts()}, style)
	})
}

func TestCleanupRefusesWhileAControllerMayRun(t *testing.T) {
	now := time.Now()
	scaled := func(replicas int32) cleanup.Remains {
		return cleanup.Remains{Controllers: appsv1.DeploymentList{Items: []appsv1.Deployment{{Spec: appsv1.DeploymentSpec{Replicas: &replicas}}}}}
	}
	pod := func(phase corev1.PodPhase, graceEnds *metav1.Time) cleanup.Remains {
		return cleanup.Remains{ControllerPods: corev1.PodList{Items: []corev1.Pod{{ObjectMeta: metav1.ObjectMeta{DeletionTimestamp: graceEnds}, Status: corev1.PodStatus{Phase: phase}}}}}
	}
	lease := func(holder string, age time.Duration) cleanup.Remains {
		return cleanup.Remains{Leases: coordinationv1.LeaseList{Items: []coordinationv1.Lease{{Spec: coordinationv1.LeaseSpec{
			HolderIdentity: &holder, LeaseDurationSeconds: new(int32(15)), RenewTime: &metav1.MicroTime{Time: now.Add(-age)},
		}}}}}
	}
	for name, c := range map[string]struct {
		remains cleanup.Remains
		refuses bool
	}{
		"installed":            {scaled(1), true},
		"scaled to nothing":    {scaled(0), false},
		"running pod":          {pod(corev1.PodRunning, nil), true},
		"stopping pod":         {pod(corev1.PodRunning, &metav1.Time{Time: now.Add(time.Second)}), true},
		"pod on a dead node":   {pod(corev1.PodRunning, &metav1.Time{Time: now.Add(-time.Hour)}), false},
		"evicted pod":          {pod(corev1.PodFailed, nil), false},
		"held lease":           {lease("pod", 14*time.Second), true},
		"lease that ran out":   {lease("pod", 16*time.Second), false},
		"lease that was given": {lease("", 0), false},
	} {
		assert.Equal(t, c.refuses, c.remains.Refusal(now) != "", name)
	}
}

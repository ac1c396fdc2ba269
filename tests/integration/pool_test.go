package integration

import (
	"crypto/rand"
	"fmt"
	"strings"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"bootlace/controller/api/v1alpha1"
	"bootlace/tests/framework/fixtures/osimage"
	"bootlace/tests/framework/sandbox"
)

const ledgerName = "bootc-ledger"

// pool is a test's handle on a BootcNodePool.
type pool struct {
	name string
	s    *scene
}

// setting is a change to a pool's spec.
type setting func(*v1alpha1.BootcNodePoolSpec)

func paused(spec *v1alpha1.BootcNodePoolSpec)       { spec.Rollout.Paused = true }
func resumed(spec *v1alpha1.BootcNodePoolSpec)      { spec.Rollout.Paused = false }
func withoutImage(spec *v1alpha1.BootcNodePoolSpec) { spec.Image = nil }
func softReboots(spec *v1alpha1.BootcNodePoolSpec) {
	spec.Disruption.RebootPolicy = v1alpha1.AllowSoftReboot
}

func imageRef(ref string) setting {
	return func(spec *v1alpha1.BootcNodePoolSpec) { spec.Image = &v1alpha1.ImageSpec{Ref: ref} }
}

func secretRef(namespace, name string) setting {
	return func(spec *v1alpha1.BootcNodePoolSpec) {
		spec.PullSecretRef = &v1alpha1.SecretReference{Namespace: namespace, Name: name}
	}
}

func maxUnavailable(budget string) setting {
	return func(spec *v1alpha1.BootcNodePoolSpec) { spec.Rollout.MaxUnavailable = new(intstr.Parse(budget)) }
}

func rebootTimeout(seconds int32) setting {
	return func(spec *v1alpha1.BootcNodePoolSpec) { spec.Rollout.RebootTimeoutSeconds = seconds }
}

func selecting(labels map[string]string) setting {
	return func(spec *v1alpha1.BootcNodePoolSpec) { spec.NodeSelector = metav1.LabelSelector{MatchLabels: labels} }
}

// createPool makes a pool that moves the scene's nodes to its tag "stable", with its pull secret.
func (s *scene) createPool(settings ...setting) *pool {
	s.t.Helper()
	p := &pool{name: fmt.Sprintf("%s-pool%d", s.name, len(s.pools)+1), s: s}
	object := &v1alpha1.BootcNodePool{ObjectMeta: metav1.ObjectMeta{Name: p.name}}
	usual := []setting{selecting(s.labels()), imageRef(s.repository.Name + ":stable"), secretRef(s.secret.Namespace, s.secret.Name)}
	for _, set := range append(usual, settings...) {
		set(&object.Spec)
	}
	s.create(object)
	s.pools = append(s.pools, p)
	return p
}

// object returns the pool, having checked the rules that its conditions always keep.
func (p *pool) object() *v1alpha1.BootcNodePool {
	p.s.t.Helper()
	object := read[v1alpha1.BootcNodePool](p.s, "", p.name)
	require.NotNil(p.s.t, object, "pool %s is gone", p.name)
	var holding []string
	for _, kind := range []string{v1alpha1.ConditionUpToDate, v1alpha1.ConditionReconciling, v1alpha1.ConditionStalled} {
		if meta.IsStatusConditionTrue(object.Status.Conditions, kind) {
			holding = append(holding, kind)
		}
	}
	require.LessOrEqual(p.s.t, len(holding), 1, "conditions %v are true at once", holding)
	return object
}

func (p *pool) status() v1alpha1.BootcNodePoolStatus { return p.object().Status }

func (p *pool) set(settings ...setting) {
	p.s.t.Helper()
	update(p.s, "", p.name, func(object *v1alpha1.BootcNodePool) {
		for _, set := range settings {
			set(&object.Spec)
		}
	})
}

func (p *pool) refresh() { p.renewAnnotation(v1alpha1.RefreshAnnotation) }
func (p *pool) retry()   { p.renewAnnotation(v1alpha1.RetryAnnotation) }

func (p *pool) renewAnnotation(key string) {
	update(p.s, "", p.name, func(object *v1alpha1.BootcNodePool) {
		metav1.SetMetaDataAnnotation(&object.ObjectMeta, key, rand.Text())
	})
}

// awaitStatus waits until the status answers the current spec and satisfies holds.
func (p *pool) awaitStatus(what string, holds func(v1alpha1.BootcNodePoolStatus) bool) v1alpha1.BootcNodePoolStatus {
	p.s.t.Helper()
	var object *v1alpha1.BootcNodePool
	p.s.eventually(p.name+" "+what, func() bool {
		object = p.object()
		return object.Status.ObservedGeneration == object.Generation && holds(object.Status)
	})
	return object.Status
}

// await waits until a condition has the reason, and a message with each of the phrases.
func (p *pool) await(kind, reason string, phrases ...string) v1alpha1.BootcNodePoolStatus {
	p.s.t.Helper()
	return p.awaitStatus(fmt.Sprintf("has %s: %s %q", kind, reason, phrases), func(status v1alpha1.BootcNodePoolStatus) bool {
		condition := meta.FindStatusCondition(status.Conditions, kind)
		holds := condition != nil && condition.Reason == reason
		for _, phrase := range phrases {
			holds = holds && strings.Contains(condition.Message, phrase)
		}
		return holds
	})
}

// awaitState is await for the column STATE of kubectl get.
func (p *pool) awaitState(reason string, phrases ...string) v1alpha1.BootcNodePoolStatus {
	p.s.t.Helper()
	return p.await(v1alpha1.ConditionUpToDate, reason, phrases...)
}

// awaitHealth is await for the column HEALTH.
func (p *pool) awaitHealth(reason string, phrases ...string) v1alpha1.BootcNodePoolStatus {
	p.s.t.Helper()
	return p.await(v1alpha1.ConditionDegraded, reason, phrases...)
}

// awaitDeployed waits for the end of the image's rollout. Its patience is for each
// node in turn, since a rollout takes longer the more nodes it has.
func (p *pool) awaitDeployed(image osimage.Pushed) v1alpha1.BootcNodePoolStatus {
	p.s.t.Helper()
	deployed := func(status v1alpha1.BootcNodePoolStatus) bool {
		return status.DeployedDigest == image.Digest && meta.IsStatusConditionTrue(status.Conditions, v1alpha1.ConditionUpToDate)
	}
	for updated := int32(0); ; {
		status := p.awaitStatus("has deployed "+image.Digest, func(status v1alpha1.BootcNodePoolStatus) bool {
			return deployed(status) || status.TargetDigest == image.Digest && status.UpdatedCount > updated
		})
		if deployed(status) {
			return status
		}
		updated = status.UpdatedCount
	}
}

func (p *pool) delete() {
	p.s.t.Helper()
	p.s.remove(&v1alpha1.BootcNodePool{ObjectMeta: metav1.ObjectMeta{Name: p.name}})
}

func (p *pool) exists() bool { return read[v1alpha1.BootcNodePool](p.s, "", p.name) != nil }

func (p *pool) awaitGone() {
	p.s.t.Helper()
	p.s.eventually(p.name+" is gone", func() bool { return !p.exists() })
}

// ledger returns the text of the ledger that all pools share, or "" if there is none.
func (s *scene) ledger() string {
	s.t.Helper()
	if ledger := read[corev1.ConfigMap](s, sandbox.Namespace, ledgerName); ledger != nil {
		return fmt.Sprint(ledger.Data)
	}
	return ""
}

// requireNoTrace waits for the scene's deleted pools to go, and checks that nothing of theirs is left.
func (s *scene) requireNoTrace() {
	s.t.Helper()
	for _, p := range s.pools {
		p.awaitGone()
	}
	for _, n := range s.nodes {
		require.Empty(s.t, n.marks(), "left on %s", n.Name)
	}
	s.eventually("the ledger and the shared Secret have forgotten the pool", func() bool {
		return !strings.Contains(s.ledger(), s.name+"-") && s.publishedEntry() == ""
	})
}

// mentions reports whether the Degraded condition names something.
func mentions(status v1alpha1.BootcNodePoolStatus, name string) bool {
	return strings.Contains(meta.FindStatusCondition(status.Conditions, v1alpha1.ConditionDegraded).Message, name)
}

// awaitRefresh asks for a refresh and waits for its answer, which shows that a controller is at work.
func (p *pool) awaitRefresh() {
	p.s.t.Helper()
	p.refresh()
	asked := p.object().Annotations[v1alpha1.RefreshAnnotation]
	p.awaitStatus("has been refreshed", func(status v1alpha1.BootcNodePoolStatus) bool { return status.LastHandledRefresh == asked })
}

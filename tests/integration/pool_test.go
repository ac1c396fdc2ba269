package integration

import (
	"crypto/rand"
	"encoding/json"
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
	f    *fixture
}

// setting is a change to a pool's spec.
type setting func(*v1alpha1.BootcNodePoolSpec)

func paused(spec *v1alpha1.BootcNodePoolSpec)       { spec.Rollout.Paused = true }
func resumed(spec *v1alpha1.BootcNodePoolSpec)      { spec.Rollout.Paused = false }
func withoutImage(spec *v1alpha1.BootcNodePoolSpec) { spec.Image = nil }
func softReboots(spec *v1alpha1.BootcNodePoolSpec) {
	spec.Disruption.RebootPolicy = v1alpha1.AllowSoftReboot
}

func noCanary(spec *v1alpha1.BootcNodePoolSpec) {
	spec.Rollout.Canary = &v1alpha1.Canary{Nodes: v1alpha1.NoCanary}
}

func podsReadyFor(seconds int32) setting {
	return func(spec *v1alpha1.BootcNodePoolSpec) { spec.Rollout.HealthGate.ReadySeconds = &seconds }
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

// createPool makes a pool that moves the fixture's nodes to its tag "stable", with its pull secret.
// It has the defaults, but pods pass its health gate as soon as they are Ready.
func (f *fixture) createPool(settings ...setting) *pool {
	f.t.Helper()
	p := &pool{name: fmt.Sprintf("%s-pool%d", f.name, len(f.pools)+1), f: f}
	object := &v1alpha1.BootcNodePool{ObjectMeta: metav1.ObjectMeta{Name: p.name}}
	usual := []setting{selecting(f.labels()), imageRef(f.repository.Name + ":stable"), secretRef(f.secret.Namespace, f.secret.Name), podsReadyFor(0)}
	for _, set := range append(usual, settings...) {
		set(&object.Spec)
	}
	f.create(object)
	f.pools = append(f.pools, p)
	return p
}

// object returns the pool, having checked the rules that its conditions always keep.
func (p *pool) object() *v1alpha1.BootcNodePool {
	p.f.t.Helper()
	object := read[v1alpha1.BootcNodePool](p.f, "", p.name)
	require.NotNil(p.f.t, object, "pool %s is gone", p.name)
	holds := func(kind string) bool { return meta.IsStatusConditionTrue(object.Status.Conditions, kind) }
	require.False(p.f.t, holds(v1alpha1.ConditionReconciling) && holds(v1alpha1.ConditionStalled), "it is both reconciling and stalled")
	if holds(v1alpha1.ConditionUpToDate) {
		well := holds(v1alpha1.ConditionCredentialsSynced) && !holds(v1alpha1.ConditionDegraded)
		require.Equal(p.f.t, well, !holds(v1alpha1.ConditionReconciling) && !holds(v1alpha1.ConditionStalled), "kstatus differs from the other conditions")
	}
	require.False(p.f.t, holds(v1alpha1.ConditionStalled) && !holds(v1alpha1.ConditionDegraded), "it is stalled with no cause")
	return object
}

// manifest returns the pool as a user's file would have it.
func (p *pool) manifest() string {
	spec, err := json.Marshal(p.object().Spec)
	require.NoError(p.f.t, err)
	return poolManifest(p.name, string(spec))
}

func poolManifest(name, spec string) string {
	return fmt.Sprintf("apiVersion: %s\nkind: BootcNodePool\nmetadata: {name: %s}\nspec: %s", v1alpha1.GroupVersion, name, spec)
}

func (p *pool) status() v1alpha1.BootcNodePoolStatus { return p.object().Status }

func (p *pool) set(settings ...setting) {
	p.f.t.Helper()
	update(p.f, "", p.name, func(object *v1alpha1.BootcNodePool) {
		for _, set := range settings {
			set(&object.Spec)
		}
	})
}

func (p *pool) refresh() { p.renewAnnotation(v1alpha1.RefreshAnnotation) }
func (p *pool) retry()   { p.renewAnnotation(v1alpha1.RetryAnnotation) }

func (p *pool) renewAnnotation(key string) {
	update(p.f, "", p.name, func(object *v1alpha1.BootcNodePool) {
		metav1.SetMetaDataAnnotation(&object.ObjectMeta, key, rand.Text())
	})
}

// awaitStatus waits until the status answers the current spec and satisfies holds.
func (p *pool) awaitStatus(what string, holds func(v1alpha1.BootcNodePoolStatus) bool) v1alpha1.BootcNodePoolStatus {
	p.f.t.Helper()
	var object *v1alpha1.BootcNodePool
	p.f.eventually(p.name+" "+what, func() bool {
		object = p.object()
		return object.Status.ObservedGeneration == object.Generation && holds(object.Status)
	})
	return object.Status
}

// await waits until a condition has the reason, and a message with each of the phrases.
func (p *pool) await(kind, reason string, phrases ...string) v1alpha1.BootcNodePoolStatus {
	p.f.t.Helper()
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
	p.f.t.Helper()
	return p.await(v1alpha1.ConditionUpToDate, reason, phrases...)
}

// awaitHealth is await for the column HEALTH.
func (p *pool) awaitHealth(reason string, phrases ...string) v1alpha1.BootcNodePoolStatus {
	p.f.t.Helper()
	return p.await(v1alpha1.ConditionDegraded, reason, phrases...)
}

// awaitDeployed waits for the end of the image's rollout. Its timeout is for each
// node in turn, since a rollout takes longer the more nodes it has.
func (p *pool) awaitDeployed(image osimage.Pushed) v1alpha1.BootcNodePoolStatus {
	p.f.t.Helper()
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
	p.f.t.Helper()
	p.f.remove(&v1alpha1.BootcNodePool{ObjectMeta: metav1.ObjectMeta{Name: p.name}})
}

func (p *pool) exists() bool { return read[v1alpha1.BootcNodePool](p.f, "", p.name) != nil }

func (p *pool) awaitGone() {
	p.f.t.Helper()
	p.f.eventually(p.name+" is gone", func() bool { return !p.exists() })
}

// ledger returns the text of the ledger that all pools share, or "" if there is none.
func (f *fixture) ledger() string {
	f.t.Helper()
	if ledger := read[corev1.ConfigMap](f, sandbox.Namespace, ledgerName); ledger != nil {
		return fmt.Sprint(ledger.Data)
	}
	return ""
}

// requireNoTrace waits for the fixture's deleted pools to go, and checks that nothing of theirs is left.
func (f *fixture) requireNoTrace() {
	f.t.Helper()
	for _, p := range f.pools {
		p.awaitGone()
	}
	for _, n := range f.nodes {
		require.Empty(f.t, n.leftovers(), "left on %s", n.Name)
	}
	f.eventually("the ledger and the shared Secret have forgotten the pool", func() bool {
		return !strings.Contains(f.ledger(), f.name+"-") && f.publishedEntry() == ""
	})
}

// mentions reports whether the Degraded condition names something.
func mentions(status v1alpha1.BootcNodePoolStatus, name string) bool {
	return strings.Contains(meta.FindStatusCondition(status.Conditions, v1alpha1.ConditionDegraded).Message, name)
}

// awaitRefresh asks for a refresh and waits for its answer, which shows that a controller is at work.
func (p *pool) awaitRefresh() {
	p.f.t.Helper()
	p.refresh()
	asked := p.object().Annotations[v1alpha1.RefreshAnnotation]
	p.awaitStatus("has been refreshed", func(status v1alpha1.BootcNodePoolStatus) bool { return status.LastHandledRefresh == asked })
}

// holdsThroughPasses is consistently for what the controller alone decides, and does not sleep.
// A pass writes a pool's status last, so a new observedGeneration proves that a whole pass has seen all before it.
func (p *pool) holdsThroughPasses(what string, holds func() bool) {
	p.f.t.Helper()
	// Three are enough for a slot, a cordon and a permit.
	for range 3 {
		p.set(func(spec *v1alpha1.BootcNodePoolSpec) {
			alwaysTrue := metav1.LabelSelectorRequirement{Key: "test.example/absent", Operator: metav1.LabelSelectorOpDoesNotExist}
			spec.NodeSelector.MatchExpressions = append(spec.NodeSelector.MatchExpressions, alwaysTrue)
		})
		p.awaitStatus("has had another pass", func(v1alpha1.BootcNodePoolStatus) bool { return true })
		require.True(p.f.t, holds(), "no longer so: %s", what)
	}
}

package integration

import (
	"fmt"
	"strings"
	"testing"
	"time"

	kstatus "github.com/fluxcd/cli-utils/pkg/kstatus/status"
	"github.com/fluxcd/pkg/ssa"
	ssautils "github.com/fluxcd/pkg/ssa/utils"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"bootlace/controller/api/v1alpha1"
	"bootlace/controller/plan/marks"
)

// flux applies and prunes with Flux's own library, and the options that kustomize-controller gives it.
type flux struct {
	*ssa.ResourceManager
	f *fixture
}

func (f *fixture) newFlux() flux {
	return flux{ssa.NewResourceManager(f.Client, nil, ssa.Owner{Field: "kustomize-controller", Group: "kustomize.toolkit.fluxcd.io"}), f}
}

func (x flux) sync(manifest string) {
	x.f.t.Helper()
	objects, err := ssautils.ReadObjects(strings.NewReader(manifest))
	require.NoError(x.f.t, err)
	options := ssa.DefaultApplyOptions()
	options.Cleanup.FieldManagers = []ssa.FieldManager{
		{Name: "kubectl", OperationType: metav1.ManagedFieldsOperationApply},
		{Name: "kubectl", OperationType: metav1.ManagedFieldsOperationUpdate},
		{Name: "before-first-apply", OperationType: metav1.ManagedFieldsOperationUpdate},
	}
	// The first takes fields over, and only the next would remove them.
	for range 2 {
		x.f.eventually("a sync succeeds", func() bool { _, err = x.ApplyAll(x.f.ctx, objects, options); return !apierrors.IsConflict(err) })
		require.NoError(x.f.t, err)
	}
}

func TestSteeringSurvivesASyncByFlux(t *testing.T) {
	f := newFixture(t)
	n, git := f.addNode(), f.newFlux()
	good, tag := f.push("2.0"), f.repository.Name+":stable"
	pool := f.createPool()
	manifest := poolManifest(pool.name, fmt.Sprintf(`{nodeSelector: {matchLabels: {%s: %s}}, image: {ref: %q},
  pullSecretRef: {namespace: %s, name: %s}, rollout: {paused: false, healthGate: {readySeconds: 0}}}`, fixtureLabel, f.name, tag, f.secret.Namespace, f.secret.Name)) +
		"\n---\napiVersion: v1\nkind: Node\nmetadata: {name: " + n.Name + ", labels: {test.example/rack: a}}"
	git.sync(manifest)
	pool.awaitDeployed(good)

	t.Log("What kubectl sets, Flux undoes")
	output, err := f.kubectl("annotate", "node", n.Name, v1alpha1.HoldAnnotation+"=true")
	require.NoError(t, err, output)
	git.sync(manifest)
	require.False(t, marks.Held(n.object(), time.Now()))

	t.Log("A pause")
	f.mustRunPlugin("pause", pool.name)
	git.sync(manifest)
	require.False(t, pool.object().Spec.Rollout.Paused, "Git owns this field")
	bad := f.push("3.0")
	pool.awaitRefresh()
	pool.awaitState(v1alpha1.ReasonPaused, "staged, but")
	pool.requireGitOpsHealth(kstatus.CurrentStatus, "Suspended")

	t.Log("A hold")
	f.mustRunPlugin("hold", n.Name)
	f.mustRunPlugin("resume", pool.name)
	git.sync(manifest)
	pool.awaitState(v1alpha1.ReasonNodesHeld)
	f.mustRunPlugin("unhold", n.Name)
	pool.awaitDeployed(bad)

	t.Log("A rollback")
	f.mustRunPlugin("rollback", pool.name)
	git.sync(manifest)
	require.Equal(t, tag, pool.object().Spec.Image.Ref, "Git owns this field")
	pool.awaitDeployed(good)
	pool.awaitShown("in place of " + tag)
	f.mustRunPlugin("wait", pool.name)

	fixed := f.push("4.0")
	f.mustRunPlugin("unpin", pool.name)
	pool.awaitDeployed(fixed)
	assert.Equal(t, []string{oldVersion, "2.0", "3.0", "2.0", "4.0"}, n.versions())
}

func TestNoToolPrunesTheCRDs(t *testing.T) {
	f := newFixture(t)
	for _, plural := range []string{"bootcnodepools", "bootcnodes"} {
		live := &unstructured.Unstructured{}
		live.SetGroupVersionKind(apiextensionsv1.SchemeGroupVersion.WithKind("CustomResourceDefinition"))
		require.NoError(t, f.Client.Get(f.ctx, client.ObjectKey{Name: readCRD(t, plural).Name}, live))
		assert.Subset(t, live.GetAnnotations(), readCRD(t, plural).Annotations, "config/crd has the chart's annotations")
		assert.Equal(t, "Prune=false,Delete=false", live.GetAnnotations()["argocd.argoproj.io/sync-options"])

		dry := ssa.NewResourceManager(client.NewDryRunClient(f.Client), nil, ssa.Owner{})
		options := ssa.DefaultDeleteOptions()
		options.Exclusions = map[string]string{"kustomize.toolkit.fluxcd.io/prune": "disabled"}
		change, err := dry.Delete(f.ctx, live, options)
		require.NoError(t, err)
		assert.Equal(t, ssa.SkippedAction, change.Action)
	}
}

// requireGitOpsHealth checks what Flux and Argo CD make of the pool.
func (p *pool) requireGitOpsHealth(flux kstatus.Status, argo string) {
	p.f.t.Helper()
	object := p.f.asJSON(p.object(), "BootcNodePool")
	result, err := kstatus.Compute(object)
	require.NoError(p.f.t, err)
	require.Equal(p.f.t, flux, result.Status, result.Message)
	require.Equal(p.f.t, argo, argoHealth(p.f.t, object))
}

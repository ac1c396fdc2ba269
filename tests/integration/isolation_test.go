package integration

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"bootlace/controller/api/v1alpha1"
	"bootlace/controller/process"
	"bootlace/tests/framework/fixtures"
	"bootlace/tests/framework/invariants"
	"bootlace/tests/framework/sandbox"
)

// underCRD runs store while the CRD is as edit leaves it, as under another release.
func (f *fixture) underCRD(plural string, edit func(root *schema), store func() error) {
	f.t.Helper()
	apply := func(definition *apiextensionsv1.CustomResourceDefinition) {
		patch, err := json.Marshal(map[string]apiextensionsv1.CustomResourceDefinitionSpec{"spec": definition.Spec})
		require.NoError(f.t, err)
		output, err := f.kubectl("patch", "crd", definition.Name, "--type=merge", "--patch-file", f.saveFile(string(patch)))
		require.NoError(f.t, err, output)
	}
	other := readCRD(f.t, plural)
	edit(other.Spec.Versions[0].Schema.OpenAPIV3Schema)
	apply(other)
	defer apply(readCRD(f.t, plural))
	f.eventually("the other CRD is in force", func() bool { return store() == nil })
}

// watchAcrossCRDs replaces the cluster's watcher, since a change to a CRD ends all watches of its kind.
func (f *fixture) watchAcrossCRDs() {
	f.watcher.Stop()
	var err error
	f.watcher, err = invariants.Watch(f.ctx, f.Config, nil, invariants.Rules{CRDsChange: true})
	require.NoError(f.t, err)
}

// withoutBounds makes a schema as lax as that of 0.1.0, and more.
func withoutBounds(s *schema) {
	s.Maximum, s.XValidations = nil, nil
	if s.Format == "int32" {
		s.Format = ""
	}
	for name, property := range s.Properties {
		withoutBounds(&property)
		s.Properties[name] = property
	}
}

// patchRaw edits an object that its Go type may not hold.
func (f *fixture) patchRaw(kind, name string, args ...string) error {
	if output, err := f.kubectl(append([]string{"patch", kind, name, "--type=merge"}, args...)...); err != nil {
		return fmt.Errorf("%w: %s", err, output)
	}
	return nil
}

func (f *fixture) awaitKubectl(phrase string, args ...string) {
	f.t.Helper()
	f.eventually(fmt.Sprint("kubectl ", args, " says ", phrase), func() bool {
		output, _ := f.kubectl(args...)
		return strings.Contains(output, phrase)
	})
}

func TestObjectsThatWereStoredEarlierHoldUpNoOther(t *testing.T) {
	f := newPrivateFixture(t)
	n := f.addNode()
	image := f.push("2.0")
	const broken, damaged = "stored-earlier", "reported-earlier"
	f.watcher.Stop() // It could not read them.
	t.Cleanup(func() {
		output, err := f.kubectl("delete", "node/"+damaged, "bootcnode/"+damaged, "bootcnodepool/"+broken, "--ignore-not-found")
		require.NoError(t, err, output)
		f.watchAcrossCRDs()
	})
	pool := f.createPool(paused)
	n.awaitActivity(v1alpha1.ReasonStaged)

	manifest := poolManifest(broken, `{nodeSelector: {matchLabels: {wild: "yes"}}}`)
	output, err := f.kubectl("create", "-f", f.saveFile(manifest))
	require.NoError(t, err, output)
	f.create(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: damaged, Labels: map[string]string{"wild": "yes"}}})
	f.awaitKubectl(broken, "get", "bootcnode", damaged)
	f.underCRD("bootcnodes", withoutBounds, func() error {
		return f.patchRaw("bootcnode", damaged, "--subresource=status", "-p", `{"status": {"boot": {"id": "a", "softReboots": 9999999999}}}`)
	})
	f.underCRD("bootcnodepools", withoutBounds, func() error {
		return f.patchRaw("bootcnodepool", broken, "-p", `{"spec": {"rollout": {"rebootTimeoutSeconds": 9999999999}}}`)
	})

	f.Controller().Kill() // A list must get past them too, and not just a watch.
	f.awaitKubectl("spec.rollout.rebootTimeoutSeconds: 9999999999 cannot be read", "get", "bootcnodepool", broken, "-o", "wide")
	assert.Contains(t, unwrapped(f.mustRunPlugin("status")), "InvalidSpec: spec.rollout.rebootTimeoutSeconds")
	f.mustRunPlugin("pause", broken)
	f.mustRunPlugin("resume", pool.name)
	pool.awaitDeployed(image)

	require.NoError(t, f.patchRaw("bootcnodepool", broken, "-p", `{"spec": {"rollout": {"rebootTimeoutSeconds": 60}}}`))
	f.awaitKubectl("Healthy", "get", "bootcnodepool", broken)
}

func TestAPoolStoredWithAnEmptySelectorKeepsWorking(t *testing.T) {
	f := newPrivateFixture(t)
	f.watchAcrossCRDs()
	f.addNode()
	image := f.push("2.0")
	pool := f.createPool(paused)
	f.underCRD("bootcnodepools", withoutBounds, func() error {
		return f.patchRaw("bootcnodepool", pool.name, "-p", `{"spec": {"nodeSelector": {"matchLabels": null}}}`)
	})
	f.eventually("a new one is refused again", func() bool { _, err := f.tryPool("nodeSelector: {}"); return err != nil })
	pool.set(resumed)
	pool.awaitDeployed(image)
	f.awaitExplained("doctor", 0, "Warning: the nodeSelector of pool "+pool.name+" is empty")
}

func TestAPoolThatUsesWhatThisReleaseLacksStartsNothing(t *testing.T) {
	f := newPrivateFixture(t)
	f.watchAcrossCRDs()
	f.addNode()
	image := f.push("2.0")
	pool := f.createPool(paused)
	pool.awaitState(v1alpha1.ReasonPaused)

	const field = "spec.rollout.later"
	f.underCRD("bootcnodepools", func(root *schema) {
		root.Properties["spec"].Properties["rollout"].Properties["later"] = schema{Type: "boolean"}
	}, func() error {
		err := f.patchRaw("bootcnodepool", pool.name, "-p", `{"spec": {"rollout": {"later": true}}}`)
		if output, _ := f.kubectl("get", "bootcnodepool", pool.name, "-o", "jsonpath={."+field+"}"); err != nil || output != "true" {
			return errors.New("not yet")
		}
		// This is a newer CRD under an older controller. A watch from before the change would still prune the field.
		f.Controller().Kill()
		pool.awaitHealth(v1alpha1.ReasonInvalidSpec, field+": this release of Bootlace has no such field")
		// And this is what that release's controller would have written.
		return f.patchRaw("bootcnodepool", pool.name, "--subresource=status", "-p", `{"status": {"specFields": ["`+field+`"]}}`)
	})
	f.eventually("the field is dropped", func() bool {
		output, err := f.kubectl("get", "bootcnodepool", pool.name, "-o", "jsonpath={."+field+"}")
		return err == nil && output == ""
	})
	pool.set(resumed)
	pool.awaitHealth(v1alpha1.ReasonInvalidSpec, "the pool used "+field, "kubectl bootlace retry "+pool.name)
	pool.holdsThroughPasses("nothing starts", f.undisturbed)
	pool.retry()
	pool.awaitDeployed(image)
}

// denyStatus has a policy refuse every write of the pool's status, until the function is called.
func (p *pool) denyStatus() (allow func()) {
	f := p.f
	policy, binding := &admissionv1.ValidatingAdmissionPolicy{}, &admissionv1.ValidatingAdmissionPolicyBinding{}
	require.NoError(f.t, yaml.Unmarshal(fmt.Appendf(nil, `{metadata: {name: %[1]s}, spec: {
  matchConstraints: {resourceRules: [{apiGroups: [node.bootc.dev], apiVersions: ["*"], operations: [UPDATE], resources: [bootcnodepools/status], resourceNames: [%[1]s]}]},
  validations: [{expression: "false", message: not this one}]}}`, p.name), policy))
	binding.Name, binding.Spec = p.name, admissionv1.ValidatingAdmissionPolicyBindingSpec{PolicyName: p.name, ValidationActions: []admissionv1.ValidationAction{admissionv1.Deny}}
	f.create(policy)
	f.create(binding)
	f.awaitRefusal("not this one", func() error { return f.Client.Status().Patch(f.ctx, p.object(), mergePatch("{}"), client.DryRunAll) })
	return func() { f.remove(binding) }
}

func TestAPoolWhoseStatusIsDeniedHoldsUpNoOther(t *testing.T) {
	f := newPrivateFixture(t)
	first, second := f.addNode(), f.addNode()
	old := f.push("2.0")
	denied := f.createPool(selecting(first.hostname()))
	denied.awaitDeployed(old)
	allow := denied.denyStatus()

	image := f.push("3.0")
	f.Controller().Kill() // The next one asks the registry at once.
	f.createPool(selecting(second.hostname())).awaitDeployed(image)
	assert.Equal(t, []string{oldVersion, "2.0"}, first.versions(), "no node may hear of a target that is not stored")
	f.awaitExplained("doctor", 1, denied.name+" is degraded: ControllerError", "not this one")
	f.requireFailure(1, []string{"wait", denied.name, "--timeout=1s"}, "cannot write it")

	allow()
	denied.awaitDeployed(image)
}

func TestASecretThatIsEditedWithoutPauseStopsNoDownload(t *testing.T) {
	f := newFixture(t)
	f.addNode()
	image := f.push("2.0")
	ctx, stop := context.WithCancel(f.ctx)
	var editing sync.WaitGroup
	defer editing.Wait()
	defer stop()
	editing.Go(func() {
		for process.Sleep(ctx, 50*time.Millisecond) {
			config := logins{f.Registry.Host: login(f.passwords[0]), "other.example": login(rand.Text())}.config()
			assert.NoError(t, f.Client.Update(f.ctx, fixtures.PullSecret(f.secret.Namespace, f.secret.Name, config)))
		}
	})
	f.createPool().awaitDeployed(image)
}

func TestALedgerThatMakesNoSenseIsRebuilt(t *testing.T) {
	f := newPrivateFixture(t)
	f.addNode()
	image := f.push("2.0")
	pool := f.createPool(paused)
	pool.awaitState(v1alpha1.ReasonPaused)
	update(f, sandbox.Namespace, ledgerName, func(ledger *corev1.ConfigMap) {
		ledger.Data["ledger.json"] = `{"slots": [{}, {"node": "a/b", "id": "x"}, {"node": "c", "id": "x", "preDrainPassed": -1}]}`
	})
	pool.set(resumed)
	pool.awaitDeployed(image)
	assert.NotContains(t, f.ledger(), "a/b")
}

func TestAControllerWhosePassesFailSaysSo(t *testing.T) {
	f := newPrivateFixture(t)
	f.addNode()
	image := f.push("2.0")
	pool := f.createPool(paused)
	pool.awaitState(v1alpha1.ReasonPaused)

	// A slot of a Node that is gone is freed only after a look at that Node, which it now may not take.
	setVerbs := func(verbs ...string) {
		update(f, "", controllerName, func(role *rbacv1.ClusterRole) {
			role.Rules[slices.IndexFunc(role.Rules, func(rule rbacv1.PolicyRule) bool { return slices.Contains(rule.Resources, "nodes") })].Verbs = verbs
		})
	}
	setVerbs("list", "patch", "watch")
	restore := sync.OnceFunc(func() { setVerbs("get", "list", "patch", "watch") })
	defer restore()
	f.eventually("the Role has changed", func() bool {
		return apierrors.IsForbidden(f.clientAs(controllerName, nil).Get(f.ctx, client.ObjectKey{Name: "gone"}, &corev1.Node{}))
	})
	update(f, sandbox.Namespace, ledgerName, func(ledger *corev1.ConfigMap) {
		ledger.Data["ledger.json"] = `{"slots": [{"node": "gone", "id": "x"}]}`
	})
	pool.set(resumed)

	pool.awaitHealth(v1alpha1.ReasonControllerError, "every pass of the controller fails", "forbidden")
	f.awaitExplained("doctor", 1, pool.name+" is stalled: ControllerError")
	f.requireFailure(1, []string{"wait", pool.name}, "ControllerError")
	restore()
	pool.awaitDeployed(image)
}

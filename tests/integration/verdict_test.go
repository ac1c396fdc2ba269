package integration

import (
	"net/http"
	"testing"

	kstatus "github.com/fluxcd/cli-utils/pkg/kstatus/status"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/api/meta"

	"bootlace/controller/api/v1alpha1"
	"bootlace/tests/framework/sandbox"
)

func TestASelectorWithNoRequirementIsRefusedHoweverItCameToBeSo(t *testing.T) {
	f := newFixture(t)
	for _, selector := range []string{`{}`, `{role: gpu}`, `{matchLabel: {role: gpu}}`, `{matchLabels: {}}`, `{matchLabels: {role: }}`, `{matchExpressions: []}`} {
		_, err := f.tryPool("nodeSelector: " + selector)
		assert.ErrorContains(t, err, "kubernetes.io/os: linux", selector)
		_, err = f.tryPool("nodeSelector: {matchLabels: {role: none}}, disruption: {drain: {waitFor: " + selector + "}}")
		assert.ErrorContains(t, err, "spec.disruption.drain.waitFor", selector)
	}
	pool := f.createPool(withoutImage)
	assert.ErrorContains(t, f.Client.Patch(f.ctx, pool.object(), mergePatch(`{"spec": {"nodeSelector": {"matchLabels": null}}}`)), "needs a requirement")
}

func TestTheAPIServersRefusalsGiveAValueThatWouldDo(t *testing.T) {
	f := newFixture(t)
	for spec, want := range map[string]string{
		`rollout: {maxUnavailable: "2"}`:                                                      `spec.rollout.maxUnavailable: .*no quotes around it, such as 2`,
		`rollout: {freezes: [{from: "2027-12-20", until: "2028-01-03T00:00:00Z"}]}`:           `spec.rollout.freezes\[0\].from: .*such as 2027-12-20T00:00:00Z$`,
		`rollout: {freezes: [{from: "2027-12-20T00:00:00Z", until: "2028-01-03 00:00:00Z"}]}`: `spec.rollout.freezes\[0\].until: .*such as 2027-12-20T00:00:00Z$`,
		`rollout: {windows: [{start: "10:00 pm", end: "04:00"}]}`:                             `spec.rollout.windows\[0\].start: .*such as 04:30`,
		`rollout: {rebootTimeoutSeconds: 9999999999}`:                                         `spec.rollout.rebootTimeoutSeconds.* less than or equal to`,
		`pullSecretRef: {namespace: Team-A, name: a}`:                                         `spec.pullSecretRef.namespace: .*such as team-a`,
		`hooks: {preDrain: [{namespace: a, cronJob: A}]}`:                                     `spec.hooks.preDrain\[0\].cronJob: .*such as set-noout`,
	} {
		_, err := f.tryPool("nodeSelector: {matchLabels: {role: none}}, " + spec)
		require.Error(t, err, spec)
		assert.Regexp(t, want, err.Error())
		assert.NotContains(t, err.Error(), "^", "a regular expression helps nobody")
	}
}

func TestAPoolThatSelectsNothingSaysSoEverywhere(t *testing.T) {
	f := newPrivateFixture(t)
	f.addNode()
	f.push("2.0")
	pool := f.createPool(selecting(map[string]string{fixtureLabel: f.name + "x"}))
	offer := "selects no node. Nodes have the labels " + fixtureLabel + "=" + f.name

	pool.awaitState(v1alpha1.ReasonNoNodes, offer)
	pool.awaitShown("NoNodes", offer)
	f.requireFailure(1, []string{"wait", pool.name}, offer, "--allow-empty")
	f.awaitExplained("doctor", 1, offer)
	assert.Contains(t, unwrapped(f.mustRunPlugin("plan", "-f", f.saveFile(pool.manifest()))), offer)

	f.mustRunPlugin("wait", pool.name, "--allow-empty")
	f.mustRunPlugin("doctor", "--allow-empty")
	pool.requireGitOpsHealth(kstatus.CurrentStatus, "Healthy")
}

func TestARefreshThatFailsIsNoSuccess(t *testing.T) {
	f := newPrivateFixture(t)
	f.addNode()
	image := f.push("2.0")
	pool := f.createPool()
	pool.awaitDeployed(image)
	f.mustRunPlugin("wait", pool.name)
	pool.requireGitOpsHealth(kstatus.CurrentStatus, "Healthy")

	f.repository.Intercept(sandbox.Refuse(http.StatusServiceUnavailable))
	f.mustRunPlugin("refresh", pool.name)
	pool.awaitState(v1alpha1.ReasonResolving, "503")
	pool.awaitHealth(v1alpha1.ReasonHealthy)
	f.requireFailure(1, []string{"wait", pool.name, "--timeout=1s"}, "503")
	f.awaitExplained("doctor", 1, "not checked", "503")
	pool.requireGitOpsHealth(kstatus.InProgressStatus, "Progressing")

	f.repository.Intercept(nil)
	f.newPassword()
	f.push("3.0")
	f.mustRunPlugin("refresh", pool.name)
	f.requireFailure(1, []string{"wait", pool.name}, "has stalled", "401")
	f.awaitExplained("doctor", 1, pool.name+" is stalled: TagResolutionError")
	pool.awaitCredentials(v1alpha1.ReasonLoginRefused)
	pool.requireGitOpsHealth(kstatus.FailedStatus, "Degraded")

	release := make(chan struct{})
	defer close(release)
	f.repository.Intercept(sandbox.Hang(release))
	f.Controller().Kill()
	pool.holdsThroughPasses("a restart does not make it look well", func() bool {
		return meta.IsStatusConditionTrue(pool.status().Conditions, v1alpha1.ConditionStalled)
	})
}

func TestAHoldShowsWithItsReasonAndAge(t *testing.T) {
	f := newFixture(t)
	f.addNode()
	held := f.addNode()
	held.setHold("waiting for a new disk")
	f.push("2.0")
	pool := f.createPool()
	pool.awaitState(v1alpha1.ReasonNodesHeld, "1 of 2 nodes", "on hold: waiting for a new disk")
	pool.awaitShown("NodesHeld", held.Name+": on hold: waiting for a new disk (", "so far)")
	f.mustRunPlugin("wait", pool.name)
}

func TestKubectlShowsANodeThatDrains(t *testing.T) {
	f := newFixture(t)
	n := f.addNode()
	budget := n.blockDrain()
	image := f.push("2.0")
	pool := f.createPool()
	f.awaitKubectl(" Draining ", "get", "bootcnode", n.Name)
	f.remove(budget)
	pool.awaitDeployed(image)
}

package status_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"k8s.io/apimachinery/pkg/api/meta"

	"bootlace/controller/api/v1alpha1"
	"bootlace/controller/plan"
	"bootlace/controller/plan/status"
)

var (
	now    = time.Date(2027, time.March, 1, 12, 0, 0, 0, time.UTC)
	target = "sha256:" + strings.Repeat("b", 64)

	updated   = plan.NodeState{Name: "n1", Phase: plan.PhaseUpdated, Updated: true}
	queued    = plan.NodeState{Name: "n2", Phase: plan.PhaseStaged, Behind: true, Wait: plan.WaitBudget, Detail: "staged"}
	rebooting = plan.NodeState{Name: "n3", Phase: plan.PhaseRebooting, Behind: true, Wait: plan.WaitReboot, Detail: "rebooting", Until: now, UsesBudget: true}
	down      = plan.NodeState{Name: "n3", Phase: plan.PhaseRebooting, Behind: true, Wait: plan.WaitNodeDown, Detail: "down", Problem: "down", UsesBudget: true}
)

func pool(nodes ...plan.NodeState) *plan.PoolReport {
	object := &v1alpha1.BootcNodePool{Spec: v1alpha1.BootcNodePoolSpec{Image: &v1alpha1.ImageSpec{Ref: "registry.example/os:stable"}}}
	return &plan.PoolReport{Pool: plan.Pool{Object: object, Target: plan.Target{Digest: target}}, Budget: 1, Nodes: nodes}
}

func with(report *plan.PoolReport, edit func(*plan.PoolReport)) *plan.PoolReport {
	edit(report)
	return report
}

// outline is each condition's reason, with the type in front where it is true.
func outline(status v1alpha1.BootcNodePoolStatus) string {
	var parts []string
	for i, condition := range status.Conditions {
		switch {
		case condition.Type == v1alpha1.ConditionCredentialsSynced:
		case condition.Status == "True":
			parts = append(parts, condition.Type+"="+condition.Reason)
		case i == 0:
			parts = append(parts, condition.Reason)
		}
	}
	return strings.Join(parts, " ")
}

func TestConditions(t *testing.T) {
	for want, report := range map[string]v1alpha1.BootcNodePoolStatus{
		"UpToDate=AllUpdated":                                         statusOf(pool(updated)),
		"UpToDate=NoNodes":                                            statusOf(pool(plan.NodeState{Phase: plan.PhaseLeaving})),
		"UpToDate=NodesHeld":                                          statusOf(pool(updated, plan.NodeState{Phase: plan.PhaseHeld, Wait: plan.WaitHold})),
		"RolloutInProgress Reconciling=RolloutInProgress":             statusOf(pool(queued, rebooting)),
		"WaitingForBudget Degraded=NodeDegraded Stalled=NodeDegraded": statusOf(pool(queued, down)),
		"Paused": statusOf(with(pool(queued), func(p *plan.PoolReport) { p.Object.Spec.Rollout.Paused = true })),
		"WaitingForNodes Reconciling=WaitingForNodes":                                   statusOf(with(pool(), func(p *plan.PoolReport) { p.Unclaimed = 1 })),
		"Resolving Reconciling=Resolving":                                               statusOf(unresolved(pool(updated), plan.Resolution{})),
		"TagResolutionError Degraded=TagResolutionError Reconciling=TagResolutionError": statusOf(unresolved(pool(updated), plan.Resolution{Degraded: true})),
		"TagResolutionError Degraded=TagResolutionError Stalled=TagResolutionError":     statusOf(unresolved(pool(updated), plan.Resolution{Degraded: true, Stalled: true})),
		"UpToDate=AllUpdated Degraded=NodeConflict Stalled=NodeConflict": statusOf(with(pool(updated), func(p *plan.PoolReport) {
			p.Conflicts = []plan.Conflict{{Node: "n1", Owner: "a", Rival: "b"}}
		})),
		"UpToDate=AllUpdated Reconciling=Syncing": statusOf(with(pool(updated), func(p *plan.PoolReport) { p.Nodes[0].Credentials.Stale = "not Ready" })),
		"RolloutHalted Degraded=RolloutHalted Stalled=RolloutHalted": statusOf(with(pool(queued), func(p *plan.PoolReport) {
			p.Halted = true
			p.Failures, p.Fault = []plan.Failure{{Node: "n1", Cause: plan.FellBack}}, &plan.Fault{Reason: v1alpha1.ReasonSecretError}
		})),
	} {
		assert.Equal(t, want, outline(report))
	}
}

func unresolved(report *plan.PoolReport, resolution plan.Resolution) *plan.PoolReport {
	resolution.Failure.Message, report.Target.Problem = "502", "502"
	report.Resolution = resolution
	return report
}

func TestAVersionIsSyncedOnlyOnTheRegistrysWord(t *testing.T) {
	for reason, edit := range map[string]func(*plan.PoolReport){
		v1alpha1.ReasonAllSynced:    func(*plan.PoolReport) {},
		v1alpha1.ReasonSyncing:      func(p *plan.PoolReport) { p.Target.Untried = true },
		v1alpha1.ReasonLoginRefused: func(p *plan.PoolReport) { p.Resolution.Failure.Fault = v1alpha1.FaultRefused },
	} {
		report := with(pool(updated), edit)
		report.Object.Spec.PullSecretRef, report.SecretVersion.ResourceVersion = &v1alpha1.SecretReference{}, "2"
		got := statusOf(report)
		assert.Equal(t, reason, meta.FindStatusCondition(got.Conditions, v1alpha1.ConditionCredentialsSynced).Reason)
		assert.Equal(t, reason == v1alpha1.ReasonAllSynced, got.SyncedSecrets.Pool.ResourceVersion == "2", reason)
	}
}

func TestOnlyNodesThatMoveCountAsUpdating(t *testing.T) {
	halted := plan.NodeState{Phase: plan.PhaseStaged, Behind: true, Wait: plan.WaitPool}
	shut := plan.NodeState{Phase: plan.PhaseStaged, Behind: true, Wait: plan.WaitWindow}
	assert.Zero(t, statusOf(pool(halted, shut, queued, down)).UpdatingCount)
}

func TestAFreezeToTheEndOfTimeLeavesNoNextWindow(t *testing.T) {
	end := time.Date(9999, time.December, 31, 23, 0, 0, 0, time.FixedZone("", -10*3600))
	assert.Nil(t, statusOf(with(pool(queued), func(p *plan.PoolReport) { p.Window.Until = end })).NextWindow)
}

func statusOf(pool *plan.PoolReport) v1alpha1.BootcNodePoolStatus { return status.Of(pool, now) }

func TestProgressIsToldWithEachWaitAndItsEnd(t *testing.T) {
	got := statusOf(pool(updated, queued, rebooting))
	assert.Equal(t, "1 of 3 nodes run sha256:bbbbbbbbbbbb. n3: rebooting (until 2027-03-01 12:00:00 UTC at the latest); n2: staged",
		meta.FindStatusCondition(got.Conditions, v1alpha1.ConditionUpToDate).Message)
	assert.Equal(t, []int32{3, 1, 1, 0}, []int32{got.NodeCount, got.UpdatedCount, got.UpdatingCount, got.DegradedCount})
	assert.True(t, got.UpdateAvailable)
	assert.Empty(t, got.DeployedDigest)
	assert.Equal(t, target, statusOf(pool(updated)).DeployedDigest)
}

func TestTimeAloneChangesNoStatus(t *testing.T) {
	busy := pool(updated, queued, rebooting)
	busy.Object.Status = statusOf(busy)
	assert.Equal(t, busy.Object.Status, status.Of(busy, now.Add(time.Hour)))
}

func TestMessagesStayShortAndPlain(t *testing.T) {
	large := pool()
	for i := range 5000 {
		text := fmt.Sprintf("%d\n\x1b[2J%s", i%100, strings.Repeat("x", 5000))
		large.Nodes = append(large.Nodes, plan.NodeState{Name: fmt.Sprint("n", i), Phase: plan.PhaseStaging, Behind: true, Wait: plan.WaitHost, Detail: text, Problem: text})
	}
	for _, condition := range statusOf(large).Conditions {
		assert.Less(t, len(condition.Message), 6000, condition.Type)
		assert.NotRegexp(t, "[[:cntrl:]]", condition.Message, condition.Type)
	}
}

func TestASecretsVersionShowsOnlyWhenEveryNodeUsesIt(t *testing.T) {
	version := func(number string) v1alpha1.SecretVersion { return v1alpha1.SecretVersion{ResourceVersion: number} }
	rotating := pool(updated, queued)
	rotating.Object.Spec.GlobalPullSecret.Enabled = true
	synced := func() string {
		rotating.Object.Status = statusOf(rotating)
		condition := meta.FindStatusCondition(rotating.Object.Status.Conditions, v1alpha1.ConditionCredentialsSynced)
		return rotating.Object.Status.SyncedSecrets.Platform.ResourceVersion + " " + condition.Reason + ": " + condition.Message
	}
	assert.Contains(t, synced(), "NotConfigured: The pool enables globalPullSecret, but the chart's value globalPullSecret.secretRef")

	rotating.GlobalSecret = plan.GlobalSecret{Configured: true, Platform: version("1")}
	assert.Equal(t, "1 AllSynced: 2 of 2 nodes use the current credentials", synced())

	rotating.GlobalSecret.Platform, rotating.Nodes[1].Credentials.Stale = version("2"), "not Ready"
	assert.Equal(t, "1 Syncing: 1 of 2 nodes use the current credentials. n2: not Ready", synced())

	rotating.GlobalSecret.Problem, rotating.Nodes[1].Credentials.Stale = "the additional Secret is malformed", ""
	assert.Equal(t, "2 SecretError: the additional Secret is malformed", synced())

	rotating.Object.Status.SyncedSecrets.Additional = version("7")
	assert.Equal(t, version("7"), statusOf(rotating).SyncedSecrets.Additional, "a broken Secret's last good entries are still in use")
	rotating.GlobalSecret.Problem = ""
	assert.Zero(t, statusOf(rotating).SyncedSecrets.Additional, "a deleted one's are not")
}

func TestHistory(t *testing.T) {
	p, clock := pool(queued), now
	outcomes := func() (lines []string) {
		clock = clock.Add(time.Minute)
		p.Object.Status = status.Of(p, clock)
		for _, rollout := range p.Object.Status.History {
			lines = append(lines, strings.TrimSpace(string(rollout.Outcome)+" "+rollout.Message))
		}
		return lines
	}
	outcomes()
	p.Target.Digest = "sha256:other"
	assert.Equal(t, []string{"InProgress", "Superseded"}, outcomes())

	p.Halted, p.Rejected, p.Failures = true, true, []plan.Failure{{Node: "n1", Cause: plan.FellBack}}
	assert.Equal(t, []string{"RolledBack n1: came back on another image", "Superseded"}, outcomes())
	p.Failures = nil
	outcomes()
	assert.Contains(t, meta.FindStatusCondition(p.Object.Status.Conditions, "Degraded").Message, "rolled back. n1: came back")

	p.Halted, p.Rejected, p.Nodes = false, false, []plan.NodeState{updated}
	assert.Equal(t, "Completed", outcomes()[0])
	p.Nodes = append(p.Nodes, queued)
	assert.Len(t, outcomes(), 3, "a node that joins starts no rollout")

	for i := range 20 {
		p.Target.Digest = fmt.Sprint("sha256:", i)
		outcomes()
	}
	assert.Len(t, p.Object.Status.History, 10)
}

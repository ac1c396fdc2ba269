package integration

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"bootlace/controller/api/v1alpha1"
)

func (f *fixture) mustRunPlugin(args ...string) string {
	f.t.Helper()
	stdout, stderr, exit := f.plugin(args...)
	require.Zero(f.t, exit, "%v: %s%s", args, stdout, stderr)
	return stdout
}

func TestTheVerbsSteerAPool(t *testing.T) {
	f := newFixture(t)
	n := f.addNode()
	second := f.push("2.0")
	pool := f.createPool(func(spec *v1alpha1.BootcNodePoolSpec) { spec.Image.Approval = v1alpha1.ApprovalManual })
	refused := func(exit int, complaint string, args ...string) {
		_, stderr, got := f.plugin(args...)
		assert.Equal(t, exit, got, args)
		assert.Contains(t, stderr, complaint)
	}
	pool.awaitState(v1alpha1.ReasonAwaitingApproval)
	refused(1, "no earlier image", "rollback", pool.name)
	refused(1, "there is no pool", "pause", f.name+"-none")
	refused(2, "is no digest", "approve", pool.name, "sha256:20")
	refused(1, "knows no image 2.1", "approve", pool.name, "2.1")

	assert.Equal(t, "pool "+pool.name+" paused\n", f.mustRunPlugin("pause", pool.name))
	f.mustRunPlugin("approve", pool.name)
	pool.awaitState(v1alpha1.ReasonPaused)
	f.mustRunPlugin("resume", pool.name)
	pool.awaitDeployed(second)

	f.mustRunPlugin("hold", n.Name)
	assert.Equal(t, "true", n.object().Annotations[v1alpha1.HoldAnnotation])
	assert.Contains(t, f.mustRunPlugin("unhold", n.Name, "--dry-run=server"), "  annotations:\n    bootc.dev/hold: null\n")
	assert.Contains(t, n.object().Annotations, v1alpha1.HoldAnnotation)
	f.mustRunPlugin("unhold", n.Name)
	assert.NotContains(t, n.object().Annotations, v1alpha1.HoldAnnotation)

	third := f.push("3.0")
	f.mustRunPlugin("refresh", pool.name)
	f.mustRunPlugin("retry", pool.name)
	pool.awaitStatus("has heard both", func(status v1alpha1.BootcNodePoolStatus) bool {
		return status.AvailableDigest == third.Digest && status.LastHandledRefresh != "" && status.LastHandledRetry != ""
	})
	f.mustRunPlugin("approve", pool.name, third.Digest)
	pool.awaitDeployed(third)

	pinned := f.repository.Name + "@" + second.Digest
	patch := f.mustRunPlugin("rollback", pool.name, "--dry-run")
	assert.YAMLEq(t, fmt.Sprintf(`{apiVersion: node.bootc.dev/v1alpha1, kind: BootcNodePool, spec: {image: {ref: %q, rejectedDigests: [%q]}},
		metadata: {name: %s, annotations: {bootc.dev/pin: "%s:stable=%[1]s", bootc.dev/rejected: "%[2]s rolled back by hand"}}}`,
		pinned, third.Digest, pool.name, f.repository.Name), patch)
	require.Equal(t, f.repository.Name+":stable", pool.object().Spec.Image.Ref)
	assert.Contains(t, f.mustRunPlugin("rollback", pool.name), "pinned to 2.0 (")
	pool.awaitDeployed(second)
	assert.Equal(t, []string{oldVersion, "2.0", "3.0", "2.0"}, n.versions())
	assert.Regexp(t, `^VERSION.*\n2\.0 .*Completed\n  A rollback\n3\.0 .*Rejected\n  rolled back by hand\n2\.0 .*Completed\n\n.*admin pinned the pool to 2\.0`, f.mustRunPlugin("history", pool.name))
}

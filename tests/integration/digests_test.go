package integration

import (
	"fmt"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"

	"bootlace/controller/api/v1alpha1"
	"bootlace/controller/plan"
	"bootlace/tests/framework/fixtures/osimage"
	"bootlace/tests/framework/sandbox"
)

func frozen(spec *v1alpha1.BootcNodePoolSpec) {
	spec.Rollout.Freezes = []v1alpha1.Freeze{{From: metav1.NewTime(time.Now().Add(-time.Hour)), Until: metav1.NewTime(time.Now().Add(72 * time.Hour))}}
}

func manualApproval(spec *v1alpha1.BootcNodePoolSpec) { spec.Image.Approval = v1alpha1.ApprovalManual }

func after(earlier *pool) setting {
	return func(spec *v1alpha1.BootcNodePoolSpec) { spec.Rollout.After = []string{earlier.name} }
}

// publish pushes an image, and has the fixture's pools look.
func (f *fixture) publish(spec osimage.Spec) osimage.Pushed {
	f.t.Helper()
	image := f.pushImage(spec)
	for _, p := range f.pools {
		p.refresh()
	}
	return image
}

// drop has the registry lose a digest, as Quay does when its tag moves.
func (f *fixture) drop(image osimage.Pushed) {
	f.t.Helper()
	require.NoError(f.t, remote.Delete(f.digestOf(image), f.Registry.BackDoor()))
}

func (n *node) awaitVersions(versions ...string) {
	n.f.t.Helper()
	n.f.eventually(fmt.Sprint(n.Name, " has booted ", versions), func() bool { return slices.Equal(n.versions(), versions) && !n.cordoned() })
}

func TestProductionStaysWhenStagingIsRolledBack(t *testing.T) {
	f := newFixture(t)
	tried, spared := f.addNode(), f.addNode()
	good := f.push("2.0")
	staging := f.createPool(only(tried))
	production := f.createPool(only(spared), after(staging))
	production.awaitDeployed(good)

	f.publish(osimage.Spec{Version: "5.0", Defect: osimage.FallsBack})
	staging.awaitHealth(v1alpha1.ReasonRolloutHalted)
	f.mustRunPlugin("rollback", staging.name)
	staging.awaitState(v1alpha1.ReasonAllUpdated)
	production.awaitState(v1alpha1.ReasonDigestRejected, "rejected by pool "+staging.name)
	production.holdsThroughPasses("it stays", func() bool { return spared.staged() == nil && spared.reboots() == 1 })
}

func TestAStaleMirrorMovesNoPoolBack(t *testing.T) {
	f := newPrivateFixture(t)
	n, mirror := f.addNode(), f.Registry.Repository(f.name+"/mirror")
	_, err := mirror.Push(f.ctx, "stable", osimage.Spec{Version: "2.0"})
	require.NoError(t, err)
	f.addControllerArgs("--registry-mirror=" + f.repository.Name + "=" + mirror.Name)
	second := f.push("2.0")
	pool := f.createPool()
	pool.awaitDeployed(second)
	third := f.publish(osimage.Spec{Version: "3.0"})
	pool.awaitDeployed(third)

	f.repository.Intercept(sandbox.Refuse(http.StatusBadGateway))
	pool.refresh()
	pool.awaitHealth(v1alpha1.ReasonHealthy, "The mirror "+mirror.Name)
	pool.holdsThroughPasses("it stays", func() bool { return pool.status().TargetDigest == third.Digest })

	f.repository.Intercept(nil)
	f.publish(osimage.Spec{Version: "2.0"})
	pool.awaitState(v1alpha1.ReasonResolving, "seems to have moved back")
	n.awaitVersions(oldVersion, "2.0", "3.0", "2.0")
	f.eventually("an event says so", func() bool {
		return slices.ContainsFunc(f.events(), func(event corev1.Event) bool { return event.Reason == "TagMovedBack" })
	})
}

func TestAPoolThatIsRestoredFromABackupStillRejects(t *testing.T) {
	f := newFixture(t)
	n, bad := f.addNode(), f.pushImage(osimage.Spec{Version: "5.0", Defect: osimage.FallsBack})
	pool := f.createPool(func(spec *v1alpha1.BootcNodePoolSpec) { spec.Rollout.OnFailure = v1alpha1.RollBack })
	pool.retry() // The backup has the annotation, but not the status that has answered it.
	pool.awaitHealth(v1alpha1.ReasonRolledBack)
	f.eventually("the verdict is in the pool's metadata", func() bool {
		return strings.Contains(pool.object().Annotations[v1alpha1.VerdictsAnnotation], "rejected")
	})
	backup, reboots := pool.object(), n.reboots()
	pool.delete()
	pool.awaitGone()

	f.create(&v1alpha1.BootcNodePool{ObjectMeta: metav1.ObjectMeta{Name: backup.Name, Annotations: backup.Annotations}, Spec: backup.Spec})
	assert.Equal(t, []string{bad.Digest}, pool.awaitHealth(v1alpha1.ReasonRolledBack).RejectedDigests)
	pool.holdsThroughPasses("it is not tried again", func() bool { return n.reboots() == reboots && n.staged() == nil })
}

func TestARollbackNeedsNeitherAWindowNorTheRegistrysCopy(t *testing.T) {
	f := newFixture(t)
	n, second := f.addNode(), f.push("2.0")
	pool := f.createPool()
	pool.awaitDeployed(second)
	pool.awaitDeployed(f.publish(osimage.Spec{Version: "3.0"}))
	f.drop(second)
	pool.set(frozen)

	f.mustRunPlugin("rollback", pool.name, "--to=2.0", "--reason=bad driver")
	n.awaitVersions(oldVersion, "2.0", "3.0", "2.0")
	pool.awaitHealth(v1alpha1.ReasonImageMissing, plan.Short(second.Digest))
	pool.awaitState(v1alpha1.ReasonAllUpdated)
	assert.Regexp(t, `2\.0 .*Completed\n  A rollback\n3\.0 .*Rejected\n  bad driver\n`, f.mustRunPlugin("history", pool.name))
}

func TestARollbackAfterAPoolsFirstRolloutGoesBackAndCanBeLifted(t *testing.T) {
	f := newFixture(t)
	n, image := f.addNode(), f.push("2.0")
	pool := f.createPool()
	pool.awaitDeployed(image)
	f.repository.Intercept(sandbox.Refuse(http.StatusBadGateway))
	f.mustRunPlugin("rollback", pool.name)
	n.awaitVersions(oldVersion, "2.0", oldVersion)
	pool.awaitHealth(v1alpha1.ReasonRolledBack, "kubectl bootlace unreject")

	f.repository.Intercept(nil)
	f.mustRunPlugin("unreject", pool.name)
	n.awaitVersions(oldVersion, "2.0", oldVersion, "2.0")
}

func TestAnApprovedDigestThatVanishesIsSaid(t *testing.T) {
	f := newFixture(t)
	f.addNode()
	second := f.push("2.0")
	pool := f.createPool(manualApproval)
	pool.awaitState(v1alpha1.ReasonAwaitingApproval, "New: 2.0", "built 2026-01-01", "kernel "+osimage.DefaultKernel, "MiB to download")
	assert.Contains(t, unwrapped(f.mustRunPlugin("plan", "-f", f.saveFile(pool.manifest()))), "Waiting 2.0")
	pool.awaitShown("Approval 2.0", "kernel")
	assert.Contains(t, f.mustRunPlugin("approve", pool.name, "2.0"), "kernel")
	pool.awaitDeployed(second)

	f.drop(second)
	f.publish(osimage.Spec{Version: "3.0"})
	assert.Equal(t, second.Digest, pool.awaitHealth(v1alpha1.ReasonImageMissing).TargetDigest)
}

func TestARegistryThatAnswers404ToHeadAloneResolves(t *testing.T) {
	f := newFixture(t)
	image := f.push("2.0")
	f.repository.Intercept(func(w http.ResponseWriter, request *http.Request) bool {
		return request.Method == http.MethodHead && sandbox.Refuse(http.StatusNotFound)(w, request)
	})
	assert.Equal(t, image.Digest, f.createPool(withoutNodes).awaitState(v1alpha1.ReasonNoNodes).TargetDigest)
}

func TestAnIndexWithNoImageReplacesNoTarget(t *testing.T) {
	f := newFixture(t)
	image := f.push("2.0")
	pool := f.createPool(withoutNodes)
	pool.awaitState(v1alpha1.ReasonNoNodes)
	require.NoError(t, remote.WriteIndex(f.digestOf(image).Context().Tag("stable"), empty.Index, f.Registry.BackDoor()))
	pool.refresh()
	assert.Equal(t, image.Digest, pool.awaitHealth(v1alpha1.ReasonTagResolutionError, "the index has no Linux image").TargetDigest)
}

func TestAnEmergencyShipsOneImageThroughAClosedWindow(t *testing.T) {
	f := newFixture(t)
	n, fix := f.addNode(), f.push("2.0")
	pool := f.createPool(frozen, func(spec *v1alpha1.BootcNodePoolSpec) { spec.Image.MinAgeSeconds = 86400 })
	pool.awaitState(v1alpha1.ReasonWaitingForAge)
	f.mustRunPlugin("expedite", pool.name, "--for", "4h", "--reason", "CVE-2027-1")
	pool.awaitDeployed(fix)
	pool.awaitShown("Emergency", "CVE-2027-1")
	assert.Contains(t, f.mustRunPlugin("history", pool.name), "An emergency: CVE-2027-1")

	f.publish(osimage.Spec{Version: "3.0"})
	pool.awaitState(v1alpha1.ReasonWaitingForAge)
	pool.set(func(spec *v1alpha1.BootcNodePoolSpec) { spec.Image.MinAgeSeconds = 0 })
	pool.awaitState(v1alpha1.ReasonWaitingForWindow)
	assert.Equal(t, 1, n.reboots())
}

func TestPromoteBetweenTwoAPIServers(t *testing.T) {
	there := newPrivateFixture(t)
	here := newFixtureIn(t, takeCluster(t, shared))
	there.addNode()
	n := here.addNode()
	proved := there.push("2.0")
	staging := there.createPool()
	here.push("2.0") // Each cluster has a registry of its own.
	here.push("3.0")
	production := here.createPool(manualApproval)
	production.awaitState(v1alpha1.ReasonAwaitingApproval)
	staging.awaitStatus("has completed it", func(status v1alpha1.BootcNodePoolStatus) bool {
		return slices.Contains(status.CompletedDigests, proved.Digest)
	})

	both, other := clientcmd.GetConfigFromFileOrDie(here.Kubeconfig), clientcmd.GetConfigFromFileOrDie(there.Kubeconfig)
	context := other.Contexts[other.CurrentContext]
	both.Clusters["staging"], both.AuthInfos["staging"], both.Contexts["staging"] = other.Clusters[context.Cluster], other.AuthInfos[context.AuthInfo], context
	context.Cluster, context.AuthInfo = "staging", "staging"
	kubeconfig := filepath.Join(t.TempDir(), "config")
	require.NoError(t, clientcmd.WriteToFile(*both, kubeconfig))

	promote := []string{"promote", staging.name, production.name, "--kubeconfig", kubeconfig, "--from-context=staging"}
	assert.Contains(t, here.mustRunPlugin(append(promote, "--dry-run", "-o", "yaml")...), "    ref: "+here.repository.Name+"@"+proved.Digest+"\n")
	require.Zero(t, n.reboots())
	here.mustRunPlugin(promote...)
	n.awaitVersions(oldVersion, "2.0")
}

func TestAnotherProgramsUnlockedImageIsSaid(t *testing.T) {
	f := newFixture(t)
	n, image := f.addNode(), f.push("2.0")
	pool := f.createPool(imageRef(image.Reference))
	pool.awaitDeployed(image)
	require.NoError(t, n.Host.WriteFile("/etc/ssl/certs/ca-certificates.crt", f.Registry.CA.CertPEM))
	_, err := n.Host.Exec(f.ctx, "bootc", "switch", f.push("3.0").Reference)
	require.NoError(t, err)
	pool.awaitHealth(v1alpha1.ReasonNodeDegraded, "has 3.0", "its next reboot enters that")
}

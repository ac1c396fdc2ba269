package agent_test

import (
	"os"
	"path/filepath"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"bootlace/controller/api/cabundle"
	"bootlace/controller/api/pullsecret"
	"bootlace/controller/api/v1alpha1"
	"bootlace/tests/framework/fakebootc"
	"bootlace/tests/framework/fixtures/osimage"
)

const (
	timeout = 2 * time.Minute
	tick    = 10 * time.Millisecond
	// aWhile is how long nothing must happen, for a test to believe that nothing will.
	aWhile = time.Second

	authFile = "/run/ostree/auth.json"
)

var source = v1alpha1.SecretReference{Namespace: "team-a", Name: "os-pull"}

type spec = v1alpha1.BootcNodeSpec

// join gives the host a BootcNode with working credentials.
func (r *rig) join() {
	r.mount(pullsecret.MountPath, pullsecret.Key(source), login(password))
	r.mount(cabundle.MountPath, cabundle.Key, registryCA())
	r.api.create(spec{
		Pool: "workers", NodeUID: "uid", ManageImage: true,
		PullSecretRef: &source, PullSecretHash: pullsecret.Hash(login(password)), TrustedCAHash: pullsecret.Hash(registryCA()),
	})
}

// mount updates a volume as the kubelet does.
func (r *rig) mount(volume, key string, content []byte) {
	volume = r.config.Pod.Path(volume)
	data, err := os.MkdirTemp(volume, "..version")
	require.NoError(r.t, err)
	require.NoError(r.t, os.WriteFile(filepath.Join(data, key), content, 0o644))
	require.NoError(r.t, os.Symlink(filepath.Base(data), filepath.Join(volume, "..data_tmp")))
	require.NoError(r.t, os.Rename(filepath.Join(volume, "..data_tmp"), filepath.Join(volume, "..data")))
	if err := os.Symlink(filepath.Join("..data", key), filepath.Join(volume, key)); !os.IsExist(err) {
		require.NoError(r.t, err)
	}
}

func (r *rig) node() *v1alpha1.BootcNode { return r.api.get() }

func (r *rig) edit(change func(*spec)) { r.api.edit(change) }

func (r *rig) want(image osimage.Pushed) {
	r.edit(func(s *spec) { s.DesiredImage, s.DesiredImageState = image.Reference, v1alpha1.ImageStaged })
}

// stage joins, and waits until the image is staged.
func (r *rig) stage(image osimage.Pushed) v1alpha1.BootcNodeStatus {
	r.t.Helper()
	r.join()
	r.want(image)
	return r.await(v1alpha1.ReasonStaged, v1alpha1.ReasonHealthy)
}

func (r *rig) permit(changes ...func(*v1alpha1.Permit)) {
	boot := r.node().Status.Boot
	r.edit(func(s *spec) {
		s.DesiredImageState = v1alpha1.ImageBooted
		s.Permit = &v1alpha1.Permit{
			ID: "permit-1", Action: v1alpha1.ActionBootStaged, ImageDigest: v1alpha1.DigestOf(s.DesiredImage),
			NodeUID: s.NodeUID, Boot: boot, Deadline: metav1.NewTime(time.Now().Add(time.Hour)),
		}
		for _, change := range changes {
			change(s.Permit)
		}
	})
}

func allowSoft(p *v1alpha1.Permit) { p.AllowSoftReboot = true }

// leave releases the host, and checks that nothing of ours is left at that moment.
func (r *rig) leave() {
	r.t.Helper()
	r.edit(func(s *spec) { s.ReleaseRequestedAt = new(metav1.Now()) })
	r.await(v1alpha1.ReasonReleased, v1alpha1.ReasonHealthy)
	assert.Empty(r.t, r.host.Leftovers())
}

// await returns the first status for the current spec and boot with these reasons.
func (r *rig) await(idle, degraded string) (status v1alpha1.BootcNodeStatus) {
	r.t.Helper()
	require.EventuallyWithT(r.t, func(c *assert.CollectT) {
		boot, err := r.host.Boot(r.t.Context())
		require.NoError(c, err)
		node := r.node()
		require.Equal(c, node.Generation, node.Status.ObservedGeneration)
		require.Equal(c, boot.Boot, node.Status.Boot)
		got := []string{condition(node.Status, v1alpha1.ConditionIdle).Reason, condition(node.Status, v1alpha1.ConditionDegraded).Reason}
		require.Equal(c, []string{idle, degraded}, got, "%+v", node.Status.Conditions)
		status = node.Status
	}, timeout, tick)
	return status
}

func (r *rig) eventually(what string, holds func() bool) {
	r.t.Helper()
	require.Eventually(r.t, holds, timeout, tick, what)
}

func condition(status v1alpha1.BootcNodeStatus, kind string) metav1.Condition {
	if found := meta.FindStatusCondition(status.Conditions, kind); found != nil {
		return *found
	}
	return metav1.Condition{}
}

func problem(status v1alpha1.BootcNodeStatus) string {
	return condition(status, v1alpha1.ConditionDegraded).Message
}

func (r *rig) staged() *fakebootc.Deployment {
	state, err := r.host.State()
	assert.NoError(r.t, err)
	return state.Staged
}

// reboots returns the boots after the first.
func (r *rig) reboots() []fakebootc.Boot {
	journal, err := r.host.Journal()
	require.NoError(r.t, err)
	return journal[1:]
}

func (r *rig) strayReboot() {
	before := len(r.reboots())
	require.NoError(r.t, r.host.StrayReboot())
	r.eventually("the host reboots", func() bool { return len(r.reboots()) > before })
}

func (r *rig) fault(faults fakebootc.Faults) { require.NoError(r.t, r.host.SetFaults(faults)) }

func (r *rig) administer(argv ...string) {
	_, err := r.host.Exec(r.t.Context(), argv...)
	require.NoError(r.t, err)
}

// auth returns what bootc would read for credentials.
func (r *rig) auth() string {
	content, _ := r.host.ReadFile(authFile)
	return string(content)
}

// downloads counts the times that a download was started.
func (r *rig) downloads() int { return r.count("Launch bootlace-download") }

// beginSlowDownload leaves a download running until the faults are cleared.
func (r *rig) beginSlowDownload(image osimage.Pushed) {
	r.fault(fakebootc.Faults{PullDelay: time.Hour})
	r.join()
	r.want(image)
	r.eventually("the download starts", func() bool { return r.downloads() == 1 })
}

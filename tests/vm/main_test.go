//go:build e2e && linux

// Package vm_test runs the built image and the chart on virtual machines with real
// bootc, and SELinux enforcing. Each test takes a machine as it finds it.
package vm_test

import (
	"context"
	"crypto/rand"
	"flag"
	"fmt"
	"log"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"bootlace/controller/api/v1alpha1"
	"bootlace/hack/chart"
	"bootlace/tests/framework/fakebootc"
	"bootlace/tests/framework/invariants"
	"bootlace/tests/framework/lab"
	"bootlace/tests/framework/lab/labtest"
	"bootlace/tests/framework/vm"
)

const (
	machines = 2
	// rolloutTimeout is for a rollout over both machines, emulated.
	rolloutTimeout = 20 * time.Minute

	teamNamespace = "team-a"
)

var (
	pullSecret     = v1alpha1.SecretReference{Namespace: teamNamespace, Name: "os-pull"}
	platformSecret = v1alpha1.SecretReference{Namespace: lab.Namespace, Name: "platform-pull"}

	rig *vm.Rig
	// idle has the nodes that no test has taken.
	idle = make(chan *lab.Node, machines)
	// tests counts those that have begun.
	tests atomic.Int32
)

func TestMain(m *testing.M) {
	var inputs vm.Inputs
	flag.StringVar(&inputs.Bootc, "bootc", "", "the installed tree of bootc")
	flag.StringVar(&inputs.Policy, "selinux-policy", "", "the installed tree of Fedora's policy")
	flag.Parse()
	var err error
	if rig, err = vm.Prepare(context.Background(), inputs, os.Stderr); err != nil {
		log.Fatal(err)
	}
	labtest.MainWith(m, "vm", []lab.Option{rig.Nodes(machines)}, install)
}

func install(ctx context.Context, l *lab.Lab) error {
	for _, node := range l.Nodes {
		idle <- node
	}
	if err := rig.PushInstalled(ctx, l); err != nil {
		return err
	}
	// The OS is in one private registry, and the images that are bound to it in the other.
	if err := l.ApplyLogin(ctx, pullSecret, "robot", rand.Text(), l.OSRegistry, l.PrivateRegistry); err != nil {
		return err
	}
	return l.Install(ctx, &chart.Values{
		PullSecretNamespaces: []string{teamNamespace}, HookNamespaces: []string{teamNamespace},
		GlobalPullSecret: chart.GlobalPullSecret{SecretRef: &platformSecret},
	})
}

// scenario is one test's hold on its machines. It fails the test for a broken promise, or a denial.
type scenario struct {
	*labtest.Cluster
	t        *testing.T
	promises *invariants.Watcher
}

// onBoth gives the test the whole cluster. Such tests run first.
func onBoth(t *testing.T) scenario { return begin(t, labtest.Use(t), 1) }

// onOne gives the test a machine, as soon as one is idle.
func onOne(t *testing.T) (scenario, *lab.Node) {
	t.Parallel()
	node := <-idle
	t.Cleanup(func() { idle <- node })
	return begin(t, labtest.UseOnly(t, node), machines), node
}

// ours matches a denial that touches Bootlace's files, its pods, or a program that systemd starts for it.
var ours = regexp.MustCompile(`bootlace|auth\.json|staged-deployment|config\.json|name="(command|download|kubelet-file)\.|` +
	`comm="(daemon|controller|\((bootc|ostree|bash|cat|grep|install|journalctl|mv|rm|sync|test)\))"|:(spc|install|initrc)_t:`)

func begin(t *testing.T, c *labtest.Cluster, maxUnavailable int) scenario {
	c.Timeout = rolloutTimeout
	s := scenario{Cluster: c, t: t, promises: c.KeepPromises(invariants.Rules{MaxUnavailable: maxUnavailable})}
	s.resetDaemonBackoff()
	for _, node := range c.Taken() {
		require.Equal(t, "Enforcing", s.Output(node, "getenforce"))
		earlier := len(s.denials(node))
		t.Cleanup(func() {
			others := func(denial string) bool { return !ours.MatchString(denial) }
			assert.Empty(t, slices.DeleteFunc(s.denials(node)[earlier:], others), "SELinux's denials on %s", node.Name)
		})
	}
	return s
}

// resetDaemonBackoff spares a test the reboots of earlier ones. A kubelet that shuts down
// rejects new pods, and their DaemonSet waits longer after each, until its spec changes.
func (s scenario) resetDaemonBackoff() {
	daemons := &appsv1.DaemonSet{ObjectMeta: metav1.ObjectMeta{Namespace: lab.Namespace, Name: "bootlace-daemon"}}
	patch := fmt.Appendf(nil, `{"spec":{"revisionHistoryLimit":%d}}`, 10+tests.Add(1))
	require.NoError(s.t, s.Client.Patch(s.Context(), daemons, client.RawPatch(types.MergePatchType, patch)))
}

func (s scenario) denials(node *lab.Node) []string {
	denials, err := vm.Of(node).Denials()
	require.NoError(s.t, err)
	return denials
}

// push publishes an image that no machine has.
func (s scenario) push(spec vm.Spec) vm.Image {
	s.t.Helper()
	if spec.Version == "" {
		spec.Version = "v-" + strings.ToLower(rand.Text()[:6])
	}
	image, err := rig.Push(s.Context(), s.Lab, spec)
	require.NoError(s.t, err)
	return image
}

// pushPrivate publishes the workload in the registry that wants a password, and returns its name.
func (s scenario) pushPrivate(path string) string {
	s.t.Helper()
	require.NoError(s.t, s.PushWorkload(s.Context(), s.PrivateRegistry, path))
	return s.PrivateRegistry.Name(path)
}

type poolSpec = v1alpha1.BootcNodePoolSpec

func paused(spec *poolSpec) { spec.Rollout.Paused = true }

// createPool puts the test's machines in a pool, which follows the image's tag.
func (s scenario) createPool(image vm.Image, changes ...func(*poolSpec)) labtest.Pool {
	s.t.Helper()
	spec := poolSpec{NodeSelector: labtest.Only(s.Taken()...), Image: &v1alpha1.ImageSpec{Ref: image.Tag}, PullSecretRef: &pullSecret}
	for _, change := range changes {
		change(&spec)
	}
	return s.CreatePool(s.Taken()[0].Name, spec)
}

func resume(pool labtest.Pool) {
	pool.Edit(func(pool *v1alpha1.BootcNodePool) { pool.Spec.Rollout.Paused = false })
}

func retarget(pool labtest.Pool, image vm.Image) {
	pool.Edit(func(pool *v1alpha1.BootcNodePool) { pool.Spec.Image.Ref = image.Pinned })
}

func (s scenario) awaitStaged(node *lab.Node) {
	s.t.Helper()
	s.Await(node.Name+" has staged the image", func(t *assert.CollectT) {
		status := s.BootcNode(t, node).Status
		require.Equal(t, currentBoot(t, node).ID, status.Boot.ID)
		labtest.RequireReason(t, status.Conditions, v1alpha1.ConditionIdle, v1alpha1.ReasonStaged)
	})
}

func boots(t require.TestingT, node *lab.Node) []fakebootc.Boot {
	all, err := node.Boots()
	require.NoError(t, err)
	require.NotEmpty(t, all)
	return all
}

func currentBoot(t require.TestingT, node *lab.Node) fakebootc.Boot {
	all := boots(t, node)
	return all[len(all)-1]
}

// running returns the image that the machine itself says that it has booted.
func (s scenario) running(node *lab.Node) vm.Image { return rig.Image(currentBoot(s.t, node).Version) }

// awaitNextBoot calls end, and returns once the machine takes commands in another boot.
func (s scenario) awaitNextBoot(node *lab.Node, end func()) {
	s.t.Helper()
	before := len(boots(s.t, node))
	end()
	s.Await(node.Name+" has booted again", func(t *assert.CollectT) {
		require.Greater(t, len(boots(t, node)), before)
		_, err := node.Output(s.Context(), "true")
		assert.NoError(t, err)
	})
}

// strayReboot is an administrator's, which no permit names.
func (s scenario) strayReboot(node *lab.Node) {
	s.t.Helper()
	s.promises.AllowStrayReboot(node.Name)
	s.awaitNextBoot(node, func() { s.Output(node, "systemctl", "reboot") })
}

// shell runs a script that must succeed, with the arguments as $1 and so on.
func (s scenario) shell(node *lab.Node, script string, args ...string) string {
	s.t.Helper()
	return s.Output(node, append([]string{"sh", "-ec", script, "sh"}, args...)...)
}

func exists(ctx context.Context, t require.TestingT, node *lab.Node, path string) bool {
	result, err := node.Run(ctx, "test", "-e", path)
	require.NoError(t, err)
	return result.ExitCode == 0
}

// bindImage returns the files by which an image has another bound to it.
func bindImage(reference string) vm.Files {
	return vm.Files{
		"usr/share/containers/systemd/bound.image": {Data: fmt.Appendf(nil, "[Image]\nImage=%s\n", reference), Mode: 0o644},
		"usr/lib/bootc/bound-images.d/bound.image": vm.Link("/usr/share/containers/systemd/bound.image"),
	}
}

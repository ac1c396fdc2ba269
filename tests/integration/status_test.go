package integration

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"bootlace/controller/api/v1alpha1"
	"bootlace/hack/release"
	"bootlace/tests/framework/sandbox"
)

var buildPlugin = sync.OnceValues(func() (string, error) {
	return release.BuildPlugin(context.Background(), workDir)
})

// pluginCommand returns the real plugin, aimed at the fixture's cluster.
func (f *fixture) pluginCommand(args ...string) *exec.Cmd {
	f.t.Helper()
	path, err := buildPlugin()
	require.NoError(f.t, err)
	return exec.CommandContext(f.t.Context(), path, append([]string{"--kubeconfig", f.Kubeconfig}, args...)...)
}

// plugin runs it to its end.
func (f *fixture) plugin(args ...string) (stdout, stderr string, exit int) {
	f.t.Helper()
	var out, errOut strings.Builder
	command := f.pluginCommand(args...)
	command.Stdout, command.Stderr = &out, &errOut
	if err := command.Run(); !errors.As(err, new(*exec.ExitError)) {
		require.NoError(f.t, err)
	}
	return out.String(), errOut.String(), command.ProcessState.ExitCode()
}

// awaitShown waits until the plugin's status has each phrase, wherever its lines break.
func (p *pool) awaitShown(phrases ...string) {
	p.f.t.Helper()
	var last string
	defer func() { p.f.t.Log("\n" + last) }()
	p.f.eventually(fmt.Sprintf("status says %q", phrases), func() bool {
		stdout, stderr, exit := p.f.plugin("status", p.name)
		require.Zero(p.f.t, exit, stderr)
		require.NotContains(p.f.t, stdout, "\x1b")
		last = stdout
		text, holds := strings.Join(strings.Fields(stdout), " "), true
		for _, phrase := range phrases {
			holds = holds && strings.Contains(text, phrase)
		}
		return holds
	})
}

// watchStatus runs `status --watch`, which must exit 0 when the test's end interrupts it.
func (f *fixture) watchStatus(pool string) (awaitFrame func(phrase string)) {
	f.t.Helper()
	output, err := os.Create(filepath.Join(f.t.TempDir(), "frames"))
	require.NoError(f.t, err)
	watch := f.pluginCommand("status", pool, "--watch")
	watch.Stdout, watch.Cancel = output, func() error { return watch.Process.Signal(os.Interrupt) }
	require.NoError(f.t, watch.Start())
	f.t.Cleanup(func() {
		assert.ErrorIs(f.t, watch.Wait(), context.Canceled)
		assert.NoError(f.t, output.Close())
	})
	return func(phrase string) {
		f.eventually("the watch shows "+phrase, func() bool {
			frames, err := os.ReadFile(output.Name())
			require.NoError(f.t, err)
			return strings.Contains(string(frames), phrase)
		})
	}
}

// requireFailure runs the plugin, which must exit with that code and an error with each phrase.
func (f *fixture) requireFailure(code int, args []string, phrases ...string) {
	f.t.Helper()
	stdout, stderr, exit := f.plugin(args...)
	require.Equal(f.t, code, exit, stdout+stderr)
	for _, phrase := range phrases {
		assert.Contains(f.t, stderr, phrase)
	}
}

func TestStatusAndWaitExplainEachWaitOfARollout(t *testing.T) {
	f := newFixture(t)
	n := f.addNode()
	budget := n.blockDrain()
	pod := n.pods()[0] // The daemon's comes later.
	f.push("2.0")
	right := f.newPassword()
	berlin, err := time.LoadLocation("Europe/Berlin")
	require.NoError(t, err)
	opening := time.Now().Add(5 * time.Hour).In(berlin)
	pool := f.createPool(secretRef("kube-system", f.name), func(spec *v1alpha1.BootcNodePoolSpec) {
		spec.Rollout.Windows = []v1alpha1.Window{{Start: opening.Format("15:04"), End: opening.Add(2 * time.Hour).Format("15:04"), TimeZone: berlin.String()}}
	})
	wait := []string{"wait", pool.name, "--timeout", timeout.String()}

	pool.awaitState(v1alpha1.ReasonSecretError)
	pool.awaitShown("stalled", "kube-system", "pullSecretNamespaces")
	f.requireFailure(1, wait, "has stalled", "pullSecretNamespaces")

	pool.set(secretRef(f.secret.Namespace, f.secret.Name))
	pool.awaitState(v1alpha1.ReasonTagResolutionError)
	pool.awaitShown("Problem TagResolutionError", "credentials")

	update(f, f.secret.Namespace, f.secret.Name, func(secret *corev1.Secret) { secret.Data[corev1.DockerConfigJsonKey] = right })
	pool.awaitState(v1alpha1.ReasonWaitingForWindow)
	pool.awaitShown("next window "+opening.Format("Mon 15:04")+" Europe/Berlin", "Staged 1 "+n.Name+": waiting for a window")

	pool.set(func(spec *v1alpha1.BootcNodePoolSpec) { spec.Rollout.Windows = nil })
	pool.awaitState(v1alpha1.ReasonDrainBlocked)
	pool.awaitShown("Draining 1 "+n.Name+": pod default/"+pod.Name, "PodDisruptionBudget default/"+budget.Name, "s so far)")
	f.requireFailure(1, []string{"wait", pool.name, "--timeout=5s"}, "timed out after 5s", budget.Name)

	f.remove(budget)
	stdout, stderr, exit := f.plugin(wait...)
	require.Zero(t, exit, stdout+stderr)
	f.requireOneRebootEach("2.0")
	pool.awaitShown("AllUpdated", "2.0 on 1 node", "1 of 1 updated")
	stdout, _, _ = f.plugin("status", pool.name, "-o", "yaml")
	assert.Contains(t, stdout, "phase: Updated")

	f.requireFailure(1, []string{"status", "nonesuch"}, `there is no pool "nonesuch"`)
	f.requireFailure(2, []string{"status", "-o", "wide"}, "json, yaml")
	f.requireFailure(2, []string{"wait"}, "--help")
	complete := f.pluginCommand()
	complete.Args = []string{complete.Path, "__complete", "status", "--kubeconfig", f.Kubeconfig, f.name}
	names, err := complete.Output()
	require.NoError(t, err)
	assert.Contains(t, string(names), pool.name+"\n")
}

func TestWaitSeesASecretThatTheControllerHasNot(t *testing.T) {
	f := newPrivateFixture(t)
	n := f.addNode()
	pool := f.createPool(withoutImage)
	wait := []string{"wait", pool.name, "--timeout", timeout.String()}
	stdout, stderr, exit := f.plugin(wait...)
	require.Zero(t, exit, stdout+stderr)

	named := metav1.ObjectMeta{Name: f.name}
	f.create(&rbacv1.ClusterRole{ObjectMeta: named, Rules: []rbacv1.PolicyRule{
		{APIGroups: []string{v1alpha1.GroupVersion.Group}, Resources: []string{"bootcnodepools"}, Verbs: []string{"get", "list"}},
	}})
	f.create(&rbacv1.ClusterRoleBinding{
		ObjectMeta: named, RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: f.name}, Subjects: []rbacv1.Subject{{Kind: rbacv1.UserKind, Name: f.name}},
	})
	f.eventually("a reader of pools alone gets a status", func() bool {
		stdout, _, exit = f.plugin("status", pool.name, "--as", f.name)
		return exit == 0
	})
	assert.Contains(t, stdout, "Could not read Nodes")
	assert.NotContains(t, stdout, "No controller")
	f.requireFailure(1, append(wait, "--as", f.name), "cannot tell whether", "forbidden")

	scale := func(replicas string) {
		output, err := f.kubectl("scale", "deployment", "-n", sandbox.Namespace, "-l", v1alpha1.ComponentLabel+"=controller", "--replicas", replicas)
		require.NoError(t, err, output)
	}
	t.Cleanup(func() { scale("1") })
	awaitFrame := f.watchStatus(pool.name)
	awaitFrame("NoImage")
	scale("0")
	awaitFrame("No controller is running")
	update(f, f.secret.Namespace, f.secret.Name, func(secret *corev1.Secret) { secret.Data[corev1.DockerConfigJsonKey] = f.newPassword() })
	f.requireFailure(1, []string{"wait", pool.name, "--timeout=5s"}, "Secret "+f.secret.Namespace+"/"+f.name, "No controller is running")

	before := n.credentials()
	scale("1")
	stdout, stderr, exit = f.plugin(wait...)
	require.Zero(t, exit, stdout+stderr)
	assert.NotEqual(t, before, n.credentials())
}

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

// pluginCommand returns the real plugin, aimed at the scene's cluster.
func (s *scene) pluginCommand(args ...string) *exec.Cmd {
	s.t.Helper()
	path, err := buildPlugin()
	require.NoError(s.t, err)
	return exec.CommandContext(s.t.Context(), path, append([]string{"--kubeconfig", s.Kubeconfig}, args...)...)
}

// plugin runs it to its end.
func (s *scene) plugin(args ...string) (stdout, stderr string, exit int) {
	s.t.Helper()
	var out, errOut strings.Builder
	command := s.pluginCommand(args...)
	command.Stdout, command.Stderr = &out, &errOut
	if err := command.Run(); !errors.As(err, new(*exec.ExitError)) {
		require.NoError(s.t, err)
	}
	return out.String(), errOut.String(), command.ProcessState.ExitCode()
}

// awaitShown waits until the plugin's status has each phrase, wherever its lines break.
func (p *pool) awaitShown(phrases ...string) {
	p.s.t.Helper()
	var last string
	defer func() { p.s.t.Log("\n" + last) }()
	p.s.eventually(fmt.Sprintf("status says %q", phrases), func() bool {
		stdout, stderr, exit := p.s.plugin("status", p.name)
		require.Zero(p.s.t, exit, stderr)
		require.NotContains(p.s.t, stdout, "\x1b")
		last = stdout
		text, holds := strings.Join(strings.Fields(stdout), " "), true
		for _, phrase := range phrases {
			holds = holds && strings.Contains(text, phrase)
		}
		return holds
	})
}

// watchStatus runs `status --watch`, which must exit 0 when the test's end interrupts it.
func (s *scene) watchStatus(pool string) (awaitFrame func(phrase string)) {
	s.t.Helper()
	output, err := os.Create(filepath.Join(s.t.TempDir(), "frames"))
	require.NoError(s.t, err)
	watch := s.pluginCommand("status", pool, "--watch")
	watch.Stdout, watch.Cancel = output, func() error { return watch.Process.Signal(os.Interrupt) }
	require.NoError(s.t, watch.Start())
	s.t.Cleanup(func() {
		assert.ErrorIs(s.t, watch.Wait(), context.Canceled)
		assert.NoError(s.t, output.Close())
	})
	return func(phrase string) {
		s.eventually("the watch shows "+phrase, func() bool {
			frames, err := os.ReadFile(output.Name())
			require.NoError(s.t, err)
			return strings.Contains(string(frames), phrase)
		})
	}
}

// requireFailure runs the plugin, which must exit with that code and an error with each phrase.
func (s *scene) requireFailure(code int, args []string, phrases ...string) {
	s.t.Helper()
	stdout, stderr, exit := s.plugin(args...)
	require.Equal(s.t, code, exit, stdout+stderr)
	for _, phrase := range phrases {
		assert.Contains(s.t, stderr, phrase)
	}
}

func TestStatusAndWaitExplainEachObstacleOfARollout(t *testing.T) {
	s := newScene(t)
	n := s.addNode()
	budget := s.runWorkload(1, 1)
	pod := n.pods()[0] // The daemon's comes later.
	s.push("2.0")
	right := s.newPassword()
	berlin, err := time.LoadLocation("Europe/Berlin")
	require.NoError(t, err)
	opening := time.Now().Add(5 * time.Hour).In(berlin)
	pool := s.createPool(secretRef("kube-system", s.name), func(spec *v1alpha1.BootcNodePoolSpec) {
		spec.Rollout.Windows = []v1alpha1.Window{{Start: opening.Format("15:04"), End: opening.Add(2 * time.Hour).Format("15:04"), TimeZone: berlin.String()}}
	})
	wait := []string{"wait", pool.name, "--timeout", patience.String()}

	pool.awaitState(v1alpha1.ReasonSecretError)
	pool.awaitShown("stalled", "kube-system", "pullSecretNamespaces")
	s.requireFailure(1, wait, "has stalled", "pullSecretNamespaces")

	pool.set(secretRef(s.secret.Namespace, s.secret.Name))
	pool.awaitState(v1alpha1.ReasonTagResolutionError)
	pool.awaitShown("Problem TagResolutionError", "credentials")

	update(s, s.secret.Namespace, s.secret.Name, func(secret *corev1.Secret) { secret.Data[corev1.DockerConfigJsonKey] = right })
	pool.awaitState(v1alpha1.ReasonWaitingForWindow)
	pool.awaitShown("next window "+opening.Format("Mon 15:04")+" Europe/Berlin", "Staged 1 "+n.Name+": waiting for a window")

	pool.set(func(spec *v1alpha1.BootcNodePoolSpec) { spec.Rollout.Windows = nil })
	pool.awaitState(v1alpha1.ReasonDrainBlocked)
	pool.awaitShown("Draining 1 "+n.Name+": pod default/"+pod.Name, "PodDisruptionBudget default/"+budget.Name, ", for ")
	s.requireFailure(1, []string{"wait", pool.name, "--timeout=5s"}, "timed out after 5s", budget.Name)

	s.remove(budget)
	stdout, stderr, exit := s.plugin(wait...)
	require.Zero(t, exit, stdout+stderr)
	s.requireOneRebootEach("2.0")
	pool.awaitShown("AllUpdated", "2.0 on 1 node", "1 of 1 updated")
	stdout, _, _ = s.plugin("status", pool.name, "-o", "yaml")
	assert.Contains(t, stdout, "phase: Updated")

	s.requireFailure(1, []string{"status", "nonesuch"}, `there is no pool "nonesuch"`)
	s.requireFailure(2, []string{"status", "-o", "wide"}, "json, yaml")
	s.requireFailure(2, []string{"wait"}, "--help")
	complete := s.pluginCommand()
	complete.Args = []string{complete.Path, "__complete", "status", "--kubeconfig", s.Kubeconfig, s.name}
	names, err := complete.Output()
	require.NoError(t, err)
	assert.Contains(t, string(names), pool.name+"\n")
}

func TestWaitSeesASecretThatTheControllerHasNot(t *testing.T) {
	s := newPrivateScene(t)
	n := s.addNode()
	pool := s.createPool(withoutImage)
	wait := []string{"wait", pool.name, "--timeout", patience.String()}
	stdout, stderr, exit := s.plugin(wait...)
	require.Zero(t, exit, stdout+stderr)

	named := metav1.ObjectMeta{Name: s.name}
	s.create(&rbacv1.ClusterRole{ObjectMeta: named, Rules: []rbacv1.PolicyRule{
		{APIGroups: []string{v1alpha1.GroupVersion.Group}, Resources: []string{"bootcnodepools"}, Verbs: []string{"get", "list"}},
	}})
	s.create(&rbacv1.ClusterRoleBinding{
		ObjectMeta: named, RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: s.name}, Subjects: []rbacv1.Subject{{Kind: rbacv1.UserKind, Name: s.name}},
	})
	s.eventually("a reader of pools alone gets a status", func() bool {
		stdout, _, exit = s.plugin("status", pool.name, "--as", s.name)
		return exit == 0
	})
	assert.Contains(t, stdout, "Could not read Nodes")
	assert.NotContains(t, stdout, "No controller")
	s.requireFailure(1, append(wait, "--as", s.name), "cannot tell whether", "forbidden")

	scale := func(replicas string) {
		output, err := s.kubectl("scale", "deployment", "-n", sandbox.Namespace, "-l", v1alpha1.ComponentLabel+"=controller", "--replicas", replicas)
		require.NoError(t, err, output)
	}
	t.Cleanup(func() { scale("1") })
	awaitFrame := s.watchStatus(pool.name)
	awaitFrame("NoImage")
	scale("0")
	awaitFrame("No controller is running")
	update(s, s.secret.Namespace, s.secret.Name, func(secret *corev1.Secret) { secret.Data[corev1.DockerConfigJsonKey] = s.newPassword() })
	s.requireFailure(1, []string{"wait", pool.name, "--timeout=5s"}, "Secret "+s.secret.Namespace+"/"+s.name, "No controller is running")

	before := n.credentials()
	scale("1")
	stdout, stderr, exit = s.plugin(wait...)
	require.Zero(t, exit, stdout+stderr)
	assert.NotEqual(t, before, n.credentials())
}

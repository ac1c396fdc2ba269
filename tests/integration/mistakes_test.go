package integration

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"

	"bootlace/controller/api/v1alpha1"
	"bootlace/tests/framework/fixtures"
	"bootlace/tests/framework/sandbox"
)

const podSecurityLabel = "pod-security.kubernetes.io/enforce"

// A new user makes five mistakes in a row, and has only the plugin to ask.
func TestThePluginExplainsEachMistake(t *testing.T) {
	f := newPrivateFixture(t)
	n := f.addNode()
	f.push("2.0")
	budget := f.runWorkload(1, 1)
	f.awaitExplained("doctor", 0, "0 failed, 0 not checked")

	// The default level is privileged. This is what a stricter default does without the label.
	f.setPodSecurity("baseline")
	t.Cleanup(func() { f.setPodSecurity("privileged") })
	label := "kubectl label --overwrite namespace " + sandbox.Namespace + " " + podSecurityLabel + "=privileged"
	f.awaitExplained("doctor", 1, "Pod Security keeps the daemon", label)

	right := f.newPassword()
	f.create(fixtures.PullSecret(workloadNamespace, f.name, right))
	opens := time.Now().UTC().Add(6 * time.Hour)
	pool := f.createPool(secretRef(workloadNamespace, f.name), func(spec *v1alpha1.BootcNodePoolSpec) {
		spec.Rollout.Windows = []v1alpha1.Window{{Start: opens.Format("15:04"), End: opens.Add(time.Hour).Format("15:04")}}
	})
	pool.awaitHealth(v1alpha1.ReasonSecretError)
	f.awaitExplained("doctor", 1, "Secret default/"+f.name+", for pool "+pool.name+", is in a namespace that is not allowed", "pullSecretNamespaces")
	f.awaitExplained("status", 0, `"default" is not allowed`, "pullSecretNamespaces")

	// The Secret in the allowed namespace still has the old password.
	pool.set(secretRef(f.secret.Namespace, f.secret.Name))
	pool.awaitHealth(v1alpha1.ReasonTagResolutionError)
	f.awaitExplained("status", 0, f.Registry.Host, "credentials are wrong")
	f.awaitExplained("doctor", 1, v1alpha1.ReasonTagResolutionError, "credentials are wrong")

	f.setSecret(right)
	f.awaitExplained("doctor", 1, "there is no daemon on "+n.Name, label)

	f.setPodSecurity("privileged")
	pool.awaitState(v1alpha1.ReasonWaitingForWindow)
	n.awaitActivity(v1alpha1.ReasonStaged)
	f.awaitExplained("status", 0, v1alpha1.ReasonWaitingForWindow, "next window "+opens.Format("Mon 15:04"))
	f.awaitExplained("doctor", 0, "Daemons: running on 1 node", "can lock a staged image on 1 node")

	pool.set(func(spec *v1alpha1.BootcNodePoolSpec) { spec.Rollout.Windows = nil })
	pool.awaitState(v1alpha1.ReasonDrainBlocked)
	f.awaitExplained("status", 0, n.Name, "pod default/"+budget.Name+"-", "PodDisruptionBudget default/"+budget.Name)
	assert.Zero(t, n.reboots())
}

// awaitExplained waits for the plugin to exit with a code, having said each phrase.
func (f *fixture) awaitExplained(command string, exit int, phrases ...string) {
	f.t.Helper()
	var said string
	defer func() { f.t.Log("\n" + said) }()
	f.eventually(fmt.Sprintf("%s exits with %d, and says %q", command, exit, phrases), func() bool {
		stdout, stderr, code := f.plugin(command)
		said = stdout + stderr
		text := unwrapped(strings.ReplaceAll(said, "\\\n", ""))
		return code == exit && !slices.ContainsFunc(phrases, func(phrase string) bool { return !strings.Contains(text, phrase) })
	})
}

// setPodSecurity gives the release's namespace a level to enforce.
func (f *fixture) setPodSecurity(level string) {
	f.t.Helper()
	update(f, "", sandbox.Namespace, func(namespace *corev1.Namespace) { namespace.Labels[podSecurityLabel] = level })
}

//go:build e2e && linux

package e2e

import (
	"context"
	"errors"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"bootlace/controller/api/v1alpha1"
	"bootlace/hack/release"
	"bootlace/tests/framework/invariants"
	"bootlace/tests/framework/lab"
	"bootlace/tests/framework/lab/labtest"
)

const podSecurityLabel = "pod-security.kubernetes.io/enforce"

// A new user makes five mistakes in a row, and has only the plugin to ask.
func TestThePluginExplainsEachMistake(t *testing.T) {
	c := labtest.Use(t)
	c.KeepPromises(invariants.Rules{})
	explains := buildPlugin(t, c)
	node := c.Nodes[1]
	bootsBefore := len(boots(t, node))
	newImage(t, c, "")
	c.RunWorkload("guarded", 3, 3)
	explains("a sound install", "doctor", 0, "0 failed, 0 not checked")

	// The lab's default level is privileged. This is what a stricter default does without the label.
	setPodSecurity(t, c, "baseline")
	c.Cleanup(func(context.Context) { setPodSecurity(t, c, "") })
	label := "kubectl label --overwrite namespace " + lab.Namespace + " " + podSecurityLabel + "=privileged"
	explains("Pod Security, before any pool", "doctor", 1, "Pod Security keeps the daemon", label)

	outside := v1alpha1.SecretReference{Namespace: "team-b", Name: "os-pull"}
	newLogin(t, c, outside)
	spec := stablePool(c, node)
	spec.PullSecretRef = &outside
	opens := time.Now().UTC().Add(6 * time.Hour)
	spec.Rollout.Windows = []v1alpha1.Window{{Start: opens.Format("15:04"), End: opens.Add(time.Hour).Format("15:04")}}
	pool := c.CreatePool("workers", spec)
	explains("the namespace", "doctor", 1, "Secret team-b/os-pull, for pool workers, is in a namespace that is not allowed", "pullSecretNamespaces")
	explains("the namespace", "status", 0, "team-b", "is not allowed", "pullSecretNamespaces")

	// The registry now has another password than the Secret.
	newLogin(t, c, pullSecret)
	newLogin(t, c, outside)
	pool.Edit(func(pool *v1alpha1.BootcNodePool) { pool.Spec.PullSecretRef = &pullSecret })
	explains("the password", "status", 0, c.OSRegistry.Host, "credentials are wrong")
	explains("the password", "doctor", 1, v1alpha1.ReasonTagResolutionError, "credentials are wrong")

	newLogin(t, c, pullSecret)
	explains("the missing daemon", "doctor", 1, "there is no daemon on "+node.Name, label)

	setPodSecurity(t, c, "privileged")
	c.AwaitNodeReason(node, v1alpha1.ConditionIdle, v1alpha1.ReasonStaged)
	explains("the window", "status", 0, v1alpha1.ReasonWaitingForWindow, "next window "+opens.Format("Mon 15:04"))
	explains("the mended install", "doctor", 0, "Daemons: running on 1 node", "can lock a staged image on 1 node")

	pool.Edit(func(pool *v1alpha1.BootcNodePool) { pool.Spec.Rollout.Windows = nil })
	explains("the drain", "status", 0, node.Name, "pod default/guarded-", "PodDisruptionBudget default/guarded")
	assert.Len(t, boots(t, node), bootsBefore)
}

// buildPlugin returns a wait for the real plugin to exit with a code, having said each phrase.
func buildPlugin(t *testing.T, c *labtest.Cluster) func(what, command string, exit int, phrases ...string) {
	t.Helper()
	program, err := release.BuildPlugin(t.Context(), t.TempDir())
	require.NoError(t, err)

	return func(what, command string, exit int, phrases ...string) {
		t.Helper()
		var said []byte
		c.Await(command+" explains "+what, func(t *assert.CollectT) {
			plugin := exec.CommandContext(c.Context(), program, "--kubeconfig", c.Kubeconfig(), command)
			var err error
			if said, err = plugin.CombinedOutput(); !errors.As(err, new(*exec.ExitError)) {
				require.NoError(t, err)
			}
			assert.Equal(t, exit, plugin.ProcessState.ExitCode(), "%s", said)
			unwrapped := strings.Join(strings.Fields(strings.ReplaceAll(string(said), "\\\n", "")), " ")
			for _, phrase := range phrases {
				assert.Contains(t, unwrapped, phrase)
			}
		})
		t.Logf("\n%s", said)
	}
}

// setPodSecurity gives the release's namespace a level to enforce, or none.
func setPodSecurity(t *testing.T, c *labtest.Cluster, level string) {
	t.Helper()
	var before corev1.Namespace
	require.NoError(t, c.Client.Get(c.Context(), client.ObjectKey{Name: lab.Namespace}, &before))
	after := before.DeepCopy()
	if delete(after.Labels, podSecurityLabel); level != "" {
		metav1.SetMetaDataLabel(&after.ObjectMeta, podSecurityLabel, level)
	}
	require.NoError(t, c.Client.Patch(c.Context(), after, client.MergeFrom(&before)))
}

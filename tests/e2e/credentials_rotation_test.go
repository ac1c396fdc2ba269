//go:build e2e && linux

package e2e

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"bootlace/controller/api/v1alpha1"
	"bootlace/hack/chart"
	"bootlace/tests/framework/invariants"
	"bootlace/tests/framework/lab"
	"bootlace/tests/framework/lab/labtest"
)

func TestARotationLeavesAProbedPairAReadyPod(t *testing.T) {
	c := labtest.Use(t)
	busy, idle := c.Nodes[:2], c.Nodes[2]
	login := c.NewLogin(newHost(c), "platform")
	source := c.CreateSource(platformSecret, login)
	useGlobalSecret(c, chart.GlobalPullSecret{SecretRef: &platformSecret})
	watcher := c.KeepPromises(invariants.Rules{})
	pair := runPair(c, busy...)
	runs := kubeletRuns(c)

	t.Log("With the default, Auto")
	pool := c.CreatePool("workers", credentialsPool("", c.Nodes...))
	awaitIdleKubeletAlone := func() {
		t.Helper()
		c.Await("all files have the login, and one kubelet has restarted", func(t *assert.CollectT) {
			for _, node := range c.Nodes {
				labtest.AssertLogins(t, node.KubeletCredentials(), login)
			}
			assert.NotEqual(t, runs[idle.Name], kubeletRuns(c)[idle.Name])
			assert.Contains(t, labtest.RequireReason(t, pool.Get(t).Status.Conditions, v1alpha1.ConditionCredentialsSynced, v1alpha1.ReasonSyncing), "1 of 3")
		})
		runs[idle.Name] = kubeletRuns(c)[idle.Name]
	}
	awaitIdleKubeletAlone()
	login = c.NewLogin(login.Key, login.User)
	source.Set(login)
	awaitIdleKubeletAlone()
	time.Sleep(5 * time.Second) // to show that no other node takes the slot
	assert.Equal(t, runs, kubeletRuns(c), "a kubelet with a probed pod was restarted")
	assert.Equal(t, 2, pair.fewestReady(t, watcher))

	t.Log("With Rolling")
	pool.Edit(func(pool *v1alpha1.BootcNodePool) {
		pool.Spec.GlobalPullSecret.KubeletRestart = v1alpha1.KubeletRestartRolling
	})
	pool.AwaitSynced("platform", source)
	c.Await("no node has a slot", func(t *assert.CollectT) { assertNoSlots(t, c) })
	for _, node := range busy {
		assert.NotEqual(t, runs[node.Name], kubeletRuns(c)[node.Name], "%s's kubelet", node.Name)
	}
	assert.Equal(t, 1, pair.fewestReady(t, watcher), "each restart takes one pod out of service, and no more")
}

func assertNoSlots(t *assert.CollectT, c *labtest.Cluster) {
	for _, node := range c.Nodes {
		assert.NotContains(t, c.NodeObject(t, node).Annotations, v1alpha1.SlotAnnotation)
	}
}

func TestRunbookRotatesCredentialsOneKubeletAtATime(t *testing.T) {
	c := labtest.Use(t)
	began := time.Now()
	bystanders := startOnEveryNode(c, c.WorkloadImage())
	platformLogin, additionalLogin := c.NewLogin(newHost(c), "platform-1"), c.NewLogin(newHost(c), "owner-1")
	platform := c.CreateSource(platformSecret, platformLogin)
	values := useGlobalSecret(c, chart.GlobalPullSecret{SecretRef: &platformSecret})
	c.KeepPromises(invariants.Rules{})
	c.AwaitRunning(bystanders...)
	containers := containerIDs(t, c, bystanders)
	pool := c.CreatePool("workers", credentialsPool(v1alpha1.KubeletRestartRolling, c.Nodes...))
	rotate := func(role string, source *labtest.Source, old labtest.Login) {
		t.Helper()
		unseen := newPrivateImage(t, c, old.Key)
		source.Set(c.NewLogin(old.Key, old.User+"-next"))
		pool.AwaitSynced(role, source)
		c.Revoke(old)
		c.AwaitRunning(startOnEveryNode(c, unseen)...)
		// A kubelet that had to try again would hide a wait that returned too soon.
		refused, err := c.PrivateRegistry.Refused(privateRepository)
		require.NoError(t, err)
		assert.Empty(t, refused)
	}

	t.Log("With secretRef alone")
	pool.AwaitSynced("platform", platform)
	// A pull makes each kubelet cache the password that is about to be revoked.
	c.AwaitRunning(startOnEveryNode(c, newPrivateImage(t, c, platformLogin.Key))...)
	waiting := c.StartPod(c.Nodes[0], newPrivateImage(t, c, additionalLogin.Key))
	awaitPullError(c, waiting, "no basic auth credentials")
	rotate("platform", platform, platformLogin)

	t.Log("With the additional Secret")
	additional := c.CreateSource(additionalSecret, additionalLogin)
	values.GlobalPullSecret.AdditionalSecretRef = &additionalSecret
	c.Upgrade(values)
	pool.AwaitSynced("additional", additional)
	c.AwaitRunning(append(startOnEveryNode(c, waiting.Spec.Containers[0].Image), waiting)...)
	rotate("additional", additional, additionalLogin)

	assert.Contains(t, pool.AwaitReason(v1alpha1.ConditionCredentialsSynced, v1alpha1.ReasonAllSynced), "3 of 3")
	outages := kubeletOutages(t, c, began)
	assert.Len(t, outages, 4*len(c.Nodes), "each of four changes restarts each kubelet once")
	for i := 1; i < len(outages); i++ {
		assert.True(t, outages[i].from.After(outages[i-1].until), "two kubelets were down together: %v, %v", outages[i-1], outages[i])
	}

	t.Log("With a kubelet that fails on its new file")
	requireFailureStopsTheRestarts(t, c, pool, additional)

	assert.Equal(t, containers, containerIDs(t, c, bystanders), "running pods were disturbed")
}

func requireFailureStopsTheRestarts(t *testing.T, c *labtest.Cluster, pool labtest.Pool, source *labtest.Source) {
	t.Helper()
	fatal := c.NewLogin(newHost(c), "fatal")
	for _, node := range c.Nodes {
		crashKubeletOn(c, node, fatal.Key)
	}
	files, runs, synced := kubeletFiles(t, c.Nodes...), kubeletRuns(c), source.ResourceVersion

	source.Set(fatal)

	message := pool.AwaitReason(v1alpha1.ConditionCredentialsSynced, v1alpha1.ReasonSyncFailed)
	c.Await("the failed node has given up its slot", func(t *assert.CollectT) { assertNoSlots(t, c) })
	time.Sleep(3 * time.Second) // to show that no other node takes it
	now := kubeletRuns(c)
	restarted := slices.DeleteFunc(slices.Clone(c.Nodes), func(node *lab.Node) bool { return now[node.Name] == runs[node.Name] })
	require.Len(t, restarted, 1)
	failed := restarted[0]
	assert.Contains(t, message, failed.Name)
	assert.Equal(t, files[failed.Name], kubeletFiles(t, failed)[failed.Name])
	assert.Equal(t, synced, pool.Get(t).Status.SyncedSecrets.Additional.ResourceVersion)
	c.AwaitRunning(c.StartPod(failed, c.WorkloadImage()))
}

// crashKubeletOn makes the node's kubelet exit at each start while its config.json holds the text.
func crashKubeletOn(c *labtest.Cluster, node *lab.Node, text string) {
	const folder = "/run/systemd/system/kubelet.service.d"
	// systemd takes the kubelet for started before it dies, as it would with a real crash.
	dropIn := "[Service]\nExecStartPost=-sh -c 'grep -qF " + text + " /var/lib/kubelet/config.json && " +
		"systemd-run --no-block systemctl kill --signal=KILL --kill-whom=main kubelet'\n"
	c.Output(node, "sh", "-c", `mkdir -p "$1" && printf %s "$2" >"$1/crash.conf" && systemctl daemon-reload`, "sh", folder, dropIn)
	c.Cleanup(func(context.Context) {
		c.Output(node, "sh", "-c", `rm -r "$1" && systemctl daemon-reload`, "sh", folder)
	})
}

const privateRepository = "app"

// newPrivateImage pushes an image that no node has seen, and names it under a host of the private registry.
func newPrivateImage(t *testing.T, c *labtest.Cluster, host string) string {
	t.Helper()
	path := privateRepository + ":" + rand.Text()
	require.NoError(t, c.PushWorkload(t.Context(), c.PrivateRegistry, path))
	return host + "/" + path
}

func startOnEveryNode(c *labtest.Cluster, image string) (pods []*corev1.Pod) {
	for _, node := range c.Nodes {
		pods = append(pods, c.StartPod(node, image))
	}
	return pods
}

func awaitPullError(c *labtest.Cluster, pod *corev1.Pod, text string) {
	c.Await("the pull fails with "+text, func(t *assert.CollectT) {
		waiting := c.Container(t, pod).State.Waiting
		require.NotNil(t, waiting)
		assert.Contains(t, waiting.Message, text)
	})
}

// containerIDs names the pods' containers, which must be running.
func containerIDs(t *testing.T, c *labtest.Cluster, pods []*corev1.Pod) (ids []string) {
	t.Helper()
	for _, pod := range pods {
		container := c.Container(t, pod)
		assert.NotNil(t, container.State.Running, pod.Name)
		ids = append(ids, container.ContainerID)
	}
	return ids
}

// outage lasts from when systemd begins to stop a kubelet until the next one has reached the API server.
type outage struct {
	node        string
	from, until time.Time
}

func (o outage) String() string {
	return fmt.Sprintf("%s from %s for %s", o.node, o.from.Format(time.StampMilli), o.until.Sub(o.from))
}

// kubeletOutages reads the hosts' journals, and returns the earliest outage first.
func kubeletOutages(t *testing.T, c *labtest.Cluster, since time.Time) (outages []outage) {
	t.Helper()
	for _, node := range c.Nodes {
		journal, err := node.Journal(t.Context(), "--unit=kubelet", "--output=json", fmt.Sprintf("--since=@%d", since.Unix()),
			"--grep=^Stopping kubelet|Successfully registered node")
		require.NoError(t, err)
		var stopped time.Time
		for line := range strings.Lines(journal) {
			var entry struct {
				Message string `json:"MESSAGE"`
				Micros  int64  `json:"__REALTIME_TIMESTAMP,string"`
			}
			require.NoError(t, json.Unmarshal([]byte(line), &entry))
			switch at := time.UnixMicro(entry.Micros); {
			case stopped.IsZero() && strings.HasPrefix(entry.Message, "Stopping"):
				stopped = at
			case !stopped.IsZero() && strings.Contains(entry.Message, "registered"):
				outages, stopped = append(outages, outage{node.Name, stopped, at}), time.Time{}
			}
		}
		require.Zero(t, stopped, "the kubelet of %s is still down", node.Name)
	}
	slices.SortFunc(outages, func(a, b outage) int { return a.from.Compare(b.from) })
	return outages
}

//go:build e2e && linux

// Package bench measures Bootlace on the lab's real nodes.
package bench

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"bootlace/controller/api/v1alpha1"
	"bootlace/hack/chart"
	"bootlace/tests/framework/lab"
	"bootlace/tests/framework/lab/labtest"
)

const (
	rotations = 10
	goal      = 2 * time.Second
	// pause is long enough for each edit to be timed alone, and not paced as one of a burst.
	pause = 10 * time.Second
)

var installed chart.Values

func TestMain(m *testing.M) {
	labtest.Main(m, "bench", func(ctx context.Context, l *lab.Lab) error { return l.Install(ctx, &installed) })
}

func TestRotationSpeed(t *testing.T) {
	c := labtest.Use(t)
	login := c.NewLogin(c.PrivateRegistry.Host, "robot")
	source := useGlobalSecret(c, login)
	c.CreatePool("workers", v1alpha1.BootcNodePoolSpec{NodeSelector: labtest.Only(c.Nodes...), GlobalPullSecret: withoutRestarts})
	awaitFiles(t, c, login)
	awaitUnaided := editMountedSecret(t, c)

	var samples []time.Duration
	for range rotations {
		time.Sleep(pause)
		login = c.NewLogin(login.Key, login.User)
		edited := time.Now()
		source.Set(login)
		awaitFiles(t, c, login)
		samples = append(samples, time.Since(edited).Round(time.Millisecond))
	}
	logLoad(t)
	unaided := awaitUnaided()

	t.Logf("From the edit to config.json on all %d nodes: median %v of %v", len(c.Nodes), median(samples), samples)
	t.Logf("From the edit to a pod's volume, unaided: median %v of %v", median(unaided), unaided)
	assert.Less(t, median(samples), goal)
}

var withoutRestarts = v1alpha1.GlobalPullSecretSpec{Enabled: true, KubeletRestart: v1alpha1.KubeletRestartNever}

func useGlobalSecret(c *labtest.Cluster, login labtest.Login) *labtest.Source {
	source := c.CreateSource(v1alpha1.SecretReference{Namespace: lab.Namespace, Name: "platform-pull"}, login)
	values := installed
	values.GlobalPullSecret.SecretRef = &source.SecretReference
	c.Upgrade(values)
	return source
}

func logLoad(t *testing.T) {
	t.Helper()
	load, err := os.ReadFile("/proc/loadavg")
	require.NoError(t, err)
	t.Logf("%d cores, at a load of %s", runtime.NumCPU(), strings.Fields(string(load))[0])
}

func awaitFiles(t *testing.T, c *labtest.Cluster, login labtest.Login) {
	t.Helper()
	lacks := func(node *lab.Node) bool {
		content, err := os.ReadFile(node.KubeletCredentials())
		return err != nil || !bytes.Contains(content, []byte(login.Auth()))
	}
	require.Eventually(t, func() bool { return !slices.ContainsFunc(c.Nodes, lacks) }, 3*time.Minute, 5*time.Millisecond)
}

// editMountedSecret edits a Secret that a plain pod mounts on each node. The
// function that it returns waits for the kubelets, and says how long each took.
func editMountedSecret(t *testing.T, c *labtest.Cluster) (await func() []time.Duration) {
	t.Helper()
	const name = "unaided"
	login := c.NewLogin(c.PrivateRegistry.Host, name)
	source := c.CreateSource(v1alpha1.SecretReference{Namespace: corev1.NamespaceDefault, Name: name}, login)
	var pods []*corev1.Pod
	for _, node := range c.Nodes {
		pods = append(pods, c.StartPod(node, c.WorkloadImage(), func(spec *corev1.PodSpec) {
			spec.Volumes = []corev1.Volume{{Name: name, VolumeSource: corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: name}}}}
			spec.Containers[0].VolumeMounts = []corev1.VolumeMount{{Name: name, MountPath: "/" + name}}
		}))
	}
	c.AwaitRunning(pods...)
	time.Sleep(pause) // a pod that has just started is synced again at once
	login = c.NewLogin(login.Key, login.User)
	edited := time.Now()
	source.Set(login)

	return func() (samples []time.Duration) {
		for i, node := range c.Nodes {
			file := fmt.Sprintf("/var/lib/kubelet/pods/%s/volumes/kubernetes.io~secret/%s/%s", pods[i].UID, name, corev1.DockerConfigJsonKey)
			c.Await("the kubelet of "+node.Name+" has refreshed the volume", func(t *assert.CollectT) {
				content, err := node.Output(c.Context(), "cat", file)
				require.NoError(t, err)
				assert.Contains(t, content, login.Auth())
			})
			written, err := strconv.ParseInt(c.Output(node, "date", "+%s%N", "--reference="+file), 10, 64)
			require.NoError(t, err)
			samples = append(samples, time.Unix(0, written).Sub(edited).Round(time.Second))
		}
		return samples
	}
}

func median(samples []time.Duration) time.Duration {
	sorted := slices.Sorted(slices.Values(samples))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

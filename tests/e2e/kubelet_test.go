//go:build e2e && linux

package e2e

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"bootlace/controller/api/v1alpha1"
	"bootlace/tests/framework/lab"
	"bootlace/tests/framework/lab/labtest"
)

// asKubelet returns a client with the certificate on that node's disk.
func asKubelet(t *testing.T, c *labtest.Cluster, node *lab.Node) client.Client {
	t.Helper()
	own, err := clientcmd.RESTConfigFromKubeConfig([]byte(c.Output(node, "cat", "/etc/kubernetes/kubelet.conf")))
	require.NoError(t, err)
	config := rest.AnonymousClientConfig(c.Config)
	config.CertData, config.KeyData = own.CertData, own.KeyData
	api, err := client.New(config, client.Options{Scheme: c.Client.Scheme()})
	require.NoError(t, err)
	return api
}

func TestAKubeletCannotWriteBootlacesMarks(t *testing.T) {
	c := use(t, defaults)
	_, nodes := splitNodes(c)
	member, outsider := nodes[0], nodes[1]
	c.CreatePool("workers", v1alpha1.BootcNodePoolSpec{NodeSelector: labtest.Only(member)})
	c.AwaitNodeReason(member, v1alpha1.ConditionIdle, v1alpha1.ReasonIdle)

	for _, write := range []struct {
		node              *lab.Node
		field, key, value string
	}{
		{outsider, "labels", v1alpha1.ManagedLabel, `"true"`},
		{member, "labels", v1alpha1.ManagedLabel, `"false"`},
		{member, "labels", v1alpha1.ManagedLabel, `null`},
		{outsider, "annotations", v1alpha1.SlotAnnotation, `"{}"`},
		{member, "annotations", v1alpha1.HoldAnnotation, `"no updates"`},
	} {
		kubelet, patch := asKubelet(t, c, write.node), mergePatch(fmt.Sprintf(`{"metadata": {%q: {%q: %s}}}`, write.field, write.key, write.value))
		assertDenied(t, kubelet.Patch(t.Context(), c.NodeObject(t, write.node), patch), "kubelet-marks")
		assertDenied(t, kubelet.Status().Patch(t.Context(), c.NodeObject(t, write.node), patch), "kubelet-marks")
	}
	kubelet := asKubelet(t, c, outsider)
	const restricted = `{"metadata": {"labels": {"node-restriction.kubernetes.io/pool": "workers"}}}`
	assert.ErrorContains(t, kubelet.Patch(t.Context(), c.NodeObject(t, outsider), mergePatch(restricted)), "not allowed to modify labels")
	assert.ErrorContains(t, kubelet.List(t.Context(), &v1alpha1.BootcNodeList{}), "forbidden")

	t.Log("A kubelet registers, but not with our label")
	marked := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: outsider.Name, Labels: map[string]string{v1alpha1.ManagedLabel: "true"}}}
	assertDenied(t, kubelet.Create(t.Context(), marked), "kubelet-marks")
	before := c.NodeObject(t, outsider)
	require.NoError(t, c.Client.Delete(t.Context(), before))
	restarted := time.Now().Truncate(time.Second)
	for _, node := range nodes {
		c.Output(node, "systemctl", "restart", "kubelet")
	}
	c.Await("both kubelets report, and renew their leases", func(t *assert.CollectT) {
		assert.NotEqual(t, before.UID, c.NodeObject(t, outsider).UID)
		for _, node := range nodes {
			assert.True(t, slices.ContainsFunc(c.NodeObject(t, node).Status.Conditions, func(ready corev1.NodeCondition) bool {
				return ready.Type == corev1.NodeReady && ready.Status == corev1.ConditionTrue && !ready.LastHeartbeatTime.Time.Before(restarted)
			}), node.Name)
			var lease coordinationv1.Lease
			require.NoError(t, c.Client.Get(c.Context(), client.ObjectKey{Namespace: corev1.NamespaceNodeLease, Name: node.Name}, &lease))
			assert.False(t, lease.Spec.RenewTime.Time.Before(restarted), node.Name)
		}
	})
	assert.Contains(t, c.NodeObject(t, member).Labels, v1alpha1.ManagedLabel)
}

package scale

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"bootlace/controller/api/v1alpha1"
	"bootlace/hack/chart"
	"bootlace/hack/tools"
	"bootlace/tests/framework/fixtures"
	"bootlace/tests/framework/fixtures/osimage"
	"bootlace/tests/framework/fixtures/signing"
	"bootlace/tests/framework/sandbox"
)

const (
	repository = "os"
	// secretSize is a quarter of the largest, like that of a big Helm release.
	secretSize = 256 << 10
)

var notifications = v1alpha1.SecretReference{Namespace: sandbox.TeamNamespace, Name: "notify"}

// populate installs the chart, and makes all that the cluster has before it gets its pool.
func (r *run) populate(ctx context.Context) (err error) {
	r.say("Making %d nodes, %d pods and %d MiB of Secrets", r.Nodes, r.Pods, r.SecretsMiB)
	r.manifest, err = r.cluster.Apply(ctx, chart.Values{
		PullSecretNamespaces: []string{sandbox.TeamNamespace},
		TrustedCA:            chart.TrustedCA{ConfigMap: sandbox.RegistryCA},
		Notifications:        chart.Notifications{SecretRef: &notifications},
	})
	if err != nil {
		return err
	}
	if r.account, err = r.cluster.ControllerConfig(ctx, r.manifest); err != nil {
		return err
	}
	images := r.cluster.Registry.Repository(repository)
	if err := r.pushSigned(ctx, images); err != nil {
		return err
	}
	login := fixtures.PullSecret(sandbox.TeamNamespace, sandbox.TeamSecret, images.SetPassword(rand.Text()))
	receiver := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	context.AfterFunc(ctx, receiver.Close)
	urls := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: notifications.Namespace, Name: notifications.Name}, StringData: map[string]string{"chat": receiver.URL}}
	if err := errors.Join(r.cluster.Client.Create(ctx, login), r.cluster.Client.Create(ctx, urls)); err != nil {
		return err
	}

	r.pool = &v1alpha1.BootcNodePool{ObjectMeta: metav1.ObjectMeta{Name: "workers"}}
	r.pool.Spec.NodeSelector.MatchLabels = map[string]string{workerLabel: ""}
	r.pool.Spec.PullSecretRef = &v1alpha1.SecretReference{Namespace: login.Namespace, Name: login.Name}
	r.pool.Spec.Rollout.MaxUnavailable = &r.Budget
	// The gate looks at each node's pods, but a wait would measure nothing.
	r.pool.Spec.Rollout.HealthGate.ReadySeconds = new(int32(0))

	if err := forEach(ctx, r.Nodes, 32, r.addNode); err != nil {
		return err
	}
	if err := forEach(ctx, r.Pods, 32, r.addPod); err != nil {
		return err
	}
	return forEach(ctx, r.SecretsMiB<<20/secretSize, 4, r.addSecret)
}

func (r *run) pushSigned(ctx context.Context, images *sandbox.Repository) error {
	cosign, err := signing.NewCosign(ctx, tools.Cosign3, r.dir, []byte("{}"), r.cluster.Registry.CA.CertPEM)
	for i := 0; err == nil && i < len(r.images); i++ {
		if r.images[i], err = images.Push(ctx, version(i), osimage.Spec{Version: version(i)}); err == nil {
			r.verify, err = &v1alpha1.Verify{PublicKeys: []string{cosign.PublicKey}}, cosign.Sign(ctx, r.images[i].Reference)
		}
	}
	return err
}

func version(index int) string { return fmt.Sprint(index+1, ".0") }

func (r *run) addNode(ctx context.Context, index int) error {
	node := bulkyNode(index)
	if err := r.cluster.Client.Create(ctx, node); err != nil {
		return err
	}
	template := r.manifest.Daemon()
	daemon := podOn(node.Name, template.Spec, "DaemonSet")
	daemon.Namespace, daemon.Name, daemon.Labels = sandbox.Namespace, "daemon-"+node.Name, template.Labels
	if err := r.cluster.Client.Create(ctx, daemon); err != nil {
		return err
	}
	daemon.Status.Phase = corev1.PodRunning
	return r.cluster.Client.Status().Update(ctx, daemon)
}

// addPod makes one with no grace period, so that it needs no kubelet to end.
func (r *run) addPod(ctx context.Context, index int) error {
	template := fixtures.Workload(sandbox.TeamNamespace, "web", 1, nil).Spec.Template
	pod := podOn(nodeName(index%r.Nodes), template.Spec, "ReplicaSet")
	pod.Namespace, pod.Name, pod.Labels = sandbox.TeamNamespace, fmt.Sprint("web-", index), template.Labels
	pod.Spec.TerminationGracePeriodSeconds = new(int64(0))
	return r.cluster.Client.Create(ctx, pod)
}

func podOn(node string, spec corev1.PodSpec, ownerKind string) *corev1.Pod {
	pod := &corev1.Pod{Spec: *spec.DeepCopy()}
	pod.Spec.NodeName = node
	pod.OwnerReferences = []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: ownerKind, Name: "owner", UID: "owner", Controller: new(true)}}
	return pod
}

func (r *run) addSecret(ctx context.Context, index int) error {
	content := make([]byte, secretSize)
	_, _ = rand.Read(content) // It never fails.
	return r.cluster.Client.Create(ctx, &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Namespace: sandbox.TeamNamespace, Name: fmt.Sprint("unrelated-", index)},
		Data:       map[string][]byte{"content": content},
	})
}

// forEach does work for each index below count, atOnce at a time, until one fails.
func forEach(ctx context.Context, count, atOnce int, work func(context.Context, int) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(atOnce)
	for i := range count {
		group.Go(func() error { return work(ctx, i) })
	}
	return group.Wait()
}

package scale

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"bootlace/controller/api/pullsecret"
	"bootlace/controller/api/v1alpha1"
	"bootlace/tests/framework/fixtures"
	"bootlace/tests/framework/sandbox"
)

const (
	pollInterval = 5 * time.Second
	// The pools share these few Secrets, which have one login. A rotation edits each several times.
	fanOutSecrets, editsOfEach = 4, 5
)

// FanOut is what many pools cost a registry, and many nodes a rotation.
type FanOut struct {
	Pools, Watchers int
	// Window is how long a new leader was watched, and Requests are those for manifests in that time.
	Window   time.Duration
	Requests int
	// Editing is how long a rotation's edits took, and Sent how often a watcher got the Secret.
	Editing time.Duration
	Sent    int
}

// Measure fills in the figures for Pools, Watchers and Window, in the empty folder dir.
func (f *FanOut) Measure(ctx context.Context, dir string, progress io.Writer) error {
	r := &fanOutRun{run: newRun(dir, Settings{Nodes: 1, Budget: intstr.FromInt32(1), Progress: progress}), figures: f}
	return r.do(ctx, r.controlled(r.addPools), r.controlled(r.countPolls, "--tag-resolution-interval="+pollInterval.String()), r.controlled(r.rotate))
}

// Print writes the figures.
func (f *FanOut) Print(out io.Writer) {
	fmt.Fprintf(out, "%d pools, polled every %s: %d requests for manifests in a new leader's first %s\n", f.Pools, pollInterval, f.Requests, f.Window)
	fmt.Fprintf(out, "%d edits of %d Secrets in %.1f s: the aggregated Secret was sent %d times to %d watchers\n",
		fanOutSecrets*editsOfEach, fanOutSecrets, f.Editing.Seconds(), f.Sent, f.Watchers)
}

type fanOutRun struct {
	*run
	figures *FanOut
}

func fanOutSecret(index int) string { return fmt.Sprint("login-", index%fanOutSecrets) }

// setPassword changes it at the registry, and in all Secrets.
func (r *fanOutRun) setPassword(ctx context.Context) error {
	config := r.cluster.Registry.Repository(repository).SetPassword(rand.Text())
	return forEach(ctx, fanOutSecrets, fanOutSecrets, func(ctx context.Context, i int) error {
		secret := fixtures.PullSecret(sandbox.TeamNamespace, fanOutSecret(i), config)
		return errors.Join(client.IgnoreAlreadyExists(r.cluster.Client.Create(ctx, secret.DeepCopy())), r.cluster.Client.Update(ctx, secret))
	})
}

func (r *fanOutRun) addPools(ctx context.Context, _ int) error {
	r.say("Making %d pools", r.figures.Pools)
	r.retarget(0)()
	err := errors.Join(r.setPassword(ctx), forEach(ctx, r.figures.Pools, 8, func(ctx context.Context, i int) error {
		pool := r.pool.DeepCopy()
		pool.Name, pool.Spec.PullSecretRef.Name = fmt.Sprint("pool-", i), fanOutSecret(i)
		pool.Spec.NodeSelector.MatchLabels = map[string]string{"pool": pool.Name}
		return r.cluster.Client.Create(ctx, pool)
	}))
	if err != nil {
		return err
	}
	return r.awaitPools(ctx, func(pool *v1alpha1.BootcNodePool) bool { return pool.Status.TargetDigest != "" })
}

func (r *fanOutRun) awaitPools(ctx context.Context, done func(*v1alpha1.BootcNodePool) bool) error {
	return wait.PollUntilContextTimeout(ctx, time.Second, 3*time.Minute, true, func(ctx context.Context) (bool, error) {
		var pools v1alpha1.BootcNodePoolList
		err := r.cluster.Client.List(ctx, &pools)
		return !slices.ContainsFunc(pools.Items, func(pool v1alpha1.BootcNodePool) bool { return !done(&pool) }), err
	})
}

func (r *fanOutRun) countPolls(ctx context.Context, _ int) error {
	r.say("Counting a new leader's requests")
	images := r.cluster.Registry.Repository(repository)
	before := images.Requests()
	err := pause(ctx, r.figures.Window)
	r.figures.Requests = images.Requests() - before
	return err
}

// rotate has watchers that ask for metadata alone. They get as many events as kubelets would.
func (r *fanOutRun) rotate(ctx context.Context, _ int) error {
	r.say("Rotating, with %d watchers", r.figures.Watchers)
	config := rest.CopyConfig(r.cluster.Config)
	config.QPS = -1
	secrets := metadata.NewForConfigOrDie(config).Resource(corev1.SchemeGroupVersion.WithResource("secrets")).Namespace(sandbox.Namespace)
	current, err := secrets.Get(ctx, pullsecret.SecretName, metav1.GetOptions{})
	if err != nil {
		return err
	}
	var sent atomic.Int64
	for range r.figures.Watchers {
		watcher, err := secrets.Watch(ctx, metav1.ListOptions{FieldSelector: "metadata.name=" + current.Name, ResourceVersion: current.ResourceVersion})
		if err != nil {
			return err
		}
		go func() {
			for range watcher.ResultChan() {
				sent.Add(1)
			}
		}()
	}

	began := time.Now()
	for i := 0; err == nil && i < editsOfEach; i++ {
		err = errors.Join(pause(ctx, time.Until(began.Add(time.Duration(i)*time.Second/editsOfEach))), r.setPassword(ctx))
	}
	if r.figures.Editing = time.Since(began); err != nil {
		return err
	}
	err = r.awaitPools(ctx, func(pool *v1alpha1.BootcNodePool) bool {
		var secret corev1.Secret
		err := r.cluster.Client.Get(ctx, client.ObjectKey{Namespace: sandbox.TeamNamespace, Name: pool.Spec.PullSecretRef.Name}, &secret)
		return err == nil && pool.Status.SyncedSecrets.Pool.ResourceVersion == secret.ResourceVersion
	})
	err = errors.Join(err, pause(ctx, 3*time.Second))
	r.figures.Sent = int(sent.Load())
	return err
}

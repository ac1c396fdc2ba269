package sandbox

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"

	"bootlace/controller/api/v1alpha1"
	"bootlace/controller/app"
	"bootlace/controller/options"
	"bootlace/hack/chart"
)

// tokenSeconds is a month, since nothing here renews a token.
const tokenSeconds = 30 * 24 * 60 * 60

// Controller returns the first replica of the controller. It is the only one
// unless the Deployment is scaled.
func (c *Cluster) Controller() *Program { return c.Replica(0) }

// Replica returns a replica of the controller, counting from 0. It need not be running yet.
func (c *Cluster) Replica(index int) *Program {
	c.mu.Lock()
	defer c.mu.Unlock()
	for i := len(c.replicas); i <= index; i++ {
		c.replicas = append(c.replicas, &Program{Log: &Log{Path: filepath.Join(c.dir, fmt.Sprintf("controller-%d.log", i))}})
	}
	return c.replicas[index]
}

// controllerRunner simulates the controller's Deployment. Its replicas run in this
// process, as if on a machine that is in no pool, and have no Pod.
type controllerRunner struct {
	cluster  *Cluster
	revision string
	replicas []*running
}

func (r *controllerRunner) sync(ctx context.Context) error {
	deployments := r.cluster.view.deployments()
	index := slices.IndexFunc(deployments, func(deployment *appsv1.Deployment) bool {
		return isComponent(deployment.Spec.Template.Labels, v1alpha1.ComponentController)
	})
	if index < 0 {
		r.scaleDown(0)
		return nil
	}
	deployment := deployments[index]
	if revision := revisionOf(&deployment.Spec.Template); revision != r.revision {
		r.scaleDown(0)
		r.revision = revision
	}
	replicas := *deployment.Spec.Replicas
	r.scaleDown(int(replicas))
	for len(r.replicas) < int(replicas) {
		if err := r.addReplica(ctx, deployment); err != nil {
			return err
		}
	}
	if deployment.Status.ObservedGeneration == deployment.Generation {
		return nil
	}
	return r.cluster.reportRolledOut(ctx, deployment)
}

func (r *controllerRunner) scaleDown(count int) {
	for len(r.replicas) > count {
		r.replicas[len(r.replicas)-1].stop()
		r.replicas = r.replicas[:len(r.replicas)-1]
	}
}

func (r *controllerRunner) addReplica(ctx context.Context, deployment *appsv1.Deployment) error {
	pod := deployment.Spec.Template.Spec
	config, err := r.cluster.serviceAccountConfig(ctx, deployment.Namespace, pod.ServiceAccountName, nil)
	if err != nil {
		return err
	}
	program, root := r.cluster.Replica(len(r.replicas)), filepath.Join(r.cluster.dir, "controller")
	if err := mountVolumes(ctx, r.cluster.Client, &corev1.Pod{ObjectMeta: deployment.ObjectMeta, Spec: pod}, root); err != nil {
		return err
	}
	main := func(ctx context.Context, config *rest.Config, _ func() bool) error {
		opts, err := options.Parse(chart.Args(pod, nil), io.Discard)
		if err != nil {
			return err
		}
		// A pod has ports of its own. An address that names a host is taken at its word.
		for _, address := range []*string{&opts.HealthProbeBindAddress, &opts.MetricsBindAddress} {
			if strings.HasPrefix(*address, ":") {
				*address = "127.0.0.1:0"
			}
		}
		opts.Verifier, opts.Notifier = filepath.Join(r.cluster.dir, opts.Verifier), filepath.Join(r.cluster.dir, opts.Notifier)
		if opts.TrustedRoot != "" {
			opts.TrustedRoot = filepath.Join(root, opts.TrustedRoot)
		}
		return app.Run(ctx, config, opts, program.Log.logger(opts.Verbosity))
	}
	r.replicas = append(r.replicas, program.start(ctx, config, main))
	return nil
}

// AddProgram gives the controller one of the other programs of its image, under its file's name.
// Few tests need one, and they take long to build.
func (c *Cluster) AddProgram(path string) error {
	if err := os.Symlink(path, filepath.Join(c.dir, filepath.Base(path))); !errors.Is(err, fs.ErrExist) {
		return err
	}
	return nil
}

// ControllerConfig returns the way in that the manifest's controller has.
func (c *Cluster) ControllerConfig(ctx context.Context, manifest *chart.Manifest) (*rest.Config, error) {
	return c.serviceAccountConfig(ctx, Namespace, manifest.Controller().Spec.ServiceAccountName, nil)
}

// serviceAccountConfig returns the way in that a pod of that ServiceAccount has.
func (c *Cluster) serviceAccountConfig(ctx context.Context, namespace, name string, boundTo *authenticationv1.BoundObjectReference) (*rest.Config, error) {
	var account corev1.ServiceAccount
	account.Namespace, account.Name = namespace, name
	request := &authenticationv1.TokenRequest{
		Spec: authenticationv1.TokenRequestSpec{ExpirationSeconds: new(int64(tokenSeconds)), BoundObjectRef: boundTo},
	}
	if err := c.Client.SubResource("token").Create(ctx, &account, request); err != nil {
		return nil, fmt.Errorf("requesting a token for %s/%s: %w", namespace, name, err)
	}
	return &rest.Config{
		Host:            c.Config.Host,
		BearerToken:     request.Status.Token,
		TLSClientConfig: rest.TLSClientConfig{CAData: c.Config.CAData},
	}, nil
}

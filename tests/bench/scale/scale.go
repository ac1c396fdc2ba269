// Package scale measures what a rollout costs in a large cluster. The controller's
// binary, the chart's RBAC and the API server are real, and the nodes are simulated.
// It needs Linux, for /proc.
package scale

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"bootlace/controller/api/v1alpha1"
	"bootlace/hack/chart"
	"bootlace/hack/tools"
	"bootlace/tests/framework/apiserver"
	"bootlace/tests/framework/fixtures/osimage"
	"bootlace/tests/framework/sandbox"
)

// budgetPercent is the share of the nodes that may be out at once.
const budgetPercent = 5

// Settings describe one run.
type Settings struct {
	Nodes int
	// Pods are spread over the nodes, beside the daemons, and get evicted.
	Pods int
	// SecretsMiB is the size of the unrelated Secrets in an allowed namespace.
	SecretsMiB int
	// Idle is how long the controller is watched once it has nothing to do.
	Idle time.Duration
	// OldEtcd takes the sandbox's usual etcd, and not tools.CurrentEtcd.
	OldEtcd bool
	// Profiles is a folder for the controller's profiles of the rollout; empty for none.
	Profiles string
	// Progress gets a line for each stage.
	Progress io.Writer
}

func (s Settings) budget() int { return max(s.Nodes*budgetPercent/100, 1) }

// run is one cluster with its simulated nodes.
type run struct {
	Settings
	dir      string
	cluster  *sandbox.Cluster
	manifest *chart.Manifest
	// account is the controller's, which the baseline uses too.
	account      *rest.Config
	profilerPort string
	// images are what the nodes start on, what the controller takes them to, and what the baseline does.
	images [3]osimage.Pushed
	verify *v1alpha1.Verify
	hosts  []*host
	pool   *v1alpha1.BootcNodePool
	report Report
	// abort ends the run with the error of a simulated node that fails, or a controller that dies.
	abort context.CancelCauseFunc
}

// Measure builds a cluster in the empty folder dir, and takes its figures.
func Measure(ctx context.Context, dir string, settings Settings) (_ *Report, err error) {
	if settings.Nodes < 1 || settings.Pods < 0 || settings.SecretsMiB < 0 || settings.Idle < 0 {
		return nil, errors.New("a run needs at least one node, and no setting can be negative")
	}
	r := &run{Settings: settings, dir: dir, report: Report{Settings: settings}}
	if err := r.startCluster(ctx); err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, r.cluster.Close()) }()
	ctx, r.abort = context.WithCancelCause(ctx)
	defer r.abort(nil)
	for _, step := range []func(context.Context) error{
		r.populate, r.startHosts, r.installController,
		func(ctx context.Context) error { return r.withController(ctx, r.adoptAndRollOut) },
		func(ctx context.Context) error { return r.withController(ctx, r.resumeAndIdle) },
		r.rollOutBaseline,
	} {
		if err := step(ctx); err != nil {
			return nil, errors.Join(err, context.Cause(ctx))
		}
	}
	return &r.report, nil
}

func (r *run) startCluster(ctx context.Context) (err error) {
	servers := apiserver.Options{APIServerFlags: []string{
		"--audit-policy-file=" + r.path("audit-policy.yaml"), "--audit-log-path=" + r.path("audit.log"), "--audit-log-maxsize=100000",
		// The defaults would turn the baseline's client away, to try again a second later.
		"--max-mutating-requests-inflight=0", "--max-requests-inflight=0",
	}}
	if err := os.WriteFile(r.path("audit-policy.yaml"), []byte(auditPolicy), 0o600); err != nil {
		return err
	}
	if !r.OldEtcd {
		r.say("Building etcd")
		if servers.Etcd, err = tools.CurrentEtcd(ctx); err != nil {
			return err
		}
	}
	r.cluster, err = sandbox.StartBare(ctx, r.dir, servers)
	return err
}

func (r *run) adoptAndRollOut(ctx context.Context, controller int) (err error) {
	r.say("Adopting")
	r.report.Adoption, err = r.observe(r.deploy(ctx, 0), controller)
	if err != nil {
		return err
	}

	r.say("Rolling out with the controller")
	stopProfiles := r.profile(ctx)
	r.report.Rollout, err = r.observe(r.deploy(ctx, 1), controller)
	return errors.Join(err, stopProfiles(), r.checkReboots(1))
}

// resumeAndIdle has a new process, since reading a full cluster may be its peak.
func (r *run) resumeAndIdle(ctx context.Context, controller int) error {
	r.say("Restarting the controller, and watching it idle for %s", r.Idle)
	// Only a controller that has read the whole cluster answers this.
	err := r.applyPool(ctx, func() { r.pool.Annotations = map[string]string{v1alpha1.RefreshAnnotation: "1"} },
		func() bool { return r.pool.Status.LastHandledRefresh == "1" })
	if err == nil {
		r.report.Idling, err = r.observe(func() error { return pause(ctx, r.Idle) }, controller)
	}
	return err
}

// deploy returns the work of pointing the pool at one of the images, until all nodes run it.
func (r *run) deploy(ctx context.Context, image int) func() error {
	ref, status := r.cluster.Registry.Repository(repository).Name+":"+version(image), &r.pool.Status
	return func() error {
		return r.applyPool(ctx, func() { r.pool.Spec.Image = &v1alpha1.ImageSpec{Ref: ref, Verify: r.verify} },
			func() bool {
				return status.DeployedDigest == r.images[image].Digest && int(status.UpdatedCount) == r.Nodes
			})
	}
}

// applyPool creates or edits the pool, and follows it until done. It gives up once its status stops changing.
func (r *run) applyPool(ctx context.Context, edit func(), done func() bool) error {
	const timeout = 3 * time.Minute
	_, err := controllerutil.CreateOrPatch(ctx, r.cluster.Client, r.pool, func() error { edit(); return nil })
	for changedAt := time.Now(); err == nil && !done(); {
		if time.Since(changedAt) > timeout {
			return fmt.Errorf("the pool has not moved for %s: %+v", timeout, r.pool.Status.Conditions)
		}
		time.Sleep(200 * time.Millisecond)
		version := r.pool.ResourceVersion
		if err = r.cluster.Client.Get(ctx, client.ObjectKeyFromObject(r.pool), r.pool); r.pool.ResourceVersion != version {
			changedAt = time.Now()
		}
	}
	return err
}

func (r *run) say(format string, args ...any) {
	fmt.Fprintf(r.Progress, time.Now().Format(time.TimeOnly)+" "+format+"\n", args...)
}

func pause(ctx context.Context, duration time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(duration):
		return nil
	}
}

// Package scale measures what a rollout costs in a large cluster. The controller's
// binary, the chart's RBAC and the API server are real, and the nodes are simulated.
// It needs Linux, for /proc, and is no library for others.
package scale

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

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
	// account is the controller's way in, which the floor takes too.
	account *rest.Config
	audit   auditLog
	// images are what the nodes start on, what the controller takes them to, and
	// what the floor does.
	images [3]osimage.Pushed
	fleet  *fleet
	pool   *v1alpha1.BootcNodePool
}

// Measure builds a cluster in the empty folder dir, and takes its figures.
func Measure(ctx context.Context, dir string, settings Settings) (_ *Report, err error) {
	if settings.Nodes < 1 || settings.Pods < 0 || settings.SecretsMiB < 0 || settings.Idle < 0 {
		return nil, errors.New("a run needs at least one node, and no setting can be negative")
	}
	r := &run{Settings: settings, dir: dir, audit: auditLog{dir}}
	var servers apiserver.Options
	if servers.APIServerFlags, err = r.audit.configure(); err != nil {
		return nil, err
	}
	// Its default would turn the floor's client away, to try again a second later.
	servers.APIServerFlags = append(servers.APIServerFlags, "--max-mutating-requests-inflight=0", "--max-requests-inflight=0")
	if !settings.OldEtcd {
		r.say("Building etcd")
		if servers.Etcd, err = tools.CurrentEtcd(ctx); err != nil {
			return nil, err
		}
	}
	if r.cluster, err = sandbox.StartBare(ctx, dir, servers); err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, r.cluster.Close()) }()

	// A simulated node that fails, or a controller that dies, ends the run with its error.
	ctx, abort := context.WithCancelCause(ctx)
	defer abort(nil)
	report := &Report{Settings: settings}
	if err := r.measure(ctx, abort, report); err != nil {
		return nil, errors.Join(err, context.Cause(ctx))
	}
	return report, nil
}

func (r *run) measure(ctx context.Context, abort context.CancelCauseFunc, report *Report) (err error) {
	r.say("Making %d nodes, %d pods and %d MiB of Secrets", r.Nodes, r.Pods, r.SecretsMiB)
	if err := r.populate(ctx); err != nil {
		return err
	}
	if r.fleet, err = startFleet(ctx, abort, r.cluster.Config, r.Nodes, r.images[0]); err != nil {
		return err
	}
	program, err := r.buildController(ctx)
	if err != nil {
		return err
	}
	for _, life := range []func(context.Context, *instance, *Report) error{r.adoptAndRollOut, r.resumeAndIdle} {
		controller, err := program.start(ctx, abort)
		if err != nil {
			return err
		}
		err = life(ctx, controller, report)
		peak, stopErr := controller.stop()
		if err := errors.Join(err, stopErr); err != nil {
			return err
		}
		report.PeakMemory = max(report.PeakMemory, peak)
	}

	r.say("Rolling out with the floor's client")
	if report.Floor, err = r.floor(ctx, r.images[2]); err != nil {
		return err
	}
	return r.fleet.checkReboots(2)
}

func (r *run) adoptAndRollOut(ctx context.Context, controller *instance, report *Report) (err error) {
	r.say("Adopting")
	report.Adoption, err = r.observe(controller, func() error {
		if err := r.cluster.Client.Create(ctx, r.pool); err != nil {
			return err
		}
		return r.awaitDeployed(ctx, r.images[0])
	})
	if err != nil {
		return err
	}

	r.say("Rolling out with the controller")
	stopProfiles := controller.profile(ctx, r.Profiles)
	report.Rollout, err = r.observe(controller, func() error {
		if err := r.editPool(ctx, func() { r.pool.Spec.Image.Ref = r.imageRef(1) }); err != nil {
			return err
		}
		return r.awaitDeployed(ctx, r.images[1])
	})
	return errors.Join(err, stopProfiles(), r.fleet.checkReboots(1))
}

// resumeAndIdle has a new process, since reading a full cluster may be its peak.
func (r *run) resumeAndIdle(ctx context.Context, controller *instance, report *Report) (err error) {
	r.say("Restarting the controller, and watching it idle for %s", r.Idle)
	// Only a controller that has read the whole cluster answers this.
	if err := r.editPool(ctx, func() { r.pool.Annotations = map[string]string{v1alpha1.RefreshAnnotation: "1"} }); err != nil {
		return err
	}
	if err := r.awaitPool(ctx, func(status *v1alpha1.BootcNodePoolStatus) bool { return status.LastHandledRefresh == "1" }); err != nil {
		return err
	}
	report.Idling, err = r.observe(controller, func() error { return pause(ctx, r.Idle) })
	return err
}

func (r *run) editPool(ctx context.Context, edit func()) error {
	before := r.pool.DeepCopy()
	edit()
	return r.cluster.Client.Patch(ctx, r.pool, client.MergeFrom(before))
}

func (r *run) awaitDeployed(ctx context.Context, image osimage.Pushed) error {
	return r.awaitPool(ctx, func(status *v1alpha1.BootcNodePoolStatus) bool {
		return status.DeployedDigest == image.Digest && int(status.UpdatedCount) == r.Nodes
	})
}

// awaitPool gives up on a pool whose status has stopped changing.
func (r *run) awaitPool(ctx context.Context, reached func(*v1alpha1.BootcNodePoolStatus) bool) error {
	const patience = 3 * time.Minute
	for changedAt := time.Now(); time.Since(changedAt) < patience; {
		var pool v1alpha1.BootcNodePool
		if err := r.cluster.Client.Get(ctx, client.ObjectKeyFromObject(r.pool), &pool); err != nil {
			return err
		}
		if pool.ResourceVersion != r.pool.ResourceVersion {
			r.pool, changedAt = &pool, time.Now()
		}
		if reached(&pool.Status) {
			return nil
		}
		if err := pause(ctx, 200*time.Millisecond); err != nil {
			return err
		}
	}
	return fmt.Errorf("the pool has not moved for %s: %+v", patience, r.pool.Status.Conditions)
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

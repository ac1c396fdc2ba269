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

	"k8s.io/apimachinery/pkg/util/intstr"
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

// Settings describe one run.
type Settings struct {
	Nodes int
	// Budget is the pool's maxUnavailable.
	Budget intstr.IntOrString
	// Rounds is how often the controller and the floor take turns.
	Rounds int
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

// budget is zero if the setting is no budget.
func (s Settings) budget() int {
	nodes, err := intstr.GetScaledValueFromIntOrPercent(&s.Budget, s.Nodes, false)
	if err != nil {
		return 0
	}
	return max(nodes, 1)
}

// run is one cluster with its simulated nodes.
type run struct {
	Settings
	dir      string
	cluster  *sandbox.Cluster
	manifest *chart.Manifest
	// account is the controller's, which the floor uses too.
	account      *rest.Config
	profilerPort string
	// images are what the nodes start on, and then what the controller and the floor take them to by turns.
	images []osimage.Pushed
	verify *v1alpha1.Verify
	hosts  []*host
	pool   *v1alpha1.BootcNodePool
	report Report
	// abort ends the run with the error of a simulated node that fails, or a controller that dies.
	abort context.CancelCauseFunc
}

// Measure builds a cluster in the empty folder dir, and takes its figures.
func Measure(ctx context.Context, dir string, settings Settings) (*Report, error) {
	if min(settings.Nodes, settings.Rounds, settings.budget()) < 1 || settings.Pods < 0 || settings.SecretsMiB < 0 || settings.Idle < 0 {
		return nil, errors.New("a run needs a node, a round and a budget such as 50 or 5%, and no setting can be negative")
	}
	r := newRun(dir, settings)
	var steps []step
	for round := range settings.Rounds {
		steps = append(steps, r.controlled(r.rollOut(2*round)), r.rollOutFloor(2*round+1))
	}
	return &r.report, r.do(ctx, append(steps, r.controlled(r.idle))...)
}

type step func(context.Context) error

func newRun(dir string, settings Settings) *run {
	return &run{Settings: settings, dir: dir, images: make([]osimage.Pushed, 1+2*settings.Rounds), report: Report{Settings: settings}}
}

// do takes the steps in a cluster that has its nodes, and no pool yet.
func (r *run) do(ctx context.Context, steps ...step) (err error) {
	if err := r.startCluster(ctx); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, r.cluster.Close()) }()

	ctx, r.abort = context.WithCancelCause(ctx)
	defer r.abort(nil)
	for _, step := range append([]step{r.populate, r.startHosts, r.installController}, steps...) {
		if err := step(ctx); err != nil {
			return errors.Join(err, context.Cause(ctx))
		}
	}
	return nil
}

func (r *run) startCluster(ctx context.Context) (err error) {
	servers := apiserver.Options{APIServerFlags: []string{
		"--audit-policy-file=" + r.path("audit-policy.yaml"), "--audit-log-path=" + r.path("audit.log"), "--audit-log-maxsize=100000",
		// The defaults would turn the floor's client away, to try again a second later.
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

// rollOut returns the stage that takes the nodes from that image to the next.
func (r *run) rollOut(from int) stage {
	return func(ctx context.Context, controller int) error {
		if from == 0 {
			r.say("Adopting")
		}
		settling, err := r.observe(r.deploy(ctx, from), controller)
		if err != nil {
			return err
		}
		if from == 0 {
			r.report.Adoption = settling
		}
		r.say("Rolling out with the controller")
		stopProfiles := r.profile(ctx)
		cost, err := r.observe(r.deploy(ctx, from+1), controller)
		r.report.Rounds = append(r.report.Rounds, Round{Controller: cost})
		return errors.Join(err, stopProfiles(), r.checkReboots(from+1))
	}
}

// idle has a new process, like each round, since reading a full cluster may be its peak.
func (r *run) idle(ctx context.Context, controller int) (err error) {
	r.say("Watching the controller idle for %s", r.Idle)
	if _, err = r.observe(r.deploy(ctx, len(r.images)-1)); err == nil {
		r.report.Idling, err = r.observe(func() error { return pause(ctx, r.Idle) }, controller)
	}
	return err
}

// deploy returns the work of pointing the pool at one of the images, until all nodes run it.
func (r *run) deploy(ctx context.Context, image int) func() error {
	return func() error {
		status := &r.pool.Status
		return r.applyPool(ctx, r.retarget(image), func() bool {
			return status.DeployedDigest == r.images[image].Digest && int(status.UpdatedCount) == r.Nodes
		})
	}
}

func (r *run) retarget(image int) (edit func()) {
	ref := r.cluster.Registry.Repository(repository).Name + ":" + version(image)
	return func() { r.pool.Spec.Image = &v1alpha1.ImageSpec{Ref: ref, Verify: r.verify} }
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

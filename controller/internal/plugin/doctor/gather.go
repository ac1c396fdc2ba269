package doctor

import (
	"context"
	"errors"
	"fmt"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"bootlace/controller/api/v1alpha1"
	"bootlace/controller/internal/cluster"
	"bootlace/controller/internal/plugin/inspect"
	"bootlace/controller/options"
	"bootlace/controller/plan"
)

// Fact is something that was read, or why it could not be.
type Fact[T any] struct {
	Value T
	Err   error
}

// Facts are all that Diagnose goes by.
type Facts struct {
	Now time.Time
	// CRDs is the answer of cluster.CheckCRDs.
	CRDs           error
	Controllers    Fact[[]appsv1.Deployment]
	ControllerPods Fact[[]corev1.Pod]
	DaemonPods     Fact[[]corev1.Pod]
	Pools          Fact[[]v1alpha1.BootcNodePool]
	Nodes          Fact[[]v1alpha1.BootcNode]
	NodeObjects    Fact[[]corev1.Node]
	Updaters       Fact[[]Updater]

	Ledger plan.Ledger
	// AllowEmpty means that a pool may select no node.
	AllowEmpty bool
	// Options are the controller's flags. Without them, the facts below are unset.
	Options Fact[options.Options]
	// NoLeader says why no replica acts, if none does.
	NoLeader      Fact[string]
	Access        Access
	Admission     Fact[Admission]
	Secrets       []Secret
	Hooks         []Hook
	Notifications Notifications
}

// Gather reads the facts. A source that cannot be read does not stop it.
func Gather(ctx context.Context, api client.Client, raw rest.Interface, now time.Time) *Facts {
	f := &Facts{Now: now, CRDs: cluster.CheckCRDs(ctx, raw)}

	var controllers appsv1.DeploymentList
	f.Controllers.Err = list(ctx, api, "the controller's Deployments", &controllers, component(v1alpha1.ComponentController))
	f.Controllers.Value = controllers.Items
	f.ControllerPods = readPods(ctx, api, v1alpha1.ComponentController)
	f.DaemonPods = readPods(ctx, api, v1alpha1.ComponentDaemon)
	var pools v1alpha1.BootcNodePoolList
	f.Pools.Err = list(ctx, api, "pools", &pools)
	f.Pools.Value = pools.Items
	var nodes v1alpha1.BootcNodeList
	f.Nodes.Err = list(ctx, api, "BootcNodes", &nodes)
	f.Nodes.Value = nodes.Items
	var objects corev1.NodeList
	f.NodeObjects.Err = list(ctx, api, "Nodes", &objects)
	f.NodeObjects.Value = objects.Items
	f.Updaters.Value, f.Updaters.Err = findUpdaters(ctx, api)

	installed := inspect.ReadVerdicts(ctx, api)
	f.Ledger = installed.Snapshot.Ledger
	if f.Options.Value, f.Options.Err = flagsOf(f.Controllers, installed); f.Options.Err != nil {
		return f
	}
	opts := f.Options.Value
	f.NoLeader = Fact[string]{installed.Absence(now), unread(installed)}
	if opts.LeaderElect && installed.Controller.Lease == nil {
		f.NoLeader.Value = "no replica has taken the lease"
	}
	f.Access = reviewAccess(ctx, api, &controllers.Items[0], opts)
	f.Admission.Value, f.Admission.Err = tryDaemonPod(ctx, api, opts.DaemonNamespace)
	f.Secrets = readSecrets(ctx, api, usedSecrets(opts, pools.Items))
	f.Hooks = readHooks(ctx, api, pools.Items, opts.HookNamespaces)
	if opts.NotificationSecret.Name != "" {
		f.Notifications = readNotifications(ctx, api, opts.NotificationSecret)
	}
	return f
}

// flagsOf returns the flags of the one controller.
func flagsOf(controllers Fact[[]appsv1.Deployment], installed *inspect.Cluster) (options.Options, error) {
	switch {
	case controllers.Err != nil:
		return options.Options{}, controllers.Err
	case len(controllers.Value) > 1:
		return options.Options{}, errors.New("there are several controllers to take the flags from")
	case !installed.Has(inspect.SourceController) || !installed.Has(inspect.SourceArguments):
		return options.Options{}, unread(installed)
	case len(controllers.Value) == 0 || installed.Controller == nil:
		return options.Options{}, errors.New("there is no controller to take the flags from")
	}
	return installed.Controller.Options, nil
}

// unread returns the first source that failed, if any.
func unread(installed *inspect.Cluster) error {
	if len(installed.Unread) == 0 {
		return nil
	}
	return fmt.Errorf("reading %s: %s", installed.Unread[0].Source, installed.Unread[0].Error)
}

func component(name string) client.MatchingLabels {
	return client.MatchingLabels{v1alpha1.ComponentLabel: name}
}

func readPods(ctx context.Context, api client.Client, name string) Fact[[]corev1.Pod] {
	var pods corev1.PodList
	err := list(ctx, api, "the "+name+"'s pods", &pods, component(name))
	return Fact[[]corev1.Pod]{pods.Items, err}
}

// list takes a kind whose CRD is not installed to have no objects.
func list(ctx context.Context, api client.Client, what string, into client.ObjectList, filters ...client.ListOption) error {
	if err := api.List(ctx, into, filters...); err != nil && !meta.IsNoMatchError(err) {
		return fmt.Errorf("listing %s: %w", what, err)
	}
	return nil
}

package inspect

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"bootlace/controller/api/v1alpha1"
	"bootlace/controller/options"
)

// leaseGrace is far more than a lease lasts, since this clock is not the controller's.
const leaseGrace = 2 * time.Minute

// Controller is the installed controller.
type Controller struct {
	Deployment *appsv1.Deployment
	// Options are its arguments. If SourceArguments is unread, they have only the namespaces.
	Options options.Options
	// Lease is nil if there is none, or it could not be read.
	Lease *coordinationv1.Lease
	// LeaderNode is where its leader runs, if that is known.
	LeaderNode string
}

// ReadController reads no more than Cluster.Controller. It needs no CRD.
func ReadController(ctx context.Context, api client.Reader) *Cluster {
	c := &Cluster{}
	c.readController(ctx, api)
	return c
}

// Absence says why no controller is at work. It is empty if one is, or if that
// could not be found out.
func (c *Cluster) Absence(now time.Time) string {
	if !c.Has(SourceController) {
		return ""
	}
	if c.Controller == nil {
		return "no Deployment has the label " + v1alpha1.ComponentLabel + "=" + v1alpha1.ComponentController
	}
	name, lease := client.ObjectKeyFromObject(c.Controller.Deployment), c.Controller.Lease
	switch {
	case c.Controller.Deployment.Status.ReadyReplicas == 0:
		return fmt.Sprintf("Deployment %s has no ready pod", name)
	case lease != nil && lease.Spec.RenewTime != nil && now.Sub(lease.Spec.RenewTime.Time) > leaseGrace:
		return fmt.Sprintf("no pod of Deployment %s has renewed its lease since %s", name, lease.Spec.RenewTime.UTC().Format(time.RFC3339))
	default:
		return ""
	}
}

func (c *Cluster) readController(ctx context.Context, api client.Reader) {
	var deployments appsv1.DeploymentList
	err := api.List(ctx, &deployments, client.MatchingLabels{v1alpha1.ComponentLabel: v1alpha1.ComponentController})
	if !c.note(SourceController, err) || len(deployments.Items) == 0 {
		return
	}
	deployment := slices.MaxFunc(deployments.Items, func(a, b appsv1.Deployment) int {
		return int(a.Status.ReadyReplicas - b.Status.ReadyReplicas)
	})
	parsed, err := parseArguments(deployment.Spec.Template.Spec.Containers)
	if !c.note(SourceArguments, err) {
		parsed = options.Options{Namespace: deployment.Namespace, DaemonNamespace: deployment.Namespace}
	}
	c.Controller = &Controller{Deployment: &deployment, Options: parsed}
	if parsed.LeaderElect {
		c.note(SourceLeader, client.IgnoreNotFound(c.Controller.readLeader(ctx, api)))
	}
}

func parseArguments(containers []corev1.Container) (options.Options, error) {
	for i := range containers {
		if containers[i].Name != v1alpha1.ComponentController {
			continue
		}
		parsed, err := options.Parse(containers[i].Args, io.Discard)
		if err != nil {
			return parsed, fmt.Errorf("%w (is the plugin older than the controller?)", err)
		}
		return parsed, nil
	}
	return options.Options{}, errors.New("its Deployment has no container named " + v1alpha1.ComponentController)
}

func (c *Controller) readLeader(ctx context.Context, api client.Reader) error {
	var lease coordinationv1.Lease
	if err := api.Get(ctx, client.ObjectKey{Namespace: c.Options.Namespace, Name: options.LeaseName}, &lease); err != nil {
		return err
	}
	c.Lease = &lease
	if lease.Spec.HolderIdentity == nil {
		return nil
	}
	var pods corev1.PodList
	err := api.List(ctx, &pods, client.InNamespace(c.Deployment.Namespace), client.MatchingLabels{v1alpha1.ComponentLabel: v1alpha1.ComponentController})
	for i := range pods.Items {
		// A holder is named after its host, which is its pod.
		if strings.HasPrefix(*lease.Spec.HolderIdentity, pods.Items[i].Name+"_") {
			c.LeaderNode = pods.Items[i].Spec.NodeName
		}
	}
	return err
}

package doctor

import (
	"errors"
	"fmt"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"

	"bootlace/controller/api/v1alpha1"
	"bootlace/controller/internal/cluster"
)

func checkCRDs(f *Facts) Check {
	c := Check{Name: "CRDs"}
	if outdated, found := errors.AsType[cluster.OutdatedCRDError](f.CRDs); found {
		c.find(Finding{Problem: outdated.Problem, Remedy: cluster.CRDRemedy})
	} else {
		c.lacks(f.CRDs)
	}
	return c.conclude("both have every field that this plugin knows")
}

func checkController(f *Facts) Check {
	c := Check{Name: "Controller"}
	switch controllers := f.Controllers.Value; {
	case c.lacks(f.Controllers.Err):
	case len(controllers) == 0:
		c.find(Finding{
			Problem: "no Deployment has the label " + v1alpha1.ComponentLabel + "=controller, so Bootlace is not installed",
			Remedy:  "Install the chart. If you have uninstalled it, see what that left behind",
			Command: "kubectl bootlace cleanup --dry-run",
		})
	case len(controllers) > 1:
		var found []string
		for _, controller := range controllers {
			found = append(found, controller.Namespace+"/"+controller.Name)
		}
		c.find(Finding{Problem: "several controllers are installed: " + names(found), Remedy: "Uninstall all releases but one"})
	case controllers[0].Status.AvailableReplicas == 0:
		c.find(unavailable(&controllers[0], f.ControllerPods.Value))
	default:
		return checkLeader(c, f, &controllers[0])
	}
	return c.conclude("")
}

func unavailable(controller *appsv1.Deployment, pods []corev1.Pod) Finding {
	name := controller.Namespace + "/" + controller.Name
	if replicas := controller.Spec.Replicas; replicas != nil && *replicas == 0 {
		return Finding{
			Problem: name + " is scaled to 0", Remedy: "Scale it up",
			Command: fmt.Sprintf("kubectl -n %s scale deploy/%s --replicas=1", controller.Namespace, controller.Name),
		}
	}
	cause := "it has no pod"
	for _, condition := range controller.Status.Conditions {
		if condition.Type == appsv1.DeploymentReplicaFailure && condition.Status == corev1.ConditionTrue {
			cause = condition.Message
		}
	}
	for i := range pods {
		if reason, detail := podTrouble(&pods[i]); reason != "" {
			cause = strings.TrimSuffix("its pod is "+reason+": "+detail, ": ")
		}
	}
	return Finding{
		Problem: name + " is not running: " + cause, Remedy: "Mend that cause. The pod's events may say more",
		Command: describePods(controller.Namespace, v1alpha1.ComponentController),
	}
}

func describePods(namespace, component string) string {
	return fmt.Sprintf("kubectl -n %s describe pods -l %s=%s", namespace, v1alpha1.ComponentLabel, component)
}

// checkLeader finds a controller that is ready, but does no work.
func checkLeader(c Check, f *Facts, controller *appsv1.Deployment) Check {
	name := controller.Namespace + "/" + controller.Name
	if !c.lacks(f.Options.Err, f.NoLeader.Err) && f.NoLeader.Value != "" {
		c.find(Finding{
			Problem: name + " runs, but does not act: " + f.NoLeader.Value,
			Remedy: "A new pod takes the lease within a minute. If this lasts, check this machine's clock, " +
				"and run helm upgrade to restore the controller's Role",
		})
	}
	return c.conclude(name + " is running")
}

// checkPools passes on what only the controller can know, such as a password
// that the registry refuses.
func checkPools(f *Facts, secretsExplained bool) Check {
	c := Check{Name: "Pools"}
	c.lacks(f.Pools.Err)
	for _, pool := range f.Pools.Value {
		degraded := meta.FindStatusCondition(pool.Status.Conditions, v1alpha1.ConditionDegraded)
		switch {
		case degraded == nil || pool.Status.ObservedGeneration < pool.Generation:
			c.gap("the controller has not yet reported on pool " + pool.Name + " as it is now")
		case degraded.Reason == v1alpha1.ReasonSecretError && secretsExplained:
			c.find(Finding{Problem: pool.Name + " is degraded: " + degraded.Reason, Remedy: "Mend the Secrets above"})
		case degraded.Reason != v1alpha1.ReasonHealthy:
			c.find(Finding{
				Problem: fmt.Sprintf("%s is degraded: %s: %s", pool.Name, degraded.Reason, degraded.Message),
				Remedy:  "Look up " + degraded.Reason + " in docs/troubleshooting.md, and see the pool's nodes",
				Command: "kubectl bootlace status " + pool.Name,
			})
		}
	}
	return c.conclude(count(len(f.Pools.Value), "pool") + ", none degraded")
}

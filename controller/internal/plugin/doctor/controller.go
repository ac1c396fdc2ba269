package doctor

import (
	"errors"
	"fmt"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/kubectl/pkg/util/podutils"

	"bootlace/controller/api/v1alpha1"
	"bootlace/controller/internal/cluster"
	"bootlace/controller/internal/plugin/inspect"
	"bootlace/controller/internal/plugin/view"
	"bootlace/controller/plan/status"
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
	var installed []string
	for _, controller := range f.Controllers.Value {
		installed = append(installed, controller.Namespace+"/"+controller.Name)
	}
	switch controllers := f.Controllers.Value; {
	case c.lacks(f.Controllers.Err):
	case len(controllers) == 0:
		c.find(Finding{
			Problem: "no Deployment has the label " + v1alpha1.ComponentLabel + "=controller, so Bootlace is not installed",
			Remedy:  "Install the chart. If you have uninstalled it, see what that left behind",
			Command: "kubectl bootlace cleanup --dry-run",
		})
	case len(controllers) > 1:
		c.find(Finding{Problem: "several controllers are installed: " + names(installed), Remedy: "Uninstall all releases but one"})
	case controllers[0].Status.AvailableReplicas == 0:
		c.find(unavailable(installed[0], &controllers[0], f.ControllerPods.Value))
	case !c.lacks(f.Options.Err, f.NoLeader.Err) && f.NoLeader.Value != "":
		c.find(Finding{
			Problem: installed[0] + " runs, but does not act: " + f.NoLeader.Value,
			Remedy: "A new pod takes the lease within a minute. If this lasts, check this machine's clock, " +
				"and run helm upgrade to restore the controller's Role",
		})
	}
	for i := range f.Controllers.Value {
		if version := inspect.VersionOf(&f.Controllers.Value[i]); version != "" && version != inspect.Version {
			c.warn(Finding{
				Problem: installed[i] + " is version " + version + ", and this plugin " + inspect.Version,
				Remedy:  "Use the plugin of the controller's release, since it explains waits by its own rules",
			})
		}
	}
	return c.conclude(names(installed) + " is running")
}

func unavailable(name string, controller *appsv1.Deployment, pods []corev1.Pod) Finding {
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
		if reason, detail := podTrouble(&pods[i]); !podutils.IsPodReady(&pods[i]) {
			cause = strings.TrimSuffix("its pod is "+reason+": "+detail, ": ")
		}
	}
	return Finding{
		Problem: name + " is not running: " + cause, Remedy: "Resolve that cause. The pod's events may say more",
		Command: fmt.Sprintf("kubectl -n %s describe pods -l %s=%s", controller.Namespace, v1alpha1.ComponentLabel, v1alpha1.ComponentController),
	}
}

// checkPools passes on what only the controller can know, such as a password
// that the registry refuses.
func checkPools(f *Facts, secretsExplained, hooksExplained bool) Check {
	c := Check{Name: "Pools"}
	c.lacks(f.Pools.Err)
	for _, pool := range f.Pools.Value {
		verdict := status.VerdictOf(&pool, f.Ledger.WriteError(pool.Name))
		subject := pool.Name + " is " + strings.ToLower(string(verdict.Kind)) + ": " + verdict.Reason
		switch {
		case verdict.Reason == status.ReasonUnanswered:
			c.gap("the controller has not yet reported on pool " + pool.Name + " as it is now")
		case verdict.Kind == status.Empty && !f.AllowEmpty:
			c.find(Finding{Problem: pool.Name + ": " + verdict.Message, Remedy: "Correct the selector or label the nodes. If the pool is scaled to zero, add --allow-empty"})
		case verdict.Kind != status.Degraded && verdict.Kind != status.Stalled:
			if failure := pool.Status.ResolutionFailure; failure.Message != "" {
				c.gap("whether pool " + pool.Name + " has the newest image is not known: " + failure.Message)
			}
		case verdict.Reason == v1alpha1.ReasonSecretError && secretsExplained:
			c.find(Finding{Problem: subject, Remedy: "Start with the Secrets above"})
		case verdict.Reason == v1alpha1.ReasonHookError && hooksExplained:
			c.find(Finding{Problem: subject, Remedy: "Start with the Hooks above"})
		default:
			c.find(Finding{
				Problem: subject + ": " + verdict.Message,
				Remedy:  "Look up " + verdict.Reason + " in docs/troubleshooting.md, and see the pool's nodes",
				Command: "kubectl bootlace status " + pool.Name,
			})
		}
	}
	return c.conclude(view.Plural(len(f.Pools.Value), "pool") + ", none degraded")
}

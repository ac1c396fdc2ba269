package doctor

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"bootlace/controller/api/v1alpha1"
)

// The other updaters, as their workloads or images are named.
const (
	kured         = "kured"
	bootcOperator = "bootc-operator"
	systemUpgrade = "system-upgrade-controller"
	machineConfig = "machine-config-daemon"
)

// harms say what each does on a node that it shares with us, and how to separate them.
var harms = map[string]Finding{
	kured: {
		Problem: "reboots a node whenever an image is staged, outside the pool's budget",
		Remedy:  "Uninstall kured, or give it an affinity for nodes without the label " + v1alpha1.ManagedLabel,
	},
	systemUpgrade: {
		Problem: "has Plans that may drain or reboot a node outside the pool's budget",
		Remedy:  "Narrow the nodeSelector of those Plans, or delete them once they have run",
	},
	machineConfig: {
		Problem: "owns the node's OS image and the kubelet's config.json, and undoes changes to them",
		Remedy:  "Take those nodes out of pools that name an image or enable globalPullSecret",
	},
}

// Updater is a workload of another program that updates or reboots nodes.
type Updater struct {
	Program string
	// Workload is its kind, namespace and name.
	Workload string
	// Nodes are those that it acts on.
	Nodes Fact[[]string]
}

func findUpdaters(ctx context.Context, api client.Client) ([]Updater, error) {
	var updaters []Updater
	var daemonSets appsv1.DaemonSetList
	if err := list(ctx, api, "DaemonSets", &daemonSets); err != nil {
		return nil, err
	}
	for _, set := range daemonSets.Items {
		if program := recognize(set.Name, &set.Spec.Template, kured, machineConfig, bootcOperator); program != "" {
			updater := Updater{Program: program, Workload: "DaemonSet " + set.Namespace + "/" + set.Name}
			updater.Nodes.Value, updater.Nodes.Err = nodesOfDaemonSet(ctx, api, &set)
			updaters = append(updaters, updater)
		}
	}
	var deployments appsv1.DeploymentList
	err := list(ctx, api, "Deployments", &deployments)
	for _, deployment := range deployments.Items {
		if program := recognize(deployment.Name, &deployment.Spec.Template, systemUpgrade, bootcOperator); program != "" {
			updater := Updater{Program: program, Workload: "Deployment " + deployment.Namespace + "/" + deployment.Name}
			if program == systemUpgrade {
				updater.Nodes.Value, updater.Nodes.Err = nodesOfPlans(ctx, api)
			}
			updaters = append(updaters, updater)
		}
	}
	return updaters, err
}

var tagOrDigest = regexp.MustCompile(`[:@].*`)

// recognize returns which of the programs a workload runs, by its name or its image's.
func recognize(name string, template *corev1.PodTemplateSpec, programs ...string) string {
	if template.Labels[v1alpha1.ComponentLabel] != "" {
		return "" // Ours, whatever nameOverride has called it.
	}
	called := []string{name}
	for _, container := range template.Spec.Containers {
		called = append(called, tagOrDigest.ReplaceAllString(path.Base(container.Image), ""))
	}
	for _, program := range programs {
		if slices.ContainsFunc(called, func(name string) bool { return name == program || strings.HasSuffix(name, "-"+program) }) {
			return program
		}
	}
	return ""
}

func nodesOfDaemonSet(ctx context.Context, api client.Client, set *appsv1.DaemonSet) ([]string, error) {
	selector, err := metav1.LabelSelectorAsSelector(set.Spec.Selector)
	if err != nil {
		return nil, err
	}
	var pods corev1.PodList
	err = list(ctx, api, "the pods of "+set.Name, &pods, client.InNamespace(set.Namespace), client.MatchingLabelsSelector{Selector: selector})
	var nodes []string
	for i := range pods.Items {
		nodes = append(nodes, nodeOf(&pods.Items[i]))
	}
	return nodes, err
}

// nodesOfPlans returns the nodes that system-upgrade-controller's Plans select.
func nodesOfPlans(ctx context.Context, api client.Client) ([]string, error) {
	var plans unstructured.UnstructuredList
	plans.SetAPIVersion("upgrade.cattle.io/v1")
	plans.SetKind("PlanList")
	if err := list(ctx, api, "upgrade Plans", &plans); err != nil {
		return nil, err
	}
	var selected []string
	for _, object := range plans.Items {
		var plan struct {
			Spec struct {
				NodeSelector *metav1.LabelSelector `json:"nodeSelector"`
			} `json:"spec"`
		}
		convertErr := runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &plan)
		selector, err := metav1.LabelSelectorAsSelector(plan.Spec.NodeSelector)
		if err := cmp.Or(convertErr, err); err != nil {
			return nil, fmt.Errorf("reading Plan %s: %w", object.GetName(), err)
		}
		if plan.Spec.NodeSelector == nil {
			continue
		}
		var nodes metav1.PartialObjectMetadataList
		nodes.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind("NodeList"))
		if err := list(ctx, api, "Nodes", &nodes, client.MatchingLabelsSelector{Selector: selector}); err != nil {
			return nil, err
		}
		for _, node := range nodes.Items {
			selected = append(selected, node.Name)
		}
	}
	return selected, nil
}

func checkUpdaters(f *Facts) Check {
	c := Check{Name: "Other updaters"}
	c.lacks(f.Updaters.Err)
	var apart []string
	for _, updater := range f.Updaters.Value {
		switch shared := sharedNodes(updater, f.Nodes.Value); {
		case updater.Program == bootcOperator:
			c.find(Finding{
				Problem: "bootc-operator (" + updater.Workload + ") acts on the same pools and BootcNodes as Bootlace",
				Remedy:  "Uninstall one of the two",
			})
		case c.lacks(updater.Nodes.Err, f.Nodes.Err):
		case len(shared) > 0:
			harm := harms[updater.Program]
			harm.Problem = fmt.Sprintf("%s (%s) acts on %s. It %s", updater.Program, updater.Workload, names(shared), harm.Problem)
			c.find(harm)
		default:
			apart = append(apart, updater.Program)
		}
	}
	if len(apart) > 0 {
		return c.conclude("found " + names(apart) + ", but on no node that Bootlace updates")
	}
	return c.conclude("none found")
}

// sharedNodes returns those of the updater's nodes on which it conflicts with Bootlace.
func sharedNodes(updater Updater, ours []v1alpha1.BootcNode) []string {
	theirs := slices.Sorted(slices.Values(updater.Nodes.Value))
	var shared []string
	for _, node := range ours {
		_, both := slices.BinarySearch(theirs, node.Name)
		if both && (node.Spec.ManageImage || updater.Program == machineConfig && node.Spec.KubeletCredentials.Hash != "") {
			shared = append(shared, node.Name)
		}
	}
	return shared
}

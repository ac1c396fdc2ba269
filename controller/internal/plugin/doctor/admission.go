package doctor

import (
	"context"
	"fmt"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"bootlace/controller/api/v1alpha1"
)

const enforceLabel = "pod-security.kubernetes.io/enforce"

// Admission is whether the API server would take a daemon's pod.
type Admission struct {
	NoDaemonSet bool
	// Refusal is the API server's answer, unless it would take the pod.
	Refusal string
	// ByPodSecurity means that the refusal is Pod Security's, not another policy's.
	ByPodSecurity bool
}

// tryDaemonPod creates the pod in a dry run. That needs no labelled node, and
// sees the cluster's default level, which no object shows.
func tryDaemonPod(ctx context.Context, api client.Client, namespace string) (Admission, error) {
	var daemonSets appsv1.DaemonSetList
	if err := list(ctx, api, "the daemon's DaemonSets", &daemonSets, client.InNamespace(namespace), component(v1alpha1.ComponentDaemon)); err != nil {
		return Admission{}, err
	}
	if len(daemonSets.Items) == 0 {
		return Admission{NoDaemonSet: true}, nil
	}
	mayCreate := &authorizationv1.SelfSubjectAccessReview{Spec: authorizationv1.SelfSubjectAccessReviewSpec{
		ResourceAttributes: &authorizationv1.ResourceAttributes{Namespace: namespace, Verb: "create", Resource: "pods"},
	}}
	if err := api.Create(ctx, mayCreate); err != nil {
		return Admission{}, fmt.Errorf("reviewing your access: %w", err)
	}
	if !mayCreate.Status.Allowed {
		return admissionByLabel(ctx, api, namespace)
	}

	template := daemonSets.Items[0].Spec.Template
	pod := &corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}
	pod.Namespace, pod.Name = namespace, "bootlace-dry-run"
	switch err := api.Create(ctx, pod, client.DryRunAll); {
	case err == nil:
		return Admission{}, nil
	case apierrors.IsForbidden(err), apierrors.IsInvalid(err), apierrors.IsBadRequest(err):
		// Pod Security's refusal has no reason of its own.
		return Admission{Refusal: err.Error(), ByPodSecurity: strings.Contains(err.Error(), "violates PodSecurity")}, nil
	default:
		return Admission{}, fmt.Errorf("creating the daemon's pod in a dry run: %w", err)
	}
}

// admissionByLabel is for a user who may not create pods. It can show a refusal, but not rule one out.
func admissionByLabel(ctx context.Context, api client.Client, name string) (Admission, error) {
	var namespace corev1.Namespace
	_ = api.Get(ctx, client.ObjectKey{Name: name}, &namespace) // An unreadable one has no label.
	if level := namespace.Labels[enforceLabel]; level != "" && level != "privileged" {
		return Admission{Refusal: "the namespace enforces " + level, ByPodSecurity: true}, nil
	}
	return Admission{}, fmt.Errorf("a dry run of the daemon's pod needs permission to create pods in %s", name)
}

func checkAdmission(f *Facts) Check {
	c := Check{Name: "Pod Security"}
	namespace := f.Options.Value.DaemonNamespace
	switch admission := f.Admission.Value; {
	case c.lacks(f.Options.Err, f.Admission.Err):
	case admission.NoDaemonSet:
		c.find(Finding{Problem: "namespace " + namespace + " has no DaemonSet of the daemon", Remedy: "Run helm upgrade, which makes it again"})
	case admission.ByPodSecurity:
		c.find(Finding{
			Problem: "Pod Security keeps the daemon, which is privileged, out of namespace " + namespace,
			Remedy:  "Label that namespace, or set the chart value daemon.namespace to one that has the label",
			Command: "kubectl label --overwrite namespace " + namespace + " " + enforceLabel + "=privileged",
		})
	case admission.Refusal != "":
		c.find(Finding{
			Problem: "the API server refuses the daemon's pod: " + admission.Refusal,
			Remedy:  "Exempt the daemon in namespace " + namespace + " from the policy or quota that refuses it",
		})
	}
	return c.conclude(namespace + " admits the daemon")
}

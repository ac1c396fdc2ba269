package doctor

import (
	"context"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"bootlace/controller/internal/plugin/view"
	"bootlace/controller/options"
)

// concurrentReviews gets the nine reviews of each of thousands of namespaces done in seconds.
const concurrentReviews = 32

// allowlist is a flag of the controller's, and the Role that each namespace in it should have.
type allowlist struct {
	flag, value string
	needs       []permission
}

type permission struct{ verb, group, resource string }

var (
	pullSecretList = &allowlist{
		flag: "--pull-secret-namespaces", value: "pullSecretNamespaces",
		needs: []permission{{"get", "", "secrets"}, {"list", "", "secrets"}, {"watch", "", "secrets"}},
	}
	hookList = &allowlist{
		flag: "--hook-namespaces", value: "hookNamespaces",
		needs: []permission{
			{"get", "batch", "cronjobs"}, {"get", "batch", "jobs"}, {"list", "batch", "jobs"},
			{"create", "batch", "jobs"}, {"patch", "batch", "jobs"}, {"delete", "batch", "jobs"},
		},
	}
)

// Access is what the controller's ServiceAccount may do, wherever it should or might.
type Access struct {
	Grants []Grant
	// BindingsErr means that only listed namespaces, and the cluster as a whole, were reviewed.
	BindingsErr error
}

// Grant is how much of one allowlist's Role the controller has in one namespace.
type Grant struct {
	list *allowlist
	// Namespace is empty for all of them.
	Namespace       string
	Listed, Gone    bool
	Allowed, Denied []string
	Err             error
}

func reviewAccess(ctx context.Context, api client.Client, controller *appsv1.Deployment, opts options.Options) Access {
	account := serviceAccount{controller.Namespace, controller.Spec.Template.Spec.ServiceAccountName}
	var bindings rbacv1.RoleBindingList
	access := Access{BindingsErr: list(ctx, api, "RoleBindings", &bindings)}
	var bound []string
	for _, binding := range bindings.Items {
		if account.boundBy(&binding) {
			bound = append(bound, binding.Namespace)
		}
	}
	reviewAll := func(allowed *allowlist, listed []string) {
		namespaces := slices.Concat([]string{metav1.NamespaceAll}, listed, bound)
		slices.Sort(namespaces)
		for _, namespace := range slices.Compact(namespaces) {
			access.Grants = append(access.Grants, Grant{list: allowed, Namespace: namespace, Listed: slices.Contains(listed, namespace)})
		}
	}
	reviewAll(pullSecretList, opts.PullSecretNamespaces)
	reviewAll(hookList, opts.HookNamespaces)
	// None is skipped when ctx ends, since it would seem to have passed.
	workqueue.ParallelizeUntil(context.WithoutCancel(ctx), concurrentReviews, len(access.Grants), func(i int) {
		access.Grants[i].Err = account.review(ctx, api, &access.Grants[i])
	})
	return access
}

type serviceAccount struct{ namespace, name string }

func (a serviceAccount) user() string { return "system:serviceaccount:" + a.namespace + ":" + a.name }

func (a serviceAccount) groups() []string {
	return []string{"system:authenticated", "system:serviceaccounts", "system:serviceaccounts:" + a.namespace}
}

func (a serviceAccount) boundBy(binding *rbacv1.RoleBinding) bool {
	return slices.ContainsFunc(binding.Subjects, func(subject rbacv1.Subject) bool {
		switch subject.Kind {
		case rbacv1.ServiceAccountKind:
			return subject.Name == a.name && (subject.Namespace == a.namespace || subject.Namespace == "" && binding.Namespace == a.namespace)
		case rbacv1.GroupKind:
			return slices.Contains(a.groups(), subject.Name)
		default:
			return subject.Name == a.user()
		}
	})
}

// review asks the API server, so that its answer holds for any authorizer.
func (a serviceAccount) review(ctx context.Context, api client.Client, grant *Grant) error {
	for _, need := range grant.list.needs {
		review := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
			User: a.user(), Groups: a.groups(),
			ResourceAttributes: &authorizationv1.ResourceAttributes{
				Namespace: grant.Namespace, Verb: need.verb, Group: need.group, Resource: need.resource,
			},
		}}
		if err := api.Create(ctx, review); err != nil {
			return fmt.Errorf("reviewing the controller's access: %w", err)
		}
		if review.Status.Allowed {
			grant.Allowed = append(grant.Allowed, need.verb+" "+need.resource)
		} else {
			grant.Denied = append(grant.Denied, need.verb+" "+need.resource)
		}
	}
	if grant.Listed && len(grant.Denied) > 0 {
		// Without this answer the finding stands, with a less exact remedy.
		grant.Gone = apierrors.IsNotFound(api.Get(ctx, client.ObjectKey{Name: grant.Namespace}, &corev1.Namespace{}))
	}
	return nil
}

func checkRoles(f *Facts) Check {
	c := Check{Name: "Roles"}
	c.lacks(f.Options.Err, f.Access.BindingsErr)
	everywhere := map[*allowlist]bool{}
	for _, grant := range f.Access.Grants {
		flag, value, allowed := grant.list.flag, grant.list.value, strings.Join(grant.Allowed, ", ")
		switch {
		case c.lacks(grant.Err):
		case grant.Gone:
			c.find(Finding{
				Problem: fmt.Sprintf("namespace %s is in %s, but does not exist", grant.Namespace, flag),
				Remedy:  "Create it, or take it out of the chart value " + value + "; then run helm upgrade",
			})
		case grant.Listed && len(grant.Denied) > 0:
			c.find(Finding{
				Problem: fmt.Sprintf("namespace %s is in %s, but there the controller cannot %s", grant.Namespace, flag, strings.Join(grant.Denied, ", ")),
				Remedy:  "Run helm upgrade with the namespace in the chart value " + value + ", which makes its Role and RoleBinding",
			})
		case grant.Listed || len(grant.Allowed) == 0 || everywhere[grant.list]:
		case grant.Namespace == metav1.NamespaceAll:
			everywhere[grant.list] = true
			c.find(Finding{
				Problem: fmt.Sprintf("the controller can %s in every namespace, not just those in %s", allowed, flag),
				Remedy:  "Delete the ClusterRoleBinding that grants this. The chart makes none that does",
				Command: "kubectl get clusterrolebindings -o wide",
			})
		default:
			c.find(Finding{
				Problem: fmt.Sprintf("namespace %s is not in %s, but there the controller can %s", grant.Namespace, flag, allowed),
				Remedy:  "Add the namespace to the chart value " + value + ", or delete the RoleBinding that grants this",
				Command: "kubectl -n " + grant.Namespace + " get rolebindings -o wide",
			})
		}
	}
	opts := f.Options.Value
	return c.conclude(fmt.Sprintf("match the flags: %s for Secrets, %d for hooks", view.Plural(len(opts.PullSecretNamespaces), "namespace"), len(opts.HookNamespaces)))
}

package doctor

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"bootlace/controller/api/v1alpha1"
	"bootlace/controller/internal/distribute"
	"bootlace/controller/internal/plugin/view"
	"bootlace/controller/options"
)

// Secret is what is known of a Secret that a pool or the chart names. Its content is not kept.
type Secret struct {
	Ref v1alpha1.SecretReference
	// Users are the pools and chart values that name it.
	Users []string
	// Proxy means that it holds proxy settings, which only the controller validates.
	Proxy bool
	// Optional means that it need not exist.
	Optional bool
	Allowed  bool

	Missing bool
	// Fault is what is wrong with its content, and Err why it could not be read.
	Fault, Err error
}

func usedSecrets(opts options.Options, pools []v1alpha1.BootcNodePool) []Secret {
	var secrets []Secret
	use := func(user string, secret Secret) {
		if secret.Ref.Name == "" {
			return
		}
		i := slices.IndexFunc(secrets, func(known Secret) bool { return known.Ref == secret.Ref && known.Proxy == secret.Proxy })
		if i < 0 {
			secret.Allowed = slices.Contains(opts.PullSecretNamespaces, secret.Ref.Namespace)
			i, secrets = len(secrets), append(secrets, secret)
		}
		secrets[i].Users = append(secrets[i].Users, user)
		secrets[i].Optional = secrets[i].Optional && secret.Optional
	}
	for _, pool := range pools {
		if ref := pool.Spec.PullSecretRef; ref != nil {
			use("pool "+pool.Name, Secret{Ref: *ref})
		}
	}
	use("globalPullSecret.secretRef", Secret{Ref: opts.GlobalPullSecret})
	use("globalPullSecret.additionalSecretRef", Secret{Ref: opts.AdditionalPullSecret, Optional: true})
	for _, name := range opts.ImagePullSecrets {
		use("imagePullSecrets", Secret{Ref: v1alpha1.SecretReference{Namespace: opts.Namespace, Name: name}})
	}
	use("proxy", Secret{Ref: v1alpha1.SecretReference{Namespace: opts.Namespace, Name: opts.ProxySecret}, Proxy: true})
	return secrets
}

// readSecrets reads only those that the controller would.
func readSecrets(ctx context.Context, api client.Client, secrets []Secret) []Secret {
	for i := range secrets {
		secret := &secrets[i]
		if !secret.Allowed {
			continue
		}
		var object corev1.Secret
		switch err := api.Get(ctx, client.ObjectKey{Namespace: secret.Ref.Namespace, Name: secret.Ref.Name}, &object); {
		case apierrors.IsNotFound(err):
			secret.Missing = true
		case err != nil:
			secret.Err = fmt.Errorf("reading Secret %s: %w", secret.Ref, err)
		case !secret.Proxy:
			secret.Fault = distribute.ValidatePullSecret(&object)
		}
	}
	return secrets
}

func checkSecrets(f *Facts) Check {
	c := Check{Name: "Secrets"}
	c.lacks(f.Options.Err, f.Pools.Err)
	usable := 0
	for _, secret := range f.Secrets {
		subject, namespace := fmt.Sprintf("Secret %s, for %s,", secret.Ref, names(secret.Users)), secret.Ref.Namespace
		content := "registry credentials, as kubectl create secret docker-registry makes them"
		if secret.Proxy {
			content = "the keys HTTP_PROXY, HTTPS_PROXY and NO_PROXY"
		}
		switch grant, reviewed := f.Access.secretsIn(namespace); {
		case !secret.Allowed:
			c.find(Finding{
				Problem: subject + " is in a namespace that is not allowed",
				Remedy: fmt.Sprintf("Add %s to the chart value pullSecretNamespaces, or use a Secret in an allowed namespace: %s",
					namespace, names(f.Options.Value.PullSecretNamespaces)),
			})
		case secret.Missing && secret.Optional:
		case secret.Missing:
			c.find(Finding{Problem: subject + " does not exist", Remedy: "Create it, with " + content})
		case len(grant.Denied) > 0:
			c.find(Finding{Problem: subject + " cannot be read by the controller", Remedy: "Start with the Roles above"})
		case c.lacks(secret.Err):
		case secret.Fault != nil:
			c.find(Finding{Problem: fmt.Sprintf("%s is not usable: %v", subject, secret.Fault), Remedy: "Give it " + content})
		case reviewed:
			usable++
		default:
			c.gap("whether the controller can read " + secret.Ref.String() + " is not known; see Roles")
		}
	}
	if usable == 0 {
		return c.conclude("none is in use")
	}
	return c.conclude(view.Plural(usable, "Secret") + " allowed, present and readable")
}

// secretsIn returns the review of the controller's access to a namespace's Secrets.
func (a Access) secretsIn(namespace string) (_ Grant, reviewed bool) {
	for _, grant := range a.Grants {
		if grant.list == pullSecretList && grant.Namespace == namespace {
			return grant, grant.Err == nil
		}
	}
	return Grant{}, false
}

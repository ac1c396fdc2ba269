package credentials

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/validation"

	"bootlace/controller/api/dockerconfig"
	"bootlace/controller/api/pullsecret"
	"bootlace/controller/api/v1alpha1"
	"bootlace/controller/internal/watchone"
)

const (
	// maxEntrySize, a quarter of a Secret, keeps one source from taking all the room that the others rotate in.
	maxEntrySize        = 256 << 10
	maxListedNamespaces = 50
)

// verdict is what a source Secret means for its entry.
type verdict int

const (
	unread   verdict = iota // The last good entry stays.
	unusable                // So it does here, with a problem.
	revoked                 // The entry goes.
	usable                  // The entry is replaced.
)

// entry is one key's content in the aggregated Secret. The zero value is no entry.
type entry struct {
	config dockerconfig.Config
	data   []byte
	hash   string
}

func newEntry(config dockerconfig.Config) entry {
	data := config.Marshal()
	return entry{config: config, data: data, hash: pullsecret.Hash(data)}
}

// source is the latest knowledge of a referenced Secret.
type source struct {
	ref             v1alpha1.SecretReference
	verdict         verdict
	entry           entry
	problem         string
	warnings        []string
	resourceVersion string
}

// version is zero unless the source has an entry.
func (s source) version() v1alpha1.SecretVersion {
	if s.verdict != usable {
		return v1alpha1.SecretVersion{}
	}
	return v1alpha1.SecretVersion{SecretReference: s.ref, ResourceVersion: s.resourceVersion}
}

// refusal says why ref may not even be watched, or nothing if it may.
func refusal(ref v1alpha1.SecretReference, options Options) string {
	key := pullsecret.Key(ref)
	switch {
	case !slices.Contains(options.AllowedNamespaces, ref.Namespace):
		return fmt.Sprintf("Secret %s is refused: namespace %q is not allowed (permitted: %s); add it to the chart value pullSecretNamespaces, or use a Secret in a permitted namespace",
			ref, ref.Namespace, listNamespaces(options.AllowedNamespaces))
	case len(key) > validation.DNS1123SubdomainMaxLength:
		return fmt.Sprintf("Secret %s is refused: its key <namespace>_<name> has %d characters, and the limit is %d; use a shorter name",
			ref, len(key), validation.DNS1123SubdomainMaxLength)
	case len(validation.IsDNS1123Subdomain(ref.Name)) > 0:
		return fmt.Sprintf("Secret %q is refused: that is no valid name", ref)
	}
	return ""
}

func listNamespaces(namespaces []string) string {
	sorted := slices.Compact(slices.Sorted(slices.Values(namespaces)))
	if extra := len(sorted) - maxListedNamespaces; extra > 0 {
		sorted = append(sorted[:maxListedNamespaces], fmt.Sprintf("and %d more", extra))
	}
	return strings.Join(sorted, ", ")
}

// judge turns what a watch saw into a source.
func judge(ref v1alpha1.SecretReference, secret *corev1.Secret, err error) source {
	s := source{ref: ref, verdict: unusable}
	switch {
	case apierrors.IsForbidden(err):
		s.problem = fmt.Sprintf("Secret %s cannot be read: forbidden; namespace %s must exist and hold the Role and RoleBinding that the chart value pullSecretNamespaces renders, which helm upgrade restores",
			ref, ref.Namespace)
	case err != nil:
		s.problem = fmt.Sprintf("Secret %s cannot be read: %s", ref, watchone.Describe(err))
	case secret == nil:
		s.verdict, s.problem = revoked, fmt.Sprintf("Secret %s does not exist", ref)
	default:
		s.resourceVersion = secret.ResourceVersion
		if s.entry, s.warnings, err = read(secret); err != nil {
			s.problem = fmt.Sprintf("Secret %s is not usable: %v", ref, err)
		} else {
			s.verdict = usable
		}
	}
	return s
}

// Validate says why the controller could not use a source Secret. It quotes no credential.
func Validate(secret *corev1.Secret) error {
	_, _, err := read(secret)
	return err
}

// read goes by the Secret's keys and not its type, so that an Opaque one works too.
func read(secret *corev1.Secret) (entry, []string, error) {
	for _, key := range []string{corev1.DockerConfigJsonKey, corev1.DockerConfigKey} {
		data, ok := secret.Data[key]
		if !ok {
			continue
		}
		config, warnings, err := dockerconfig.ParseWithin(data, maxEntrySize)
		if err != nil {
			return entry{}, nil, fmt.Errorf("%s: %w", key, err)
		}
		return newEntry(config), warnings, nil
	}
	return entry{}, nil, fmt.Errorf("it has no key %s or %s", corev1.DockerConfigJsonKey, corev1.DockerConfigKey)
}

package distribute

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"bootlace/controller/api/dockerconfig"
	"bootlace/controller/api/pullsecret"
	"bootlace/controller/api/v1alpha1"
)

// maxEntrySize, a quarter of a Secret, keeps one source from taking all the space that the others rotate in.
const maxEntrySize = 256 << 10

// credentials is one auth file in a published Secret.
type credentials = entry[dockerconfig.Config]

func newCredentials(config dockerconfig.Config) credentials {
	file := config.Marshal()
	return credentials{value: config, file: file, hash: pullsecret.Hash(file)}
}

// authFiles is a published Secret's content by key.
type authFiles map[string]credentials

// adoptAuthFiles keeps each file's bytes, so that its hash survives an upgrade.
func adoptAuthFiles(live files) authFiles {
	adopted := authFiles{}
	for key, file := range live {
		if config, _, err := dockerconfig.Parse(file); err == nil {
			adopted[key] = credentials{value: config, file: file, hash: pullsecret.Hash(file)}
		}
	}
	return adopted
}

func (a authFiles) encode() files {
	encoded := make(files, len(a))
	for key, e := range a {
		if e.hash != "" {
			encoded[key] = e.file
		}
	}
	return encoded
}

// secretSource is the latest knowledge of a Secret with credentials for hosts.
type secretSource = source[dockerconfig.Config]

// secretFeed follows a Secret. Without a name, its source is absent for good.
func (e env) secretFeed(ref v1alpha1.SecretReference, read func(v1alpha1.SecretReference, *object, error) secretSource) *feed[dockerconfig.Config] {
	if ref.Name == "" {
		return &feed[dockerconfig.Config]{}
	}
	f := newFeed(teamSecret{e.store(secretKind, ref.Namespace, ref.Name)}, func(seen *object, err error) secretSource { return read(ref, seen, err) })
	f.latest.ref = ref
	return f
}

func readSecret(ref v1alpha1.SecretReference, seen *object, err error) secretSource {
	s := readSource("Secret "+ref.String(), seen, err, parseCredentials(maxEntrySize))
	s.ref = ref
	if apierrors.IsForbidden(err) {
		s.problem = fmt.Sprintf("Secret %s cannot be read: forbidden; namespace %s must exist and hold the Role and RoleBinding that the chart value pullSecretNamespaces renders, which helm upgrade restores",
			ref, ref.Namespace)
	}
	if seen != nil {
		s.resourceVersion, s.skipsCheck = seen.ResourceVersion, seen.Annotations[v1alpha1.SkipLoginCheckAnnotation] == "true"
	}
	return s
}

// version is zero unless the source has an entry.
func (s source[_]) version() v1alpha1.SecretVersion {
	if s.verdict != usable {
		return v1alpha1.SecretVersion{}
	}
	return v1alpha1.SecretVersion{SecretReference: s.ref, ResourceVersion: s.resourceVersion}
}

// ValidatePullSecret says why the controller could not use a source Secret. It quotes no credential.
func ValidatePullSecret(secret *corev1.Secret) error {
	_, _, err := parseCredentials(maxEntrySize)(secret.Data)
	return err
}

// parseCredentials goes by a Secret's keys and not its type, so that an Opaque one works too.
func parseCredentials(limit int) parser[dockerconfig.Config] {
	return func(secret files) (credentials, []string, error) {
		for _, key := range []string{corev1.DockerConfigJsonKey, corev1.DockerConfigKey} {
			if file, ok := secret[key]; ok {
				config, warnings, err := dockerconfig.ParseWithin(file, limit)
				if err != nil {
					return credentials{}, nil, fmt.Errorf("%s: %w", key, err)
				}
				return newCredentials(config), warnings, nil
			}
		}
		return credentials{}, nil, fmt.Errorf("it has no key %s or %s", corev1.DockerConfigJsonKey, corev1.DockerConfigKey)
	}
}

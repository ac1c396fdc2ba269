// Package pullsecret names the Secrets through which registry credentials
// travel from the controller to the daemons.
package pullsecret

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"

	"bootlace/controller/api/v1alpha1"
)

const (
	// SecretName is the Secret, in the daemon's namespace, with one entry for each
	// source Secret that a pool refers to.
	SecretName = "bootc-pull-secrets"
	// MountPath is where the daemon's pod has that Secret.
	MountPath = "/var/run/bootc-pull-secrets"
)

const (
	// GlobalSecretName is the Secret, beside it, with the merged credentials for kubelets.
	GlobalSecretName = "bootc-global-pull-secret"
	// GlobalKey is its one entry.
	GlobalKey = "config.json"
	// GlobalMountPath is where the daemon's pod has that Secret.
	GlobalMountPath = "/var/run/bootc-global-pull-secret"
)

// Key returns the key of a source Secret's entry. Neither part can hold an
// underscore, so no two Secrets share a key.
func Key(ref v1alpha1.SecretReference) string { return ref.Namespace + "_" + ref.Name }

// Hash identifies the content of an entry. Empty content has the empty hash.
func Hash(entry []byte) string {
	if len(entry) == 0 {
		return ""
	}
	sum := sha256.Sum256(entry)
	return hex.EncodeToString(sum[:])
}

// HashKey is the entry, in each of these Secrets and in the proxy's, with the key for Keyed.
const HashKey = "hash-key"

// Keyed returns the form of a Hash that BootcNodes have. Every daemon can list those,
// and without the key nobody can test a guess of a password against them. With no key, it is the Hash.
func Keyed(key []byte, hash string) string {
	if len(key) == 0 || hash == "" {
		return hash
	}
	mac := hmac.New(sha256.New, key)
	mac.Write([]byte(hash))
	return hex.EncodeToString(mac.Sum(nil))
}

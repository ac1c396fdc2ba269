package v1alpha1

import (
	"regexp"
	"strings"
)

// HostInfo is what a host is made of. A field is empty until the daemon could tell.
type HostInfo struct {
	// The version of its bootc.
	// +kubebuilder:validation:MaxLength=256
	// +optional
	BootcVersion string `json:"bootcVersion,omitempty"`

	// Whether that bootc uses its composefs backend, and not ostree.
	// +optional
	Composefs bool `json:"composefs,omitempty"`

	// Its SELinux mode.
	// +optional
	SELinux SELinuxMode `json:"selinux,omitempty"`
}

// SELinuxMode is what getenforce prints.
// +kubebuilder:validation:Enum=Enforcing;Permissive;Disabled
type SELinuxMode string

// The SELinux modes.
const (
	SELinuxEnforcing  SELinuxMode = "Enforcing"
	SELinuxPermissive SELinuxMode = "Permissive"
	SELinuxDisabled   SELinuxMode = "Disabled"
)

// FollowedTag is the tag from which a host took its own updates.
type FollowedTag struct {
	// The reference that bootc was given.
	// +kubebuilder:validation:MaxLength=1024
	Image string `json:"image"`

	// Whether bootc was told to enforce the host's signature policy.
	// +optional
	EnforcePolicy bool `json:"enforcePolicy,omitempty"`
}

// plainReference means nothing to a shell. A host chooses the text, and an administrator pastes it.
var plainReference = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._:/-]*$`)

// UnpinCommand returns what makes the host follow a tag again, or "" if no update of
// ours has left it on a digest. Only a person can run it, since it changes what boots.
func (n *BootcNode) UnpinCommand() string {
	booted, followed := n.Status.Booted, n.Status.Followed
	if booted == nil || DigestOf(booted.Image) == "" || n.Spec.Previous.ReplacedBy == "" {
		return ""
	}
	command := "bootc switch "
	if followed.EnforcePolicy {
		command += "--enforce-container-sigpolicy "
	}
	repository, _, _ := strings.Cut(booted.Image, "@")
	for _, reference := range []string{followed.Image, repository + ":TAG"} {
		if plainReference.MatchString(reference) {
			return command + reference
		}
	}
	return command + "IMAGE:TAG"
}

package v1alpha1

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// SeenImages is what one reference has resolved to.
type SeenImages struct {
	// The reference.
	// +kubebuilder:validation:MaxLength=512
	Ref string `json:"ref"`

	// Its last digests, oldest first.
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=32
	// +optional
	Images []SeenImage `json:"images,omitempty"`
}

// Newest returns the image that the reference now stands for; nil if there is none.
func (s *SeenImages) Newest() *SeenImage {
	for i := range slices.Backward(s.Images) {
		if !s.Images[i].Withdrawn {
			return &s.Images[i]
		}
	}
	return nil
}

// Find returns the image with that digest; nil if there is none.
func (s *SeenImages) Find(digest string) *SeenImage {
	for i := range s.Images {
		if s.Images[i].Digest == digest {
			return &s.Images[i]
		}
	}
	return nil
}

// SeenImage is one digest, and what is known of it.
type SeenImage struct {
	// The digest.
	// +kubebuilder:validation:MaxLength=256
	Digest string `json:"digest"`

	// The images within it, if it is a multi-platform index.
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=64
	// +optional
	Platforms []PlatformDigest `json:"platforms,omitempty"`

	// When the controller first saw it. image.minAgeSeconds counts from then.
	FirstSeen metav1.Time `json:"firstSeen"`

	// Whether it has been the pool's target.
	// +optional
	Taken bool `json:"taken,omitempty"`

	// Whether the tag has moved back from it, to an earlier digest.
	// +optional
	Withdrawn bool `json:"withdrawn,omitempty"`

	// Whether the registry says that it no longer has it.
	// +optional
	Missing bool `json:"missing,omitempty"`

	// What the image says of itself. It is read only for one that has to wait.
	// +optional
	Build *ImageBuild `json:"build,omitempty"`

	// What came of image.verify.
	// +optional
	Signature SignatureCheck `json:"signature,omitzero"`
}

// Version is empty if it is not known.
func (i *SeenImage) Version() string {
	if i == nil || i.Build == nil {
		return ""
	}
	return i.Build.Version
}

// ImageBuild describes an image, for the architecture of the pool's first node.
type ImageBuild struct {
	// Its version label.
	// +kubebuilder:validation:MaxLength=256
	// +optional
	Version string `json:"version,omitempty"`

	// When it was built.
	// +optional
	Created metav1.Time `json:"created,omitzero"`

	// The version of its kernel.
	// +kubebuilder:validation:MaxLength=256
	// +optional
	Kernel string `json:"kernel,omitempty"`

	// The size of its layers, less those that it shares with Base.
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=1000000000000000
	DownloadBytes int64 `json:"downloadBytes"`

	// The digest that the pool's nodes had when that was worked out.
	// +kubebuilder:validation:MaxLength=256
	// +optional
	Base string `json:"base,omitempty"`
}

// SignatureCheck is the last look at a digest's signatures.
type SignatureCheck struct {
	// A hash of the policy that they were held to.
	// +kubebuilder:validation:MaxLength=64
	Policy string `json:"policy"`

	// The key or identity that has signed it.
	// +kubebuilder:validation:MaxLength=1024
	// +optional
	Signer string `json:"signer,omitempty"`

	// If there is none, what was found and what was wanted.
	// +kubebuilder:validation:MaxLength=1024
	// +optional
	Problem string `json:"problem,omitempty"`

	// Since when there has been none.
	// +optional
	Since metav1.Time `json:"since,omitzero"`
}

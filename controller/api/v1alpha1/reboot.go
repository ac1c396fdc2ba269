package v1alpha1

import (
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// RebootRequest is a value of RebootAnnotation: any word, then "now:" if it skips the window, and the reason.
// +kubebuilder:object:generate=false
type RebootRequest struct {
	// ID stands for the whole value. It is empty for no request.
	ID     string
	Now    bool
	Reason string
}

const nowWord = "now:"

// ParseRebootRequest takes any value.
func ParseRebootRequest(value string) RebootRequest {
	_, reason := cutWord(value)
	reason, now := strings.CutPrefix(reason, nowWord)
	return RebootRequest{requestID(strings.TrimSpace(value)), now, Fit(strings.TrimSpace(reason), MaxWord)}
}

// Value returns one that is new at that time.
func (r RebootRequest) Value(at time.Time) string {
	reason := strings.TrimSpace(Fit(r.Reason, MaxWord))
	if r.Now {
		reason = nowWord + " " + reason
	} else if strings.HasPrefix(reason, nowWord) {
		reason = `"` + reason + `"`
	}
	return strings.TrimSpace(at.UTC().Format(time.RFC3339Nano) + " " + reason)
}

// MaxReboots bounds a BootcNode's list of them.
const MaxReboots = 5

// Reboot is one that a daemon has seen its host come back from.
type Reboot struct {
	// What the host ran before it.
	// +optional
	From ImageName `json:"from,omitzero"`
	// What it ran afterwards.
	// +optional
	To ImageName `json:"to,omitzero"`
	// Why: an update, a rollback, a request, or none of Bootlace's doing.
	// +kubebuilder:validation:MaxLength=1024
	Why string `json:"why"`
	// When the node was cordoned for it, if it was.
	// +optional
	CordonedAt metav1.Time `json:"cordonedAt,omitzero"`
	// When the new boot began.
	BootedAt metav1.Time `json:"bootedAt"`
	// When the daemon first reported from that boot.
	BackAt metav1.Time `json:"backAt"`
}

// ImageName is an image, as people tell it from others.
type ImageName struct {
	// The digest that bootc reported.
	// +kubebuilder:validation:MaxLength=256
	Digest string `json:"digest"`
	// The version label.
	// +kubebuilder:validation:MaxLength=256
	// +optional
	Version string `json:"version,omitempty"`
}

// Name is zero for no deployment.
func (d *Deployment) Name() ImageName {
	if d == nil {
		return ImageName{}
	}
	return ImageName{d.ImageDigest, d.Version}
}

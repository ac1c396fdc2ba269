package v1alpha1

import (
	"fmt"
	"regexp"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Expedite is an emergency: windows, freezes and the minimum age do not apply to one digest.
type Expedite struct {
	// The digest.
	// +kubebuilder:validation:MaxLength=256
	Digest string `json:"digest"`

	// When the emergency ends.
	Until metav1.Time `json:"until"`

	// Why there is one.
	// +kubebuilder:validation:MaxLength=256
	// +optional
	Reason string `json:"reason,omitempty"`
}

var digestPattern = regexp.MustCompile(`^sha256:[0-9a-f]{64}$`)

// IsDigest reports whether text is a whole digest.
func IsDigest(text string) bool { return digestPattern.MatchString(text) }

// Expedite reads ExpediteAnnotation, whether or not it has ended. Without one it returns the zero value.
func (p *BootcNodePool) Expedite() (Expedite, error) {
	digest, rest := cutWord(p.Annotations[ExpediteAnnotation])
	if digest == "" {
		return Expedite{}, nil
	}
	end, reason := cutWord(rest)
	until, readable := parseTime(end)
	if !readable || !IsDigest(digest) {
		return Expedite{}, fmt.Errorf("the annotation %s must be a digest, an end and a reason, such as sha256:<64 hex digits> 2027-12-20T04:00:00Z CVE-2027-1", ExpediteAnnotation)
	}
	return Expedite{digest, metav1.NewTime(until), Fit(reason, MaxWord)}, nil
}

// String returns the annotation's value.
func (e Expedite) String() string {
	return strings.TrimSpace(e.Digest + " " + e.Until.UTC().Format(time.RFC3339) + " " + e.Reason)
}

package v1alpha1

import (
	"encoding/json"
	"slices"
	"strings"
)

// Rejection is a person's verdict on a digest.
// +kubebuilder:object:generate=false
type Rejection struct{ Digest, Reason string }

// Rejections returns those in RejectedAnnotation, and then any other in image.rejectedDigests.
func (p *BootcNodePool) Rejections() []Rejection {
	var all []Rejection
	add := func(digest, reason string) {
		if digest != "" && len(all) < 2*MaxRejections && !slices.ContainsFunc(all, func(r Rejection) bool { return r.Digest == digest }) {
			all = append(all, Rejection{digest, Fit(reason, MaxWord)})
		}
	}
	for line := range strings.Lines(p.Annotations[RejectedAnnotation]) {
		if len(all) < MaxRejections {
			add(cutWord(line))
		}
	}
	if p.Spec.Image != nil {
		for _, digest := range p.Spec.Image.RejectedDigests {
			add(digest, "")
		}
	}
	return all
}

// MaxRejections bounds image.rejectedDigests, and the lines of RejectedAnnotation.
const MaxRejections = 64

// String returns a line of RejectedAnnotation.
func (r Rejection) String() string { return strings.TrimSpace(r.Digest + " " + r.Reason) }

// Verdicts are the controller's own, as VerdictsAnnotation keeps them for a pool that is restored without its status.
// +kubebuilder:object:generate=false
type Verdicts struct {
	// Retry is the request to retry that they came after.
	Retry    string   `json:"retry,omitempty"`
	Rejected []string `json:"rejected,omitempty"`
	Failed   []string `json:"failed,omitempty"`
}

// MaxVerdicts bounds each list of digests in a pool's status. The oldest go first.
const MaxVerdicts = 32

// Verdicts returns those of the status or, until there is one, of the annotation.
func (p *BootcNodePool) Verdicts() Verdicts {
	status := &p.Status
	var kept Verdicts
	if status.ObservedGeneration > 0 || json.Unmarshal([]byte(p.Annotations[VerdictsAnnotation]), &kept) != nil {
		return Verdicts{status.LastHandledRetry, status.RejectedDigests, status.FailedDigests}
	}
	sound := func(digests []string) []string {
		return slices.DeleteFunc(digests[:min(len(digests), MaxVerdicts)], func(digest string) bool { return len(digest) > MaxWord })
	}
	return Verdicts{kept.Retry[:min(len(kept.Retry), MaxWord)], sound(kept.Rejected), sound(kept.Failed)}
}

// String returns the annotation's value; empty if there is no verdict.
func (v Verdicts) String() string {
	if len(v.Rejected)+len(v.Failed) == 0 {
		return ""
	}
	text, _ := json.Marshal(v) // Strings always encode.
	return string(text)
}

// cutWord splits off the first word, however the line is spaced.
func cutWord(line string) (word, rest string) {
	word, rest, _ = strings.Cut(strings.Join(strings.Fields(line), " "), " ")
	return word, rest
}

package v1alpha1

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"strings"
	"time"
)

// Pin makes a pool run Image for as long as its image.ref is Over. A sync from Git may put
// that reference back, and leaves the annotation alone.
// +kubebuilder:object:generate=false
type Pin struct{ Over, Image string }

// String returns the annotation's value, OVER=IMAGE.
func (p Pin) String() string { return p.Over + "=" + p.Image }

// Pin returns the pin that is in force. One lapses when image.ref is changed to a third reference.
func (p *BootcNodePool) Pin() (pin Pin, inForce bool) {
	pin.Over, pin.Image, _ = strings.Cut(p.Annotations[PinAnnotation], "=")
	image := p.Spec.Image
	return pin, image != nil && pin.Image != "" && (image.Ref == pin.Over || image.Ref == pin.Image)
}

// Steered returns the pool with its pause and its pin laid over its spec. It shares memory with p.
func (p *BootcNodePool) Steered() *BootcNodePool {
	value, set := p.Annotations[PausedAnnotation]
	paused := set && value != "false"
	pin, pinned := p.Pin()
	if !paused && !pinned {
		return p
	}
	steered := *p
	steered.Spec.Rollout.Paused = p.Spec.Rollout.Paused || paused
	if pinned {
		steered.Spec.Image = new(*p.Spec.Image)
		steered.Spec.Image.Ref = pin.Image
	}
	return &steered
}

// Request returns the value of RefreshAnnotation or RetryAnnotation as status answers
// it. No schema bounds an annotation, so a long one is replaced by its hash.
func (p *BootcNodePool) Request(annotation string) string {
	return requestID(p.Annotations[annotation])
}

func requestID(value string) string {
	if len(value) > MaxWord {
		return fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(value)))
	}
	return value
}

// PauseReason returns what was written into PausedAnnotation, if that is more than "true".
func (p *BootcNodePool) PauseReason() string { return reasonIn(p.Annotations[PausedAnnotation]) }

func reasonIn(value string) string {
	if value == "true" || value == "false" {
		return ""
	}
	return Fit(value, MaxWord)
}

// Hold is a value of HoldAnnotation: the reason, after "until TIME:" if it ends by itself.
// +kubebuilder:object:generate=false
type Hold struct {
	Until  time.Time
	Reason string
}

// ParseHold takes a time that it cannot read for part of the reason, so that the hold lasts.
func ParseHold(value string) Hold {
	first, rest := cutWord(value)
	end, reason := cutWord(rest)
	if until, readable := parseTime(strings.TrimSuffix(end, ":")); first == "until" && readable {
		return Hold{until, reasonIn(reason)}
	}
	return Hold{Reason: reasonIn(value)}
}

// String returns the annotation's value.
func (h Hold) String() string {
	if h.Until.IsZero() {
		return SetValue(h.Reason)
	}
	return strings.TrimSuffix("until "+h.Until.UTC().Format(time.RFC3339)+": "+h.Reason, ": ")
}

// SetValue returns a value of PausedAnnotation or HoldAnnotation that has the reason, and counts as set.
func SetValue(reason string) string { return cmp.Or(reasonIn(reason), "true") }

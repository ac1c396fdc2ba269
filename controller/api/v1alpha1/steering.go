package v1alpha1

import (
	"crypto/sha256"
	"fmt"
	"strings"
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
	value := p.Annotations[annotation]
	if len(value) > MaxWord {
		return fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(value)))
	}
	return value
}

package v1alpha1

import (
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Verb is a way to steer a pool or its nodes.
// +kubebuilder:validation:MaxLength=64
type Verb string

// The verbs, named as the plugin's commands.
const (
	VerbPause      Verb = "pause"
	VerbResume     Verb = "resume"
	VerbHold       Verb = "hold"
	VerbUnhold     Verb = "unhold"
	VerbApprove    Verb = "approve"
	VerbReject     Verb = "reject"
	VerbUnreject   Verb = "unreject"
	VerbExpedite   Verb = "expedite"
	VerbUnexpedite Verb = "unexpedite"
	VerbPin        Verb = "pin"
	VerbUnpin      Verb = "unpin"
	VerbRetry      Verb = "retry"
	VerbReboot     Verb = "reboot"
)

// The bounds of a pool's record.
const (
	MaxActions     = 40
	MaxActionNodes = 20
)

// Action is something that a person has done to a pool or its nodes.
type Action struct {
	// When it was done or, without by, first seen.
	At metav1.Time `json:"at"`
	// What was done.
	Verb Verb `json:"verb"`
	// The image that it was about, if any.
	// +kubebuilder:validation:MaxLength=256
	// +optional
	Digest string `json:"digest,omitempty"`
	// The first of the nodes that it was about, if any.
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=20
	// +kubebuilder:validation:items:MaxLength=253
	// +optional
	Nodes []string `json:"nodes,omitempty"`
	// Whether there were more.
	// +optional
	MoreNodes bool `json:"moreNodes,omitempty"`
	// Who did it, by the plugin's word. Unset if it was done in another way.
	// +kubebuilder:validation:MaxLength=256
	// +optional
	By string `json:"by,omitempty"`
	// The reason that was given.
	// +kubebuilder:validation:MaxLength=256
	// +optional
	Reason string `json:"reason,omitempty"`
}

// Byline says who last used a verb on an object. The plugin leaves it in an annotation.
// +kubebuilder:object:generate=false
type Byline struct {
	At time.Time
	By string
	// Reason is for a verb that leaves no other annotation to hold one.
	Reason string
}

// BylineAnnotation returns that annotation's key.
func (v Verb) BylineAnnotation() string { return "bootc.dev/" + string(v) + "-by" }

// String returns the annotation's value: the time and the user, and any reason on a second line.
func (b Byline) String() string {
	return strings.TrimSpace(b.At.UTC().Format(time.RFC3339) + " " + b.By + "\n" + Fit(b.Reason, MaxWord))
}

// BylineOf is zero if the object has none that can be read.
func BylineOf(object metav1.Object, verb Verb) Byline {
	first, reason, _ := strings.Cut(object.GetAnnotations()[verb.BylineAnnotation()], "\n")
	stamp, user := cutWord(first)
	at, readable := parseTime(stamp)
	if user == "" || !readable {
		return Byline{}
	}
	return Byline{at, Fit(user, MaxWord), Fit(reason, MaxWord)}
}

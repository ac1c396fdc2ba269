package notify

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"bootlace/controller/options"
)

// This file has the test that doctor asks for. The controller sends it, since only that takes the real way.

// Outcome is how a test went at one receiver.
type Outcome struct {
	Receiver string `json:"receiver"`
	// Error is empty if the receiver took it.
	Error string `json:"error,omitempty"`
}

func (n *Notifier) sendTest(ctx context.Context, receivers []Receiver) []Outcome {
	outcomes := make([]Outcome, len(receivers))
	var sending sync.WaitGroup
	for i, receiver := range receivers {
		sending.Go(func() {
			outcomes[i].Receiver = receiver.Name
			if err := n.attempt(ctx, receiver, testMessage); err != nil {
				outcomes[i].Error = err.Error()
			}
		})
	}
	sending.Wait()
	return outcomes
}

// AnswerName is that of the Event, in the controller's namespace, that answers the test with that ID.
func AnswerName(id string) string { return fmt.Sprintf("bootc-test.%.8x", sha256.Sum256([]byte(id))) }

// Answer returns that Event. Its message is the outcomes, as JSON.
func Answer(namespace, id string, outcomes []Outcome) *corev1.Event {
	text, _ := json.Marshal(outcomes) // Strings always encode.
	return &corev1.Event{
		ObjectMeta:     metav1.ObjectMeta{Namespace: namespace, Name: AnswerName(id)},
		InvolvedObject: corev1.ObjectReference{APIVersion: "coordination.k8s.io/v1", Kind: "Lease", Namespace: namespace, Name: options.LeaseName},
		Type:           corev1.EventTypeNormal, Reason: "NotificationsTested", Message: string(text), LastTimestamp: metav1.Now(),
	}
}

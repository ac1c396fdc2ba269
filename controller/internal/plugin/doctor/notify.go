package doctor

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"bootlace/controller/api/v1alpha1"
	"bootlace/controller/internal/notify"
	"bootlace/controller/internal/plugin/view"
)

// answerTimeout is longer than the controller gives a receiver.
const answerTimeout = 45 * time.Second

// Notifications is what is known of the chart's notifications.secretRef.
type Notifications struct {
	// Fault is what is wrong with the Secret, and Err why it could not be read.
	Fault, Err error
	Receivers  int
	// Test is nil unless one was asked for.
	Test *Fact[[]notify.Outcome]
}

func readNotifications(ctx context.Context, api client.Reader, ref v1alpha1.SecretReference) (found Notifications) {
	var secret corev1.Secret
	switch err := api.Get(ctx, client.ObjectKey{Namespace: ref.Namespace, Name: ref.Name}, &secret); {
	case apierrors.IsNotFound(err):
		found.Fault = errors.New("it does not exist")
	case err != nil:
		found.Err = fmt.Errorf("reading Secret %s: %w", ref, err)
	default:
		receivers, fault := notify.ParseReceivers(secret.Data)
		found.Receivers, found.Fault = len(receivers), fault
	}
	return found
}

// TestNotifications has the controller send a test, and waits for its answer. It is the one thing that doctor changes.
func (f *Facts) TestNotifications(ctx context.Context, api client.Client) {
	opts, test := &f.Options.Value, &Fact[[]notify.Outcome]{}
	if f.Notifications.Test = test; opts.NotificationSecret.Name == "" || f.Notifications.Fault != nil {
		return
	}
	id, secret := rand.Text(), &metav1.PartialObjectMetadata{}
	secret.APIVersion, secret.Kind, secret.Namespace, secret.Name = "v1", "Secret", opts.NotificationSecret.Namespace, opts.NotificationSecret.Name
	patch := fmt.Appendf(nil, `{"metadata":{"annotations":{%q:%q}}}`, v1alpha1.TestAnnotation, id)
	if err := api.Patch(ctx, secret, client.RawPatch(types.MergePatchType, patch)); err != nil {
		test.Err = fmt.Errorf("asking for a test: %w", err)
		return
	}
	var answer corev1.Event
	err := wait.PollUntilContextTimeout(ctx, 250*time.Millisecond, answerTimeout, true, func(ctx context.Context) (bool, error) {
		err := api.Get(ctx, client.ObjectKey{Namespace: opts.Namespace, Name: notify.AnswerName(id)}, &answer)
		return err == nil, client.IgnoreNotFound(err)
	})
	if err = cmp.Or(err, json.Unmarshal([]byte(answer.Message), &test.Value)); err != nil {
		test.Err = fmt.Errorf("waiting for the controller to answer the test: %w", err)
	}
}

func checkNotifications(f *Facts) Check {
	c, ref, found := Check{Name: "Notifications"}, f.Options.Value.NotificationSecret, &f.Notifications
	switch {
	case c.lacks(f.Options.Err, found.Err):
	case ref.Name == "" && found.Test != nil:
		c.find(Finding{Problem: "there is nowhere to send a test", Remedy: "Set the chart value notifications.secretRef"})
	case ref.Name == "":
		return c.conclude("none are sent")
	case found.Fault != nil:
		c.find(Finding{Problem: fmt.Sprintf("Secret %s is not usable: %v", ref, found.Fault), Remedy: "Give it a key with a URL on each line"})
	case found.Test == nil:
		return c.conclude(view.Plural(found.Receivers, "receiver") + "; --notify sends a test")
	case !c.lacks(found.Test.Err):
		for _, outcome := range found.Test.Value {
			if outcome.Error != "" {
				c.find(Finding{Problem: "receiver " + outcome.Receiver + " has not taken the test: " + outcome.Error, Remedy: "Check that URL in Secret " + ref.String()})
			}
		}
		return c.conclude(view.Plural(len(found.Test.Value), "receiver") + " took the test")
	}
	return c.conclude("")
}

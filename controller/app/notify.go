package app

import (
	"context"
	"errors"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"bootlace/controller/api/v1alpha1"
	"bootlace/controller/internal/distribute"
	"bootlace/controller/internal/events"
	"bootlace/controller/internal/metrics"
	"bootlace/controller/internal/notify"
	"bootlace/controller/options"
)

// newNotifier sends by the proxy, and with the CA bundle, that registries are asked by.
func newNotifier(api kubernetes.Interface, distributor *distribute.Distributor, recorder *metrics.Recorder, opts options.Options, log logr.Logger) *notify.Notifier {
	return notify.New(notify.Config{
		Log: log, Events: opts.NotificationEvents, Send: notify.InChild(opts.Notifier), Failing: recorder.NotificationsFailing, Dropped: recorder.NotificationDropped,
		Route: func() (notify.Route, error) {
			settings, ca := distributor.Proxy(), distributor.TrustedCA()
			if missing(settings.Delivery) || ca.Pending {
				return notify.Route{}, errors.New("the proxy settings or the trusted CA are not known")
			}
			return notify.Route{CABundle: ca.Value, Proxy: settings.Value}, nil
		},
		Follow: func(ctx context.Context, report func(*corev1.Secret, error)) {
			distribute.FollowSecret(ctx, api, log, opts.NotificationSecret, report)
		},
		Tested: func(ctx context.Context, id string, outcomes []notify.Outcome) {
			if _, err := api.CoreV1().Events(opts.Namespace).Create(ctx, notify.Answer(opts.Namespace, id, outcomes), metav1.CreateOptions{}); err != nil {
				log.Error(err, "Could not answer a test of the notifications")
			}
		},
	})
}

// announcer gives a change of status to the notifier too.
type announcer struct {
	*events.Recorder
	notifier *notify.Notifier
}

func (a announcer) StatusChanged(before, after *v1alpha1.BootcNodePool) {
	a.Recorder.StatusChanged(before, after)
	a.notifier.StatusChanged(before, after)
}

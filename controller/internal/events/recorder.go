package events

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	eventsclient "k8s.io/client-go/kubernetes/typed/events/v1"
	recordutil "k8s.io/client-go/tools/record/util"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"bootlace/controller/api/v1alpha1"
	"bootlace/controller/plan/status"
)

const (
	source = "bootlace"
	// backlog is two events for each node of the largest cluster.
	backlog        = 10_000
	workers        = 16
	requestTimeout = 15 * time.Second
	// maxInstance is the most bytes that the API server takes for the sender's name.
	maxInstance = 128
)

// retries last about a minute.
var retries = wait.Backoff{Duration: time.Second, Factor: 2, Jitter: 0.1, Steps: 7}

// Recorder implements rollout.Events, and sends them in the background. client-go's
// recorder keeps each event for minutes to fold repeats into it, and drops those of a
// burst; ours never repeat, and come in bursts of thousands.
type Recorder struct {
	api      eventsclient.EventInterface
	instance string
	queue    chan *message
	lastNano int64
	dropped  atomic.Int64
	// unblocked has the nodes that this process cordoned, and has not seen blocked since.
	unblocked map[string]bool
}

type message struct {
	status.Event
	at                 time.Time
	regarding, related *corev1.ObjectReference
}

// NewRecorder returns a Recorder that signs with the name of its host.
func NewRecorder(api eventsclient.EventsGetter, hostname string) *Recorder {
	instance := source + "-" + hostname
	return &Recorder{
		api: api.Events(metav1.NamespaceDefault), instance: instance[:min(len(instance), maxInstance)],
		queue: make(chan *message, backlog), unblocked: map[string]bool{},
	}
}

// emit never blocks: with a full backlog, it drops the events, and the log says how many.
// related may be nil. It is not safe for concurrent use.
func (r *Recorder) emit(regarding, related metav1.Object, events ...status.Event) {
	for _, event := range events {
		// The time names the event, so it must differ from the last, however coarse the clock.
		r.lastNano = max(time.Now().UnixNano(), r.lastNano+1)
		select {
		case r.queue <- &message{event, time.Unix(0, r.lastNano), reference(regarding), reference(related)}:
		default:
			r.dropped.Add(1)
		}
	}
}

// reference is nil for no object.
func reference(object metav1.Object) *corev1.ObjectReference {
	ref := &corev1.ObjectReference{APIVersion: v1alpha1.GroupVersion.String()}
	switch object.(type) {
	case *corev1.Node:
		ref.APIVersion, ref.Kind = "v1", "Node"
	case *v1alpha1.BootcNode:
		ref.Kind = "BootcNode"
	case *v1alpha1.BootcNodePool:
		ref.Kind = "BootcNodePool"
	default:
		return nil
	}
	ref.Name, ref.UID = object.GetName(), object.GetUID()
	return ref
}

// Start sends until ctx ends.
func (r *Recorder) Start(ctx context.Context) error {
	var running sync.WaitGroup
	for range workers {
		running.Go(func() {
			for {
				select {
				case <-ctx.Done():
					return
				case m := <-r.queue:
					if count := r.dropped.Swap(0); count > 0 {
						log.FromContext(ctx).Error(nil, "Dropped events, because too many were waiting to be sent", "count", count)
					}
					if err := r.send(ctx, m); err != nil && ctx.Err() == nil {
						log.FromContext(ctx).Error(err, "Could not send an event", "object", m.regarding.Name, "reason", m.Reason)
					}
				}
			}
		})
	}
	running.Wait()
	return nil
}

func (r *Recorder) send(ctx context.Context, m *message) (err error) {
	event := &eventsv1.Event{
		ObjectMeta: metav1.ObjectMeta{Name: recordutil.GenerateEventName(m.regarding.Name, m.at.UnixNano())},
		EventTime:  metav1.NewMicroTime(m.at), ReportingController: source, ReportingInstance: r.instance,
		Regarding: *m.regarding, Related: m.related,
		Type: m.Type, Reason: m.Reason, Action: m.Action, Note: m.Note,
	}
	_ = wait.ExponentialBackoffWithContext(ctx, retries, func(ctx context.Context) (bool, error) {
		ctx, cancel := context.WithTimeout(ctx, requestTimeout)
		defer cancel()
		// An attempt that seemed to fail may have succeeded, and the name stays the same.
		if _, err = r.api.Create(ctx, event, metav1.CreateOptions{}); apierrors.IsAlreadyExists(err) {
			err = nil
		}
		return err == nil || apierrors.IsForbidden(err) || apierrors.IsInvalid(err), nil
	})
	return err
}

package distribute

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/util/wait"
	apiwatch "k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"bootlace/controller/api/v1alpha1"
	"bootlace/controller/process"
)

const (
	// recheckInterval is how often a watch is restarted. The API server authorizes
	// a watch only as it starts, so this is how a lost Role is noticed.
	recheckInterval = 30 * time.Second
	requestTimeout  = 15 * time.Second
	// toleratedFailures in a row, other than refusals, go unreported, so that an
	// API server's restart does not show in every pool's status.
	toleratedFailures = 4
)

// newBackoff returns the pauses between failing calls to the API server. They stay
// short, so that a fix takes effect within seconds.
func newBackoff() wait.Backoff {
	return wait.Backoff{Duration: 200 * time.Millisecond, Factor: 2, Jitter: 0.25, Steps: 10, Cap: 4 * time.Second}
}

// watchable is one object that is read by name, so that no other object is read or
// cached and RBAC can be limited to that name.
type watchable interface {
	fmt.Stringer
	// follow observes the object, and then its changes for about recheckInterval.
	follow(ctx context.Context, observe func(*object)) error
}

// watch reports the first observation and each change, until ctx ends. With a nil error, a nil object does not exist.
func watch(ctx context.Context, log logr.Logger, w watchable, report func(*object, error)) {
	reported := "" // The object's version, or why there is none.
	backoff, failures := newBackoff(), 0
	observe := func(seen *object) {
		backoff, failures = newBackoff(), 0
		version := "absent"
		if seen != nil {
			version = seen.ResourceVersion
		}
		if version != reported {
			reported = version
			report(seen, nil)
		}
	}
	for ctx.Err() == nil {
		if err := w.follow(ctx, observe); err != nil && ctx.Err() == nil {
			failures++
			if cause := DescribeError(err); cause != reported && (failures > toleratedFailures || apierrors.IsForbidden(err)) {
				reported = cause
				log.Error(err, "Cannot watch an object", "object", w.String())
				report(nil, err)
			}
		}
		process.Sleep(ctx, backoff.Step())
	}
}

func (s store) follow(ctx context.Context, observe func(*object)) error {
	byName := func() *rest.Request {
		return s.collection(s.api.Get()).Param("fieldSelector", fields.OneTermEqualSelector("metadata.name", s.name).String())
	}
	list, err := byName().Timeout(requestTimeout).Do(ctx).Get()
	if err != nil {
		return err
	}
	items, itemsErr := meta.ExtractList(list)
	version, versionErr := meta.NewAccessor().ResourceVersion(list)
	if err := errors.Join(itemsErr, versionErr); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, wait.Jitter(recheckInterval, 0.1))
	defer cancel()
	events, err := byName().Param("watch", "true").Param("resourceVersion", version).Watch(ctx)
	if err != nil {
		return err
	}
	defer events.Stop()

	// The list counts only once the watch is open, or a Role with list but no watch would flap between good and bad.
	if len(items) == 0 {
		observe(nil)
	} else {
		observe(decode(items[0]))
	}
	for event := range events.ResultChan() {
		switch event.Type {
		case apiwatch.Added, apiwatch.Modified:
			observe(decode(event.Object))
		case apiwatch.Deleted:
			observe(nil)
		default:
			return nil // The next list shows whether anything is wrong.
		}
	}
	return nil
}

// FollowSecret reports a Secret in an allowed namespace, and each change to it, until ctx ends.
// With a nil error, a nil Secret does not exist.
func FollowSecret(ctx context.Context, api kubernetes.Interface, log logr.Logger, ref v1alpha1.SecretReference, report func(*corev1.Secret, error)) {
	watch(ctx, log, teamSecret{env{api: api}.store(secretKind, ref.Namespace, ref.Name)}, func(seen *object, err error) {
		if seen == nil {
			report(nil, err)
		} else {
			report(&corev1.Secret{ObjectMeta: seen.ObjectMeta, Data: seen.files}, nil)
		}
	})
}

// teamSecret is one whose Role may go before it does, when their namespace is deleted.
type teamSecret struct{ store }

func (s teamSecret) follow(ctx context.Context, observe func(*object)) error {
	err := s.store.follow(ctx, observe)
	if !apierrors.IsForbidden(err) {
		return err
	}
	var namespace corev1.Namespace
	lookUp := s.api.Get().Resource("namespaces").Name(s.namespace).Timeout(requestTimeout).Do(ctx).Into(&namespace)
	if !apierrors.IsNotFound(lookUp) && namespace.DeletionTimestamp == nil {
		return err
	}
	observe(nil)
	process.Sleep(ctx, newBackoff().Cap)
	return nil
}

// DescribeError describes a failed API call for a status. The text is the same from
// one attempt to the next, and quotes no content.
func DescribeError(err error) string {
	var status apierrors.APIStatus
	switch {
	case errors.As(err, new(publishError)):
		return err.Error()
	case apierrors.IsForbidden(err):
		return "the API server forbids it"
	case errors.As(err, &status):
		return fmt.Sprintf("the API server answers %d %s", status.Status().Code, cmp.Or(status.Status().Reason, "Error"))
	default:
		return "the API server does not answer"
	}
}

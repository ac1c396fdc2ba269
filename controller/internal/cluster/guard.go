package cluster

import (
	"context"
	"time"

	"github.com/go-logr/logr"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1apply "k8s.io/client-go/applyconfigurations/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const (
	// guardName is also that of the chart's pre-delete hook: see templates/uninstall.yaml.
	guardName  = "bootc-uninstall-guard"
	guardRetry = 5 * time.Second
)

// guardState is what is known of that ConfigMap.
type guardState struct {
	known, exists bool
	retryAt       time.Time
}

// Guard keeps a ConfigMap for as long as Bootlace is in use. Helm must delete it before it
// uninstalls, and a policy lets only the controller do that.
func (s *Store) Guard(ctx context.Context, inUse bool) (again time.Time) {
	if s.guard.known && s.guard.exists == inUse {
		return time.Time{}
	}
	if time.Now().Before(s.guard.retryAt) {
		return s.guard.retryAt
	}
	s.guard = guardState{known: true, exists: inUse}
	if err := s.writeGuard(ctx, inUse); err != nil && ctx.Err() == nil {
		logr.FromContextOrDiscard(ctx).Error(err, "Could not update the guard against an uninstall", "configMap", guardName)
		s.guard = guardState{retryAt: time.Now().Add(guardRetry)}
	}
	return s.guard.retryAt
}

// writeGuard looks first, so that a controller that starts has nothing to write.
func (s *Store) writeGuard(ctx context.Context, inUse bool) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	configMaps := s.core.ConfigMaps(s.namespace)
	_, err := configMaps.Get(ctx, guardName, metav1.GetOptions{})
	switch {
	case inUse && apierrors.IsNotFound(err):
		_, err = configMaps.Apply(ctx, corev1apply.ConfigMap(guardName, s.namespace), metav1.ApplyOptions{FieldManager: "bootlace"})
		return err
	case !inUse && err == nil:
		err = configMaps.Delete(ctx, guardName, metav1.DeleteOptions{})
	}
	return client.IgnoreNotFound(err)
}

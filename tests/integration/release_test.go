package integration

import (
	"slices"
	"sync"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"

	"bootlace/hack/chart"
	"bootlace/tests/framework/sandbox"
)

// The helpers in this file need a private scene. What they change is undone when the test ends.

const controllerName = "bootlace-controller"

// upgrade runs helm upgrade with other values. undo goes back to the usual ones early.
func (s *scene) upgrade(edit func(*chart.Values)) (undo func()) {
	s.t.Helper()
	values := s.values
	values.Controller.ExtraArgs = slices.Clone(values.Controller.ExtraArgs)
	edit(&values)
	undo = sync.OnceFunc(func() { assert.NoError(s.t, s.Upgrade(s.ctx, s.values)) })
	s.t.Cleanup(undo)
	require.NoError(s.t, s.Upgrade(s.ctx, values))
	return undo
}

// addControllerArgs restarts the controller with more flags. It costs far less than upgrade.
func (s *scene) addControllerArgs(args ...string) {
	s.t.Helper()
	s.editController(func(spec *appsv1.DeploymentSpec) {
		container := &spec.Template.Spec.Containers[0]
		container.Args = append(container.Args, args...)
	})
}

func (s *scene) scaleController(replicas int32) {
	s.t.Helper()
	s.editController(func(spec *appsv1.DeploymentSpec) { spec.Replicas = &replicas })
}

func (s *scene) editController(edit func(*appsv1.DeploymentSpec)) {
	s.t.Helper()
	deployment := func() *appsv1.Deployment { return read[appsv1.Deployment](s, sandbox.Namespace, controllerName) }
	apply := func(edit func(*appsv1.DeploymentSpec)) {
		update(s, sandbox.Namespace, controllerName, func(object *appsv1.Deployment) { edit(&object.Spec) })
		s.eventually("the controller's Deployment is rolled out", func() bool {
			object := deployment()
			return object.Status.ObservedGeneration == object.Generation
		})
	}
	before := deployment().Spec
	s.t.Cleanup(func() { apply(func(spec *appsv1.DeploymentSpec) { *spec = before }) })
	apply(edit)
}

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

// The helpers in this file need a private fixture. What they change is undone when the test ends.

const controllerName = "bootlace-controller"

// upgrade runs helm upgrade with other values. undo goes back to the usual ones early.
func (f *fixture) upgrade(edit func(*chart.Values)) (undo func()) {
	f.t.Helper()
	values := f.values
	values.Controller.ExtraArgs = slices.Clone(values.Controller.ExtraArgs)
	edit(&values)
	undo = sync.OnceFunc(func() { assert.NoError(f.t, f.Upgrade(f.ctx, f.values)) })
	f.t.Cleanup(undo)
	require.NoError(f.t, f.Upgrade(f.ctx, values))
	return undo
}

// addControllerArgs restarts the controller with more flags. It costs far less than upgrade.
func (f *fixture) addControllerArgs(args ...string) {
	f.t.Helper()
	f.editController(func(spec *appsv1.DeploymentSpec) {
		container := &spec.Template.Spec.Containers[0]
		container.Args = append(container.Args, args...)
	})
}

func (f *fixture) scaleController(replicas int32) {
	f.t.Helper()
	f.editController(func(spec *appsv1.DeploymentSpec) { spec.Replicas = &replicas })
}

func (f *fixture) editController(edit func(*appsv1.DeploymentSpec)) {
	f.t.Helper()
	deployment := func() *appsv1.Deployment { return read[appsv1.Deployment](f, sandbox.Namespace, controllerName) }
	apply := func(edit func(*appsv1.DeploymentSpec)) {
		update(f, sandbox.Namespace, controllerName, func(object *appsv1.Deployment) { edit(&object.Spec) })
		f.eventually("the controller's Deployment is rolled out", func() bool {
			object := deployment()
			return object.Status.ObservedGeneration == object.Generation
		})
	}
	before := deployment().Spec
	f.t.Cleanup(func() { apply(func(spec *appsv1.DeploymentSpec) { *spec = before }) })
	apply(edit)
}

package plan

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"bootlace/controller/api/v1alpha1"
)

// The rules in this file are for a pool that a later release has served. Going back to
// this one brings this release's CRD, and the API server then drops all other fields unseen.

// specField is a field of a pool's spec. A group has inner fields, in the order of its struct.
type specField struct {
	path  string
	inner []specField
}

var wholeSpec = fieldOf(reflect.TypeFor[v1alpha1.BootcNodePoolSpec](), "spec")

func fieldOf(kind reflect.Type, path string) specField {
	if kind.Kind() == reflect.Pointer || kind.Kind() == reflect.Slice {
		return fieldOf(kind.Elem(), path)
	}
	f := specField{path: path}
	if kind.Kind() == reflect.Struct && kind.PkgPath() == reflect.TypeFor[v1alpha1.RolloutSpec]().PkgPath() {
		for field := range kind.Fields() {
			name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
			f.inner = append(f.inner, fieldOf(field.Type, path+"."+name))
		}
	}
	return f
}

func (f specField) hasLeaf(path string) bool {
	return f.inner == nil && f.path == path || slices.ContainsFunc(f.inner, func(inner specField) bool { return inner.hasLeaf(path) })
}

// addSet appends the paths of the leaves that are not zero in value.
func (f specField) addSet(paths []string, value reflect.Value) []string {
	switch {
	case value.IsZero():
	case value.Kind() == reflect.Pointer:
		return f.addSet(paths, value.Elem())
	case value.Kind() == reflect.Slice:
		for i := range value.Len() {
			paths = f.addSet(paths, value.Index(i))
		}
	case f.inner != nil:
		for i, inner := range f.inner {
			paths = inner.addSet(paths, value.Field(i))
		}
	case !slices.Contains(paths, f.path):
		return append(paths, f.path)
	}
	return paths
}

// fieldsInUse returns the fields that the spec sets, and after them those that it has lost.
// One that this release knows is lost if it went with no edit. Any other is, until a retry.
func (p *pool) fieldsInUse() []string {
	status, spec := &p.Object.Status, *p.spec
	spec.Rollout.Paused = false // An annotation sets and clears it with no edit.
	fields := wholeSpec.addSet(nil, reflect.ValueOf(spec))
	edited := status.ObservedGeneration != p.Object.Generation
	for _, field := range status.SpecFields {
		if !slices.Contains(fields, field) && p.retry == status.LastHandledRetry && (!edited || !wholeSpec.hasLeaf(field)) {
			fields, p.lost = append(fields, field), append(p.lost, field)
		}
	}
	return fields
}

func lostFields(p *pool, _ *Snapshot) string {
	if len(p.lost) == 0 {
		return ""
	}
	return "the pool used " + strings.Join(p.lost, ", ") + ", which the CRD of an older release has dropped. " +
		"Upgrade Bootlace and apply the pool again, or go on without: kubectl bootlace retry " + p.name
}

// unknownChoice finds a value that a later release has added to a field that this one knows.
func unknownChoice(p *pool, _ *Snapshot) string {
	rollout, drain := &p.spec.Rollout, &p.spec.Disruption.Drain
	return cmp.Or(
		oneOf("image.approval", cmp.Or(p.spec.Image, &v1alpha1.ImageSpec{}).Approval, v1alpha1.ApprovalAutomatic, v1alpha1.ApprovalManual),
		oneOf("globalPullSecret.kubeletRestart", p.spec.GlobalPullSecret.KubeletRestart,
			v1alpha1.KubeletRestartAuto, v1alpha1.KubeletRestartRolling, v1alpha1.KubeletRestartNever),
		oneOf("rollout.onFailure", rollout.OnFailure, v1alpha1.Halt, v1alpha1.RollBack),
		oneOf("rollout.healthGate.mode", rollout.HealthGate.Mode, v1alpha1.HealthGatePods, v1alpha1.HealthGateNodeReady),
		oneOf("disruption.rebootPolicy", p.spec.Disruption.RebootPolicy, v1alpha1.RebootOnly, v1alpha1.AllowSoftReboot),
		oneOf("disruption.drain.mode", drain.Mode, v1alpha1.DrainEvict, v1alpha1.DrainNone),
		oneOf("disruption.drain.onBlocked", drain.OnBlocked, v1alpha1.BlockedWait, v1alpha1.BlockedSkip, v1alpha1.BlockedForce),
	)
}

func oneOf[T ~string](field string, value T, known ...T) string {
	if value == "" || slices.Contains(known, value) {
		return ""
	}
	return fmt.Sprintf("spec.%s: this release does not know %q. Upgrade Bootlace, or use one of %v", field, value, known)
}

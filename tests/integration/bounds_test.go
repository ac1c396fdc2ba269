package integration

import (
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"bootlace/controller/api/v1alpha1"
)

var extremesSeed = flag.Uint64("extremes-seed", 1, "the seed of the objects that are made from the CRDs' schemas")

func TestABoundThatIsTakenOffAnyFieldIsMissed(t *testing.T) {
	for _, plural := range []string{"bootcnodepools", "bootcnodes"} {
		spec, status := readSchemas(t, plural)
		for _, p := range slices.Concat(parts(spec.path, spec.schema), parts(status.path, status.schema)) {
			require.True(t, p.bounded(), "%s of %s has no bound", p.path, plural)
			for _, takeOff := range []func(*schema){
				func(s *schema) { s.Minimum = nil }, func(s *schema) { s.Maximum = nil }, func(s *schema) { s.Enum = nil },
				func(s *schema) { s.MaxLength = nil }, func(s *schema) { s.MaxItems = nil }, func(s *schema) { s.MaxProperties = nil },
			} {
				loosened := part{p.path, p.DeepCopy()}
				if takeOff(loosened.schema); !reflect.DeepEqual(loosened.schema, p.schema) {
					assert.False(t, loosened.bounded(), "%s of %s", p.path, plural)
				}
			}
		}
	}
}

// extremist writes one half of one kind of object.
type extremist struct {
	f *fixture
	part
	// accepted has, by path, the extremes that the API server takes.
	accepted map[string][]jsonValue
}

// newExtremist tries each extreme of each field alone, in a dry run on the object. Whatever is accepted must fit its Go type.
func newExtremist[T any](f *fixture, half part, object *unstructured.Unstructured) *extremist {
	x := &extremist{f, half, map[string][]jsonValue{}}
	dry := client.NewDryRunClient(f.Client)
	require.NoError(f.t, x.write(dry, object.DeepCopy(), nil), "some field needs an entry in ordinary")
	for _, p := range parts(half.path, half.schema) {
		require.True(f.t, p.bounded(), "%s has no bound", p.path)
		for _, value := range p.extremes() {
			stored := object.DeepCopy()
			if err := x.write(dry, stored, map[string]jsonValue{p.path: value}); !apierrors.IsInvalid(err) {
				require.NoError(f.t, err)
				text, err := stored.MarshalJSON()
				require.NoError(f.t, errors.Join(err, json.Unmarshal(text, new(T))), "%s: %.50v", p.path, value)
				x.accepted[p.path] = append(x.accepted[p.path], value)
			}
		}
	}
	return x
}

func (x *extremist) write(api client.Client, object *unstructured.Unstructured, choices map[string]jsonValue) error {
	value := x.generate(choices).(map[string]jsonValue)
	if uid, has, _ := unstructured.NestedString(object.Object, "spec", "nodeUID"); has && x.path == "spec" {
		value["nodeUID"] = uid // It is immutable.
	}
	text, err := json.Marshal([]map[string]jsonValue{{"op": "add", "path": "/" + x.path, "value": value}})
	require.NoError(x.f.t, err)
	if patch := client.RawPatch(types.JSONPatchType, text); x.path == "spec" {
		return api.Patch(x.f.ctx, object, patch)
	}
	return api.Status().Patch(x.f.ctx, object, client.RawPatch(types.JSONPatchType, text))
}

// store gives the object extremes in all fields but the spared: in round 0 the greatest, in round 1 the least, and then at random.
// A choice that a rule across fields or the object's size forbids is left out.
func (x *extremist) store(object *unstructured.Unstructured, round int, random *rand.Rand, spared ...string) {
	choices := map[string]jsonValue{}
	for _, path := range slices.Sorted(maps.Keys(x.accepted)) {
		values := x.accepted[path]
		if !slices.ContainsFunc(spared, func(prefix string) bool { return strings.HasPrefix(path, prefix) }) {
			choices[path] = values[[]int{0, len(values) - 1, random.IntN(len(values))}[min(round, 2)]]
		}
	}
	// Lists within lists, each at its longest, would outgrow any object.
	maps.DeleteFunc(choices, func(path string, _ jsonValue) bool { return strings.HasSuffix(path, "[].values") })
	for err := x.write(x.f.Client, object, choices); err != nil; err = x.write(x.f.Client, object, choices) {
		if isTooLarge(err) {
			delete(choices, largest(choices))
			continue
		}
		causes, isStatus := errors.AsType[*apierrors.StatusError](err)
		require.True(x.f.t, isStatus && apierrors.IsInvalid(err), "%.500v", err)
		field := regexp.MustCompile(`\[\d+\]`).ReplaceAllString(causes.ErrStatus.Details.Causes[0].Field, "[]")
		if field == "spec" {
			field = "spec.rollout.drainTimeoutSeconds"
		}
		before := len(choices)
		maps.DeleteFunc(choices, func(path string, _ jsonValue) bool { return strings.HasPrefix(path, field) })
		require.Less(x.f.t, len(choices), before, "%.500v", err)
	}
}

func isTooLarge(err error) bool {
	return regexp.MustCompile("larger than max|too large").MatchString(err.Error()) // Etcd's two refusals have no status code.
}

// largest returns the path of the longest list.
func largest(choices map[string]jsonValue) string {
	return slices.MaxFunc(slices.Sorted(maps.Keys(choices)), func(a, b string) int { return len(fmt.Sprint(choices[a])) - len(fmt.Sprint(choices[b])) })
}

func (f *fixture) asJSON(object client.Object, kind string) *unstructured.Unstructured {
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(object)
	require.NoError(f.t, err)
	converted := &unstructured.Unstructured{Object: content}
	converted.SetGroupVersionKind(v1alpha1.GroupVersion.WithKind(kind))
	return converted
}

func TestNoAcceptedValueHoldsUpAnotherPool(t *testing.T) {
	const wildPools, wildNodes = 12, 6
	f, random := newPrivateFixture(t), rand.New(rand.NewPCG(*extremesSeed, 0))
	f.addNodes(2)
	image := f.push("2.0")

	// These Nodes have no kubelet, and the test reports for their daemons.
	wild := map[string]string{"test.example/wild": f.name}
	owner := f.createPool(selecting(wild))
	var reports []*unstructured.Unstructured
	for i := range wildNodes {
		node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("wild-", i), Labels: wild}}
		f.create(node)
		f.eventually("it has a BootcNode", func() bool { return read[v1alpha1.BootcNode](f, "", node.Name) != nil })
		reports = append(reports, f.asJSON(read[v1alpha1.BootcNode](f, "", node.Name), "BootcNode"))
	}
	poolSpec, poolStatus := readSchemas(t, "bootcnodepools")
	nodeSpec, nodeStatus := readSchemas(t, "bootcnodes")
	specs := newExtremist[v1alpha1.BootcNodePool](f, poolSpec, f.asJSON(owner.object(), "BootcNodePool"))
	daemons := newExtremist[v1alpha1.BootcNode](f, nodeStatus, reports[0])
	newExtremist[v1alpha1.BootcNodePool](f, poolStatus, f.asJSON(owner.object(), "BootcNodePool"))
	newExtremist[v1alpha1.BootcNode](f, nodeSpec, reports[0])

	for round, report := range reports {
		daemons.store(report, round, random)
	}
	for round := range wildPools {
		p := f.createPool(selecting(wild), withoutImage)
		specs.store(f.asJSON(p.object(), "BootcNodePool"), round, random)
	}
	// Those are all invalid for some name in them. These reach the rest of the planner.
	for round := range wildPools {
		p := f.pools[0]
		if round > 0 {
			p = f.createPool(selecting(wild))
		}
		valid := p.object().Spec
		specs.store(f.asJSON(p.object(), "BootcNodePool"), round, random, "spec.nodeSelector", "spec.image", "spec.hooks", "spec.rollout.after", "spec.pullSecretRef")
		p.set(func(spec *v1alpha1.BootcNodePoolSpec) {
			spec.NodeSelector, spec.Image, spec.PullSecretRef, spec.Hooks, spec.Rollout.After = valid.NodeSelector, valid.Image, valid.PullSecretRef, valid.Hooks, nil
			spec.Disruption.Drain.WaitFor, spec.Rollout.Canary.NodeSelector = nil, nil
			// Go would leave the earliest of all times out.
			spec.Rollout.Freezes = slices.DeleteFunc(spec.Rollout.Freezes, func(freeze v1alpha1.Freeze) bool { return freeze.From.IsZero() })
		})
	}

	healthy := f.createPool()
	healthy.awaitDeployed(image)
	f.requireOneRebootEach("2.0")
	for _, p := range f.pools {
		p.awaitStatus("has a status", func(v1alpha1.BootcNodePoolStatus) bool { return true })
	}
	assert.Contains(t, f.mustRunPlugin("status"), "more, at worst")
	assert.Contains(t, f.mustRunPlugin("status", "-o", "json"), healthy.name)
	f.settledWrites()
	assert.NotRegexp(t, "A pass failed|Could not update a pool|Could not advance", f.Controller().Log.String()[f.logStart:])
}

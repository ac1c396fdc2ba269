package integration

import (
	"context"
	"crypto/rand"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"bootlace/tests/framework/fixtures"
	"bootlace/tests/framework/fixtures/osimage"
	"bootlace/tests/framework/invariants"
	"bootlace/tests/framework/sandbox"
)

const (
	// timeout is how long a test waits for what should happen. It is for loaded machines.
	timeout = 90 * time.Second
	// quietPeriod is how long a test watches for what should not.
	quietPeriod = 1500 * time.Millisecond

	fixtureLabel = "test.example/fixture"
	oldVersion   = "1.0"
)

var (
	fixtureCount atomic.Int32
	fixtureName  = regexp.MustCompile(`\bf\d{3}\b`)
)

// fixture is one test's part of a cluster: its own nodes, pools, private repository
// and pull secret, whose names all begin with the fixture's. When the test ends,
// the fixture's whole history is checked against the promises.
type fixture struct {
	*cluster
	t    *testing.T
	ctx  context.Context
	name string

	repository *sandbox.Repository
	// secret has the repository's password.
	secret *corev1.Secret
	// rules say what the promises allow here: by default one node out, and no stray reboot.
	rules invariants.Rules

	nodes     []*node
	pools     []*pool
	objects   []client.Object
	passwords []string
	// logStart is how much the controller had logged before the fixture.
	logStart int
}

// newFixture makes the test a parallel one, in a cluster that it shares with others.
func newFixture(t *testing.T) *fixture {
	t.Helper()
	t.Parallel()
	f := newFixtureIn(t, takeCluster(t, shared))
	t.Cleanup(func() {
		assert.Empty(t, f.Controller().Refusals(), "the chart's RBAC lacks what the controller asked for")
	})
	return f
}

// newPrivateFixture is newFixture with a cluster to itself, so that the test may kill
// the controller, upgrade the chart or tamper with what all pools share.
func newPrivateFixture(t *testing.T) *fixture {
	t.Helper()
	t.Parallel()
	return newFixtureIn(t, takeCluster(t, private))
}

func newFixtureIn(t *testing.T, c *cluster) *fixture {
	t.Helper()
	f := &fixture{
		cluster: c, t: t, ctx: context.WithoutCancel(t.Context()),
		name:  fmt.Sprintf("f%03d", fixtureCount.Add(1)),
		rules: invariants.Rules{StrayReboots: map[string]int{}, Excused: map[string][]invariants.Kind{}},
	}
	f.logStart = len(f.Controller().Log.String())
	t.Cleanup(f.finish)
	f.repository = f.Registry.Repository(f.name + "/os")
	f.secret = fixtures.PullSecret(allowedNamespace, f.name, f.newPassword())
	f.create(f.secret)
	return f
}

// newPassword changes the repository's password, and returns a Docker config with it.
func (f *fixture) newPassword() []byte {
	f.passwords = append(f.passwords, rand.Text())
	return f.repository.SetPassword(f.passwords[len(f.passwords)-1])
}

// push moves the tag "stable" to a sound image.
func (f *fixture) push(version string) osimage.Pushed {
	f.t.Helper()
	return f.pushImage(osimage.Spec{Version: version})
}

// pushImage moves the tag "stable" to an image, or to an index of several.
func (f *fixture) pushImage(specs ...osimage.Spec) osimage.Pushed {
	f.t.Helper()
	pushed, err := f.repository.Push(f.ctx, "stable", specs...)
	require.NoError(f.t, err)
	return pushed
}

// create makes an object, which is deleted when the test ends.
func (f *fixture) create(object client.Object) {
	f.t.Helper()
	require.NoError(f.t, f.Client.Create(f.ctx, object))
	f.objects = append(f.objects, object)
}

func (f *fixture) remove(object client.Object) {
	f.t.Helper()
	require.NoError(f.t, f.Client.Delete(f.ctx, object, inBackground))
}

// inBackground is the default for all but Jobs, which would wait for a garbage collector.
var inBackground = client.PropagationPolicy(metav1.DeletePropagationBackground)

// object is a pointer to an API type.
type object[T any] interface {
	*T
	client.Object
}

// read returns an object as it is now, or nil if it does not exist.
func read[T any, P object[T]](f *fixture, namespace, name string) P {
	f.t.Helper()
	found := P(new(T))
	err := f.Client.Get(f.ctx, client.ObjectKey{Namespace: namespace, Name: name}, found)
	if apierrors.IsNotFound(err) {
		return nil
	}
	require.NoError(f.t, err)
	return found
}

// update edits an object that exists.
func update[T any, P object[T]](f *fixture, namespace, name string, edit func(P)) {
	f.t.Helper()
	backoff := retry.DefaultRetry
	backoff.Steps = 50
	require.NoError(f.t, retry.RetryOnConflict(backoff, func() error {
		current := read[T, P](f, namespace, name)
		require.NotNil(f.t, current, "%s does not exist", name)
		edit(current)
		return f.Client.Update(f.ctx, current)
	}))
}

// eventually waits for a condition, and ends the test if it does not come.
func (f *fixture) eventually(what string, holds func() bool) {
	f.t.Helper()
	deadline := time.Now().Add(timeout)
	for pause := 20 * time.Millisecond; !holds(); pause = min(pause*3/2, 200*time.Millisecond) {
		if time.Now().After(deadline) {
			f.t.Fatalf("still not so after %s: %s", timeout, what)
		}
		time.Sleep(pause)
	}
}

// consistently ends the test unless a condition holds for a while. It is for what a timer, a
// worker or a daemon could break; otherwise take holdsThroughPasses.
func (f *fixture) consistently(what string, holds func() bool) {
	f.t.Helper()
	for range 6 {
		time.Sleep(quietPeriod / 6)
		if !holds() {
			f.t.Fatalf("no longer so: %s", what)
		}
	}
}

// kubectl runs the real program, and returns all its output.
func (f *fixture) kubectl(args ...string) (string, error) {
	return f.Kubectl(f.ctx, args...)
}

// events returns the Events about the fixture's objects.
func (f *fixture) events() []corev1.Event {
	f.t.Helper()
	var events corev1.EventList
	require.NoError(f.t, f.Client.List(f.ctx, &events))
	return slices.DeleteFunc(events.Items, func(event corev1.Event) bool { return !f.owns(event.InvolvedObject.Name) })
}

func (f *fixture) owns(name string) bool {
	return name == f.name || strings.HasPrefix(name, f.name+"-")
}

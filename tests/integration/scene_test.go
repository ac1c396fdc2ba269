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
	// patience is how long a test waits for what should happen. It is for loaded machines.
	patience = 90 * time.Second
	// stillness is how long a test watches for what should not.
	stillness = 1500 * time.Millisecond

	sceneLabel = "test.example/scene"
	oldVersion = "1.0"
)

var (
	sceneCount atomic.Int32
	sceneName  = regexp.MustCompile(`\bs\d{3}\b`)
)

// scene is one test's part of a cluster: its own nodes, pools, private repository
// and pull secret, whose names all begin with the scene's. When the test ends,
// the scene's whole history is checked against the promises.
type scene struct {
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
	// logStart is how much the controller had logged before the scene.
	logStart int
}

// newScene makes the test a parallel one, in a cluster that it shares with others.
func newScene(t *testing.T) *scene {
	t.Helper()
	t.Parallel()
	s := setScene(t, shared)
	t.Cleanup(func() {
		assert.Empty(t, s.Controller().Refusals(), "the chart's RBAC lacks what the controller asked for")
	})
	return s
}

// newPrivateScene is newScene with a cluster to itself, so that the test may kill
// the controller, upgrade the chart or tamper with what all pools share.
func newPrivateScene(t *testing.T) *scene {
	t.Helper()
	t.Parallel()
	return setScene(t, private)
}

func setScene(t *testing.T, lender chan *cluster) *scene {
	t.Helper()
	s := &scene{
		cluster: borrow(t, lender), t: t, ctx: context.WithoutCancel(t.Context()),
		name:  fmt.Sprintf("s%03d", sceneCount.Add(1)),
		rules: invariants.Rules{StrayReboots: map[string]int{}, Excused: map[string][]invariants.Kind{}},
	}
	s.logStart = len(s.Controller().Log.String())
	t.Cleanup(s.finish)
	s.repository = s.Registry.Repository(s.name + "/os")
	s.secret = fixtures.PullSecret(allowedNamespace, s.name, s.newPassword())
	s.create(s.secret)
	return s
}

// newPassword changes the repository's password, and returns a Docker config with it.
func (s *scene) newPassword() []byte {
	s.passwords = append(s.passwords, rand.Text())
	return s.repository.SetPassword(s.passwords[len(s.passwords)-1])
}

// push moves the tag "stable" to a sound image.
func (s *scene) push(version string) osimage.Pushed {
	s.t.Helper()
	return s.pushImage(osimage.Spec{Version: version})
}

// pushImage moves the tag "stable" to an image, or to an index of several.
func (s *scene) pushImage(specs ...osimage.Spec) osimage.Pushed {
	s.t.Helper()
	pushed, err := s.repository.Push(s.ctx, "stable", specs...)
	require.NoError(s.t, err)
	return pushed
}

// create makes an object, which is deleted when the test ends.
func (s *scene) create(object client.Object) {
	s.t.Helper()
	require.NoError(s.t, s.Client.Create(s.ctx, object))
	s.objects = append(s.objects, object)
}

func (s *scene) remove(object client.Object) {
	s.t.Helper()
	require.NoError(s.t, s.Client.Delete(s.ctx, object, inBackground))
}

// inBackground is the default for all but Jobs, which would wait for a garbage collector.
var inBackground = client.PropagationPolicy(metav1.DeletePropagationBackground)

// object is a pointer to an API type.
type object[T any] interface {
	*T
	client.Object
}

// read returns an object as it is now, or nil if it does not exist.
func read[T any, P object[T]](s *scene, namespace, name string) P {
	s.t.Helper()
	found := P(new(T))
	err := s.Client.Get(s.ctx, client.ObjectKey{Namespace: namespace, Name: name}, found)
	if apierrors.IsNotFound(err) {
		return nil
	}
	require.NoError(s.t, err)
	return found
}

// update edits an object that exists.
func update[T any, P object[T]](s *scene, namespace, name string, edit func(P)) {
	s.t.Helper()
	backoff := retry.DefaultRetry
	backoff.Steps = 50
	require.NoError(s.t, retry.RetryOnConflict(backoff, func() error {
		current := read[T, P](s, namespace, name)
		require.NotNil(s.t, current, "%s does not exist", name)
		edit(current)
		return s.Client.Update(s.ctx, current)
	}))
}

// eventually waits for a condition, and ends the test if it does not come.
func (s *scene) eventually(what string, holds func() bool) {
	s.t.Helper()
	deadline := time.Now().Add(patience)
	for pause := 20 * time.Millisecond; !holds(); pause = min(pause*3/2, 200*time.Millisecond) {
		if time.Now().After(deadline) {
			s.t.Fatalf("still not so after %s: %s", patience, what)
		}
		time.Sleep(pause)
	}
}

// consistently ends the test unless a condition holds for a while.
func (s *scene) consistently(what string, holds func() bool) {
	s.t.Helper()
	for range 6 {
		time.Sleep(stillness / 6)
		if !holds() {
			s.t.Fatalf("no longer so: %s", what)
		}
	}
}

// kubectl runs the real program, and returns all its output.
func (s *scene) kubectl(args ...string) (string, error) {
	return s.Kubectl(s.ctx, args...)
}

// events returns the Events about the scene's objects.
func (s *scene) events() []corev1.Event {
	s.t.Helper()
	var events corev1.EventList
	require.NoError(s.t, s.Client.List(s.ctx, &events))
	return slices.DeleteFunc(events.Items, func(event corev1.Event) bool { return !s.owns(event.InvolvedObject.Name) })
}

func (s *scene) owns(name string) bool { return name == s.name || strings.HasPrefix(name, s.name+"-") }

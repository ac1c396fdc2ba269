package events

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-logr/logr"
	"github.com/go-logr/logr/funcr"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	eventsclient "k8s.io/client-go/kubernetes/typed/events/v1"

	"bootlace/controller/plan/status"
)

// server stores events, and can lose its answers.
type server struct {
	eventsclient.EventInterface
	answer func(attempt int) error

	mu       sync.Mutex
	attempts int
	stored   map[string]bool
	logged   []string
}

func (s *server) Events(string) eventsclient.EventInterface { return s }

func (s *server) Create(_ context.Context, event *eventsv1.Event, _ metav1.CreateOptions) (*eventsv1.Event, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.attempts++
	if err := s.answer(s.attempts); err != nil || !s.stored[event.Name] {
		s.stored[event.Name] = true
		return event, err
	}
	return nil, apierrors.NewAlreadyExists(eventsv1.Resource("events"), event.Name)
}

func (s *server) log(_, line string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.logged = append(s.logged, line)
}

// emitAll has a burst of events about one object sent, and waits until all is quiet.
func emitAll(t *testing.T, object string, count int, answer func(attempt int) error) *server {
	api := &server{answer: answer, stored: map[string]bool{}}
	synctest.Test(t, func(t *testing.T) {
		recorder := NewRecorder(api, "host")
		recorder.emit(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: object}}, nil, make([]status.Event, count)...)
		ctx := logr.NewContext(t.Context(), funcr.New(api.log, funcr.Options{}))
		go func() { assert.NoError(t, recorder.Start(ctx)) }()
		time.Sleep(time.Hour)
	})
	return api
}

func sound(int) error { return nil }

func TestABurstIsSentWholeUpToTheBacklog(t *testing.T) {
	api := emitAll(t, "n1", backlog, sound)
	assert.Len(t, api.stored, backlog)
	assert.Empty(t, api.logged)
}

func TestEventsPastTheBacklogAreCountedInTheLog(t *testing.T) {
	api := emitAll(t, "n1", backlog+3, sound)
	assert.Len(t, api.stored, backlog)
	require.Len(t, api.logged, 1)
	assert.Contains(t, api.logged[0], `"count"=3`)
}

func TestAnEventWhoseAnswerWasLostIsStoredOnce(t *testing.T) {
	api := emitAll(t, "n1", 1, func(attempt int) error {
		if attempt == 1 {
			return errors.New("connection reset")
		}
		return nil
	})
	assert.Equal(t, 2, api.attempts)
	assert.Len(t, api.stored, 1)
}

func TestRetriesEnd(t *testing.T) {
	for want, err := range map[int]error{
		retries.Steps: errors.New("connection refused"),
		1:             apierrors.NewForbidden(eventsv1.Resource("events"), "", errors.New("no Role")),
	} {
		assert.Equal(t, want, emitAll(t, "n1", 1, func(int) error { return err }).attempts, fmt.Sprint(err))
	}
}

func TestTheLongestNodeNameGivesValidEventNames(t *testing.T) {
	stored := emitAll(t, strings.Repeat("n", validation.DNS1123SubdomainMaxLength), 2, sound).stored
	assert.Len(t, stored, 2)
	for name := range stored {
		assert.Empty(t, validation.IsDNS1123Subdomain(name))
	}
}

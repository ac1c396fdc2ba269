// Package notify tells people what their pools do. A message is sent at most once by
// each change of a status, and nothing here can hold up a rollout.
package notify

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"bootlace/controller/api/v1alpha1"
	"bootlace/controller/internal/notify/wire"
	"bootlace/controller/plan/status"
)

const (
	// backlog is how many messages may wait for one receiver.
	backlog = 100
	// quietTime keeps a pool whose stall comes and goes from filling a chat room.
	quietTime = time.Hour
	// farewellTime is for what is left to send when the controller stops.
	farewellTime = 3 * time.Second
)

// retries last about half an hour.
var retries = wait.Backoff{Duration: 2 * time.Second, Factor: 2, Jitter: 0.1, Steps: 11}

// Config is what a Notifier works with.
type Config struct {
	Log    logr.Logger
	Events []v1alpha1.Occasion
	Send   Send
	// Route returns an error while the way is not known.
	Route func() (Route, error)
	// Follow reports the Secret and each change to it, until ctx ends. With a nil error, a nil Secret does not exist.
	Follow func(ctx context.Context, report func(*corev1.Secret, error))
	// Tested is given the outcome of a test, by receiver.
	Tested func(ctx context.Context, id string, outcomes []Outcome)
	// Failing is told, by a receiver's name, whether its last attempt failed, and Dropped of each message that is given up.
	Failing func(map[string]bool)
	Dropped func()
}

// Notifier is safe for concurrent use.
type Notifier struct {
	Config
	inbox chan wire.Message

	mu sync.Mutex
	// stalls has when each pool last told of one.
	stalls  map[string]time.Time
	failing map[string]bool
}

// New returns a Notifier that keeps its messages until it is started.
func New(config Config) *Notifier {
	return &Notifier{Config: config, inbox: make(chan wire.Message, backlog), stalls: map[string]time.Time{}, failing: map[string]bool{}}
}

// StatusChanged never blocks.
func (n *Notifier) StatusChanged(before, after *v1alpha1.BootcNodePool) {
	for _, news := range status.NewsOf(after.Name, &before.Status, &after.Status) {
		if slices.Contains(n.Events, news.Occasion) && !n.repeats(news) {
			n.put(n.inbox, messageOf(news))
		}
	}
}

func (n *Notifier) repeats(news status.News) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	maps.DeleteFunc(n.stalls, func(_ string, told time.Time) bool { return time.Since(told) > quietTime })
	if news.Occasion != v1alpha1.OnStall {
		return false
	}
	key := news.Pool + " " + news.Text
	_, told := n.stalls[key]
	if !told {
		n.stalls[key] = time.Now()
	}
	return told
}

func (n *Notifier) put(queue chan<- wire.Message, message wire.Message) {
	select {
	case queue <- message:
	default:
		n.drop(message, "too many are waiting")
	}
}

func (n *Notifier) drop(message wire.Message, cause string) {
	n.Log.Error(nil, "Gave up a notification", "pool", message.Pool, "event", message.Event, "cause", cause)
	n.Dropped()
}

func (n *Notifier) setFailing(edit func(map[string]bool)) {
	n.mu.Lock()
	defer n.mu.Unlock()
	edit(n.failing)
	n.Failing(maps.Clone(n.failing))
}

// Start sends until ctx ends. Only the leader may call it.
func (n *Notifier) Start(ctx context.Context) error {
	sending, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer stop()
	d := &dispatcher{Notifier: n, ctx: sending, couriers: map[Receiver]*courier{}}
	changes := make(chan func())
	d.running.Go(func() {
		n.Follow(ctx, func(secret *corev1.Secret, err error) {
			select {
			case changes <- func() { d.secretChanged(secret, err) }:
			case <-ctx.Done():
			}
		})
	})
	for {
		// Messages wait in the inbox until the Secret has been read.
		var inbox <-chan wire.Message
		if d.test != nil {
			inbox = n.inbox
		}
		select {
		case change := <-changes:
			change()
		case message := <-inbox:
			d.handOut(message)
		case <-ctx.Done():
			defer time.AfterFunc(farewellTime, stop).Stop()
			d.finish()
			return nil
		}
	}
}

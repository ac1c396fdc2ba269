package notify

import (
	"context"
	"errors"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"bootlace/controller/api/v1alpha1"
	"bootlace/controller/internal/notify/wire"
)

// secretName stands for the Secret among the receivers' names. No key can have it.
const secretName = "(the Secret)"

// dispatcher keeps a courier for each receiver. Only Start's goroutine touches it.
type dispatcher struct {
	*Notifier
	ctx      context.Context //nolint:containedctx // It lives for one call of Start.
	running  sync.WaitGroup
	couriers map[Receiver]*courier
	// test is the last value of the Secret's annotation; nil until the Secret has been seen.
	test *string
}

// courier sends to one receiver, in order, so that it holds up no other.
type courier struct {
	queue chan wire.Message
	stop  context.CancelFunc
}

// secretChanged keeps the last good receivers while the Secret is broken. Deleting it removes them.
func (d *dispatcher) secretChanged(secret *corev1.Secret, err error) {
	var receivers []Receiver
	switch {
	case err != nil:
	case secret == nil:
		err, d.test = errors.New("it does not exist"), new("")
		d.setReceivers(nil)
	default:
		if receivers, err = ParseReceivers(secret.Data); err == nil {
			d.setReceivers(receivers)
		}
		// One that this leader finds there has been answered by an earlier one.
		if test := secret.Annotations[v1alpha1.TestAnnotation]; d.test != nil && *d.test != test && test != "" {
			d.running.Go(func() { d.Tested(d.ctx, test, d.sendTest(d.ctx, receivers)) })
		}
		d.test = new(secret.Annotations[v1alpha1.TestAnnotation])
	}
	if err != nil {
		d.Log.Error(err, "The Secret of the notifications is not usable")
	}
	d.setFailing(func(failing map[string]bool) { failing[secretName] = err != nil })
}

func (d *dispatcher) setReceivers(receivers []Receiver) {
	for receiver, c := range d.couriers {
		if !slices.Contains(receivers, receiver) {
			c.stop()
			delete(d.couriers, receiver)
			d.setFailing(func(failing map[string]bool) { delete(failing, receiver.Name) })
		}
	}
	for _, receiver := range receivers {
		if d.couriers[receiver] == nil {
			ctx, stop := context.WithCancel(d.ctx)
			c := &courier{make(chan wire.Message, backlog), stop}
			d.couriers[receiver] = c
			d.running.Go(func() { d.carry(ctx, receiver, c.queue) })
		}
	}
}

func (d *dispatcher) handOut(message wire.Message) {
	if len(d.couriers) == 0 {
		d.drop(message, "there is no receiver")
	}
	for _, c := range d.couriers {
		d.put(c.queue, message)
	}
}

// finish waits until all is sent, or d.ctx has ended.
func (d *dispatcher) finish() {
	for len(d.inbox) > 0 {
		d.handOut(<-d.inbox)
	}
	for _, c := range d.couriers {
		close(c.queue)
	}
	d.running.Wait()
}

func (n *Notifier) carry(ctx context.Context, to Receiver, queue <-chan wire.Message) {
	for {
		select {
		case <-ctx.Done():
			return
		case message, open := <-queue:
			if !open {
				return
			}
			if wait.ExponentialBackoffWithContext(ctx, retries, func(ctx context.Context) (bool, error) { return n.attempt(ctx, to, message) == nil, nil }) != nil {
				n.drop(message, "receiver "+to.Name+" has not taken it")
			}
		}
	}
}

func (n *Notifier) attempt(ctx context.Context, to Receiver, message wire.Message) error {
	route, err := n.Route()
	if err == nil {
		err = n.Send(ctx, wire.Request{URL: to.url, Message: message, CABundle: route.CABundle}, route.Proxy)
	}
	if err != nil && ctx.Err() == nil {
		n.Log.Error(err, "Could not send a notification", "receiver", to.Name)
	}
	n.setFailing(func(failing map[string]bool) {
		if ctx.Err() == nil { // Otherwise the receiver may have been removed.
			failing[to.Name] = err != nil
		}
	})
	return err
}

// Package trust keeps a cleaned copy of the chart's trustedCA, or of the bundle
// that OpenShift injects, in the ConfigMap that the daemons mount, and is
// that ConfigMap's only writer.
package trust

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"sync"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes"

	"bootlace/controller/api/cabundle"
	"bootlace/controller/api/pullsecret"
	"bootlace/controller/internal/publish"
	"bootlace/controller/internal/watchone"
)

// injectedKey is where OpenShift puts its bundle.
const injectedKey = "ca-bundle.crt"

// Options configures a Distributor.
type Options struct {
	// Namespace holds the source.
	Namespace string
	// DaemonNamespace holds the copy; Namespace if empty.
	DaemonNamespace string
	// DaemonServiceAccount owns the copy.
	DaemonServiceAccount string
	// ConfigMap and Key name the source.
	ConfigMap, Key string
	// InjectedConfigMap is the source if there is no ConfigMap. OpenShift fills it;
	// elsewhere it is empty or absent. With neither, the copy is empty.
	InjectedConfigMap string
}

func (o Options) sourceName() string { return cmp.Or(o.ConfigMap, o.InjectedConfigMap) }

// State is what is known of the bundle. Callers must not modify it.
type State struct {
	// Pending means that nothing is known yet, so nothing should be changed.
	// Problem may still say why.
	Pending bool
	// Hash and Bundle are of the copy as it is now: beside a Problem, the last
	// good one. They are empty if it holds no certificate.
	Hash   string
	Bundle []byte
	// Problem says why the copy may not match the source.
	Problem string
	// Warnings name the source's blocks that were left out.
	Warnings []string
}

// Distributor keeps the copy. It is safe for concurrent use.
type Distributor struct {
	client    kubernetes.Interface
	log       logr.Logger
	options   Options
	publisher *publish.Publisher
	held      *publish.Holder[source, State]
}

// source is the latest knowledge of the administrator's ConfigMap.
type source struct {
	unread   bool
	bundle   []byte
	problem  string
	warnings []string
}

// New returns a Distributor that calls changed, which must not block, after its State changes.
func New(client kubernetes.Interface, log logr.Logger, options Options, changed func()) *Distributor {
	target := publish.Target{Namespace: cmp.Or(options.DaemonNamespace, options.Namespace), Name: cabundle.ConfigMapName, ServiceAccount: options.DaemonServiceAccount}
	publisher := publish.ConfigMap(client, log, target)
	held := publish.NewHolder(publisher, source{unread: options.sourceName() != ""}, State{Pending: true}, changed)
	return &Distributor{client: client, log: log, options: options, publisher: publisher, held: held}
}

// Start keeps the copy until ctx ends. Only the leader may call it, once.
func (d *Distributor) Start(ctx context.Context) error {
	if d.options.sourceName() == cabundle.ConfigMapName {
		return fmt.Errorf("trustedCA.configMap cannot be %s, which the controller overwrites; give your ConfigMap another name", cabundle.ConfigMapName)
	}
	var watcher sync.WaitGroup
	defer watcher.Wait()
	if d.options.sourceName() != "" {
		watcher.Go(func() {
			watchone.ConfigMap(d.client, d.options.Namespace, d.options.sourceName()).Run(ctx, d.log, d.observe)
		})
	}
	d.publisher.Run(ctx, &content{held: d.held})
	return nil
}

// State returns what is known of the bundle.
func (d *Distributor) State() State { return d.held.State() }

func (d *Distributor) observe(configMap *corev1.ConfigMap, err error) {
	judged := judge(d.options, configMap, err)
	d.held.Observe(func(s *source) { *s = judged })
}

// judge turns what the watch saw into a source.
func judge(options Options, configMap *corev1.ConfigMap, err error) source {
	injected, key, role := options.ConfigMap == "", options.Key, "chart value trustedCA"
	if injected {
		key, role = injectedKey, "the cluster's injected CA bundle"
	}
	subject := fmt.Sprintf("ConfigMap %s/%s (%s)", options.Namespace, options.sourceName(), role)
	var data []byte
	var hasKey bool
	if configMap != nil {
		data, hasKey = publish.Files(configMap)[key]
	}
	switch {
	case err != nil:
		return source{problem: subject + " cannot be read: " + watchone.Describe(err)}
	case injected && !hasKey:
		return source{}
	case configMap == nil:
		return source{problem: subject + " does not exist"}
	case !hasKey:
		return source{problem: fmt.Sprintf("%s has no key %q", subject, key)}
	}
	bundle, warnings, err := cabundle.Parse(data)
	if err != nil {
		return source{problem: fmt.Sprintf("%s is not usable: %v", subject, err)}
	}
	return source{bundle: bundle, warnings: warnings}
}

// bundleOr returns the source's bundle if it is usable, and otherwise lastGood.
func (s source) bundleOr(lastGood []byte) []byte {
	if s.unread || s.problem != "" {
		return lastGood
	}
	return s.bundle
}

// content is the Distributor's side of each publishing pass.
type content struct {
	held   *publish.Holder[source, State]
	source source
	// lastGood is what was last published. It is read from the copy only once,
	// so that an edit or a deletion is repaired even while the source is broken.
	lastGood []byte
	adopted  bool
}

func (c *content) Want(live publish.Data) publish.Data {
	if !c.adopted {
		// A copy that does not parse leaves nothing to adopt.
		c.lastGood, _, _ = cabundle.Parse(live[cabundle.Key])
		c.adopted = true
	}
	c.source = c.held.Source()
	if bundle := c.source.bundleOr(c.lastGood); len(bundle) > 0 {
		return publish.Data{cabundle.Key: bundle}
	}
	return nil
}

func (c *content) Published(outcome publish.Outcome) {
	if outcome.Problem == "" {
		c.lastGood = c.source.bundleOr(c.lastGood)
	} else {
		// The pass may have failed before Want, and the source may have changed since.
		c.source = c.held.Source()
	}
	state := State{Pending: c.source.unread || !outcome.Known, Problem: c.source.problem, Warnings: c.source.warnings}
	live, wanted := outcome.Data[cabundle.Key], c.source.bundleOr(c.lastGood)
	// Content that someone else put there is never vouched for with a hash.
	if len(live) > 0 && (bytes.Equal(live, wanted) || bytes.Equal(live, c.lastGood)) {
		state.Hash, state.Bundle = pullsecret.Hash(live), live
	}
	if state.Problem == "" && (!outcome.Known || !bytes.Equal(live, wanted)) {
		state.Problem = outcome.Problem
	}
	c.held.SetState(state)
}

package credentials

import (
	"context"
	"sync"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes"

	"bootlace/controller/api/dockerconfig"
	"bootlace/controller/api/pullsecret"
	"bootlace/controller/api/v1alpha1"
	"bootlace/controller/internal/publish"
	"bootlace/controller/internal/watchone"
)

// GlobalOptions configures a Global.
type GlobalOptions struct {
	// Namespace is the daemon's, where the merged Secret lives.
	Namespace string
	// DaemonServiceAccount owns that Secret.
	DaemonServiceAccount string
	// Platform and Additional are the sources. Either or both may be zero.
	Platform, Additional v1alpha1.SecretReference
}

// GlobalState is what is known of the global pull secret. Callers must not modify it.
type GlobalState struct {
	// Configured is whether there is any source.
	Configured bool
	// Pending means that not all has been read yet, so nothing should be changed.
	Pending bool
	// Hash and Config are of the merged entry in the Secret now, if there is one.
	Hash   string
	Config dockerconfig.Config
	// Problem says why that entry is missing, or may not match the sources.
	Problem  string
	Warnings []string
	// Platform and Additional are each set only if Hash stands for that version.
	Platform, Additional v1alpha1.SecretVersion
}

// Global keeps the merged Secret for kubelets. It is safe for concurrent use.
type Global struct {
	client    kubernetes.Interface
	log       logr.Logger
	publisher *publish.Publisher
	held      *publish.Holder[globalSources, GlobalState]
}

// NewGlobal returns a Global that calls changed, which must not block, after its State changes.
func NewGlobal(client kubernetes.Interface, log logr.Logger, options GlobalOptions, changed func()) *Global {
	sources := globalSources{platform: initialSource(options.Platform), additional: initialSource(options.Additional)}
	configured := sources.configured()
	target := publish.Target{
		Namespace: options.Namespace, Name: pullsecret.GlobalSecretName, ServiceAccount: options.DaemonServiceAccount,
		NeverCreate: !configured,
	}
	publisher := publish.Secret(client, log, target)
	held := publish.NewHolder(publisher, sources, GlobalState{Configured: configured, Pending: configured}, changed)
	return &Global{client: client, log: log, publisher: publisher, held: held}
}

func initialSource(ref v1alpha1.SecretReference) source {
	if ref.Name == "" {
		return source{verdict: revoked}
	}
	return source{ref: ref, verdict: unread}
}

// Start keeps the Secret until ctx ends. Only the leader may call it, once.
func (g *Global) Start(ctx context.Context) error {
	var watchers sync.WaitGroup
	defer watchers.Wait()
	sources := g.held.Source()
	watchers.Go(func() {
		g.watch(ctx, sources.platform.ref, judgePlatform, func(all *globalSources, s source) { all.platform = s })
	})
	watchers.Go(func() {
		g.watch(ctx, sources.additional.ref, judgeAdditional, func(all *globalSources, s source) { all.additional = s })
	})
	g.publisher.Run(ctx, &globalContent{held: g.held})
	return nil
}

// State returns what is known now.
func (g *Global) State() GlobalState { return g.held.State() }

// watch follows one of the sources, if the chart names it.
func (g *Global) watch(ctx context.Context, ref v1alpha1.SecretReference,
	judge func(v1alpha1.SecretReference, *corev1.Secret, error) source, put func(*globalSources, source),
) {
	if ref.Name == "" {
		return
	}
	watchone.Secret(g.client, ref.Namespace, ref.Name).Run(ctx, g.log.WithValues("namespace", ref.Namespace), func(secret *corev1.Secret, err error) {
		judged := judge(ref, secret, err)
		g.held.Observe(func(all *globalSources) { put(all, judged) })
	})
}

// globalContent is the Global's side of each publishing pass. Its fields mean
// what those of content do.
type globalContent struct {
	held     *publish.Holder[globalSources, GlobalState]
	adopted  bool
	lastGood merger
	sources  globalSources
	wanted   merger
}

func (c *globalContent) Want(live publish.Data) publish.Data {
	if !c.adopted {
		c.adopted, c.lastGood = true, adoptMerger(live)
	}
	c.plan()
	return c.wanted.data()
}

func (c *globalContent) Published(outcome publish.Outcome) {
	if outcome.Problem == "" {
		c.lastGood = c.wanted
	} else {
		c.plan() // The pass may have failed before Want.
	}
	c.held.SetState(globalStateOf(c.sources, c.wanted, c.lastGood, outcome))
}

func (c *globalContent) plan() {
	c.sources = c.held.Source()
	c.wanted = merge(c.sources, c.lastGood)
}

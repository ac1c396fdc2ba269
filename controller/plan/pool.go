package plan

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"

	"bootlace/controller/api/v1alpha1"
	"bootlace/controller/plan/window"
)

const (
	defaultRebootTimeout = 30 * time.Minute
	minDefaultStaging    = 3
)

// MaxPools bounds a pass, which tries each pool's selector on each node. The oldest count.
const MaxPools = 1000

// pool is one pool during a pass.
type pool struct {
	Pool
	name     string
	spec     *v1alpha1.BootcNodePoolSpec
	selector labels.Selector // nil if invalid
	desired  desiredImage
	choice
	rejections        []v1alpha1.Rejection
	verdicts          v1alpha1.Verdicts
	completed         []string
	expedite          v1alpha1.Expedite
	annotationProblem string
	// earlier are all pools that it comes after, however indirectly, and promoters those that it names on its own reference.
	earlier, promoters []*pool
	window             window.State
	canaries           []*Canary
	retry              string
	// fault is bad input, which stops all new work.
	fault *Fault
	// pending means that some input has not been read yet.
	pending  bool
	warnings []string
	// fields are those that its spec sets, together with those that it has lost.
	fields, lost []string
	resolution   Resolution
	failures     []Failure
	nodes        []*node
	// outdated counts those of them that have yet to enter service.
	outdated int
	// debts are those that are due.
	debts          []*Debt
	holds          []HoldChange
	canarySelector labels.Selector // nil for none
	unclaimed      int
	conflicts      []Conflict

	// freeDownloads is what is left of maxStaging.
	freeDownloads int
	// failingDownload is a node that keeps its place there although its download fails.
	failingDownload *node
	capacity        capacity
	queue           queue
}

func (p *pass) loadPools() {
	p.byName = make(map[string]*pool, len(p.snapshot.Pools))
	for _, input := range p.snapshot.Pools {
		loaded := newPool(input, &p.snapshot)
		p.pools = append(p.pools, loaded)
		p.byName[loaded.name] = loaded
	}
	slices.SortFunc(p.pools, func(a, b *pool) int { return ByAge(a.Object, b.Object) })
	for _, surplus := range p.pools[min(len(p.pools), MaxPools):] {
		surplus.selector = nil
		surplus.fault = &Fault{v1alpha1.ReasonInvalidSpec, fmt.Sprintf("the cluster has %d pools, and only the oldest %d are served", len(p.pools), MaxPools)}
	}
	for _, pool := range p.pools {
		p.loadVerdicts(pool)
		p.loadExpedite(pool)
	}
	for _, pool := range p.pools {
		if pool.fault == nil {
			pool.fault = p.validateAfter(pool)
		}
		p.linkEarlier(pool)
		p.chooseTarget(pool)
		pool.resolution = p.gradeResolution(pool)
		if pool.WriteError != "" {
			p.plan.Ledger.Unreported = append(p.plan.Ledger.Unreported, Unreported{pool.name, clip(pool.WriteError)})
		}
		if until := pool.window.Until; !until.IsZero() {
			p.reached(until)
		}
	}
}

// ByAge orders pools from the oldest, which wins whatever two pools compete for.
func ByAge(a, b *v1alpha1.BootcNodePool) int {
	return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
}

func newPool(input Pool, snapshot *Snapshot) *pool {
	object, trustedCA := input.Object, snapshot.TrustedCA
	loaded := &pool{
		Pool: input, name: object.Name, spec: &object.Spec,
		window: window.At(object.Spec.Rollout.Windows, object.Spec.Rollout.Freezes, snapshot.Now),
		// Removing the annotation, as a GitOps tool may, is not a request to retry.
		retry: cmp.Or(object.Request(v1alpha1.RetryAnnotation), object.Verdicts().Retry),
		pending: input.Secret.Pending || input.Hooks.Pending || trustedCA.Pending || snapshot.Proxy.Pending ||
			object.Spec.GlobalPullSecret.Enabled && snapshot.GlobalSecret.Pending && snapshot.GlobalSecret.Problem == "",
		warnings: slices.Concat(input.Secret.Warnings, trustedCA.Warnings),
	}

	loaded.selector, _ = parseSelector(object.Spec.NodeSelector) // findFault reports the error.
	if selector := loaded.canarySpec().NodeSelector; selector != nil {
		loaded.canarySelector, _ = parseSelector(*selector)
	}
	loaded.fields = loaded.fieldsInUse()
	loaded.fault = loaded.findFault(snapshot)
	if object.Unreadable != "" {
		loaded.selector = nil // What was left out may have narrowed it.
	}
	return loaded
}

// parseSelector goes through matchLabels in order, so that a selector with two
// mistakes always gets the same message.
func parseSelector(selector metav1.LabelSelector) (labels.Selector, error) {
	ordered := metav1.LabelSelector{MatchExpressions: slices.Clone(selector.MatchExpressions)}
	for key, value := range selector.MatchLabels {
		ordered.MatchExpressions = append(ordered.MatchExpressions,
			metav1.LabelSelectorRequirement{Key: key, Operator: metav1.LabelSelectorOpIn, Values: []string{value}})
	}
	slices.SortStableFunc(ordered.MatchExpressions, func(a, b metav1.LabelSelectorRequirement) int {
		return cmp.Compare(a.Key, b.Key)
	})
	return metav1.LabelSelectorAsSelector(&ordered)
}

// parseWaitFor selects every pod if the selector is broken, so that a drain under way evicts none by mistake.
func parseWaitFor(selector *metav1.LabelSelector) (labels.Selector, error) {
	if selector == nil {
		return labels.Nothing(), nil
	}
	parsed, err := parseSelector(*selector)
	if err != nil {
		return labels.Everything(), err
	}
	return parsed, nil
}

func (p *pool) hasImage() bool { return p.spec.Image != nil }

func (p *pool) deleting() bool { return p.Object.DeletionTimestamp != nil }

func (p *pool) hasFinalizer() bool {
	return slices.Contains(p.Object.Finalizers, v1alpha1.PoolFinalizer)
}

func (p *pool) paused() bool { return p.spec.Rollout.Paused }

// resolving reports whether the reference is new, and has had no answer yet.
func (p *pool) resolving() bool {
	return p.hasImage() && p.Target.Digest == "" && p.Target.Problem == "" && p.fault == nil && p.waiting == Hold{}
}

// open reports whether more nodes may start toward the target.
func (p *pool) open() bool {
	return p.Target.Digest != "" && p.fault == nil && !p.pending && !p.halted() && !p.deleting() && p.withheld == Hold{}
}

func (p *pool) selects(n *node) bool {
	return p.selector != nil && !p.deleting() && p.selector.Matches(labels.Set(n.Object.Labels))
}

// keeps reports whether a node that the pool owns stays. A broken selector
// changes nothing.
func (p *pool) keeps(n *node) bool {
	return p.selects(n) || p.selector == nil && !p.deleting()
}

// budget is how many nodes may be out of service at once.
func (p *pool) budget() int {
	return scale(intstr.ValueOrDefault(p.spec.Rollout.MaxUnavailable, intstr.FromInt32(1)), len(p.nodes)-p.outdated)
}

func (p *pool) maxStaging() int {
	if limit := p.spec.Rollout.MaxStaging; limit != nil {
		return int(*limit)
	}
	return max(len(p.nodes)/4, minDefaultStaging)
}

// rebootTimeout also serves a node whose pool is gone.
func (p *pool) rebootTimeout() time.Duration {
	if p == nil || p.spec.Rollout.RebootTimeoutSeconds == 0 {
		return defaultRebootTimeout
	}
	return seconds(p.spec.Rollout.RebootTimeoutSeconds)
}

func seconds(count int32) time.Duration { return time.Duration(count) * time.Second }

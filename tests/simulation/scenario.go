package simulation

import (
	"fmt"
	"path"
	"reflect"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"bootlace/controller/api/pullsecret"
	"bootlace/controller/api/v1alpha1"
	"bootlace/controller/plan"
	"bootlace/tests/framework/fakebootc"
	"bootlace/tests/framework/invariants"
)

const (
	admin         = "admin"
	poolLabel     = "pool"
	zoneLabel     = "zone"
	hookNamespace = "hooks"
	rebootTimeout = 5 * time.Minute
)

var (
	poolNames = []string{"blue", "green"}
	// releases of bootc lock as they stage, lock afterwards in one of two ways, or cannot lock.
	releases = []fakebootc.Release{
		fakebootc.ReleaseSwitchLock, fakebootc.ReleaseSwitchLock, fakebootc.ReleaseUpgradeLock, fakebootc.ReleaseOstreeLock, fakebootc.ReleaseNoLock,
	}
)

// populate draws a cluster, and gives its pools an image to roll out.
func (w *world) populate() {
	w.heading("The cluster is set up")
	// The controller's own bound on routine changes is one that so few nodes would never reach.
	w.settings = plan.Snapshot{LeaderNode: pick(w, "", "n1"), MaxRoutine: pick(w, 0, 1, 2), HookNamespaces: []string{hookNamespace}, ReleaseTimeout: 5 * time.Minute}
	allowed := invariants.Rules{MaxUnavailable: plan.MaxSlots, Races: true}
	if w.chance(4) {
		allowed.MaxUnavailable = pick(w, 1, 2)
		w.settings.MaxUnavailable = new(intstr.FromInt(allowed.MaxUnavailable))
	}
	w.logf("all pools share a budget of %d, and the bound on a pass's routine changes is %d", allowed.MaxUnavailable, w.settings.MaxRoutine)
	w.checker = invariants.NewChecker(allowed, w)
	w.newImage(sound)
	w.rotateSecret()
	pools, controlPlane := poolNames[:pick(w, 1, 1, 2)], pick(w, 0, 0, 1, 2, 3, 3)
	for i := range max(controlPlane, 2+w.rand.IntN(4)) {
		role := ""
		if i < controlPlane {
			role = pick(w, "control-plane", "control-plane", "etcd")
		}
		w.addMachine(fmt.Sprint("n", i+1), pick(w, releases...), role).register(pick(w, pools...))
	}
	w.drawApps()
	w.settle()
	target := w.newImage(sound)
	for _, name := range pools {
		w.createPool(name, target)
	}
	w.startLeader()
}

func (w *world) createPool(name string, target *image) {
	pool := &v1alpha1.BootcNodePool{ObjectMeta: metav1.ObjectMeta{Name: name}}
	pool.Status.ObservedGeneration = -1
	spec := &pool.Spec
	spec.NodeSelector.MatchLabels = map[string]string{poolLabel: name}
	if spec.Image = w.drawImageSpec(target); w.chance(2) {
		spec.Image.ApprovedDigest = target.digest
	}
	spec.Rollout = v1alpha1.RolloutSpec{
		MaxUnavailable: w.drawBudget(), RebootTimeoutSeconds: int32(rebootTimeout.Seconds()),
		MaxFailures: pick[int32](w, 1, 1, 2), OnFailure: pick(w, v1alpha1.Halt, v1alpha1.RollBack),
		MinReadySeconds: pick[int32](w, 0, 0, 20), Canary: w.drawCanary(),
		TopologyKey: pick(w, "", "", "", zoneLabel), DrainTimeoutSeconds: pick[int32](w, 0, 600),
	}
	spec.Rollout.HealthGate.TimeoutSeconds = pick[int32](w, 0, 180)
	if w.chance(8) {
		spec.Rollout.HealthGate.Mode = v1alpha1.HealthGateNodeReady
	}
	if w.chance(12) {
		spec.Disruption.Drain.Mode = v1alpha1.DrainNone
	}
	if spec.Rollout.Windows = w.drawWindows(); w.pools.get(otherPool(name)) != nil && !w.chance(3) {
		spec.Rollout.After = []string{otherPool(name)}
		if earlier := w.pools.get(otherPool(name)).Spec.Image; earlier != nil && w.chance(2) {
			spec.Image.Ref = earlier.Ref
		}
	}
	spec.Disruption.RebootPolicy = pick(w, v1alpha1.RebootOnly, v1alpha1.RebootOnly, v1alpha1.AllowSoftReboot)
	spec.Disruption.Drain.OnBlocked = pick(w, v1alpha1.BlockedWait, v1alpha1.BlockedSkip, v1alpha1.BlockedForce)
	spec.Disruption.WatchdogSeconds = pick[int32](w, 0, 0, 0, 0, 0, 120)
	spec.GlobalPullSecret.Enabled = w.chance(6)
	if w.chance(4) {
		hooks := []v1alpha1.HookReference{{Namespace: hookNamespace, CronJob: "check"}}
		spec.Hooks = v1alpha1.HooksSpec{PreDrain: hooks, PostReboot: hooks, Finally: hooks}
	}
	w.pools.put(pool)
}

func (w *world) drawBudget() *intstr.IntOrString {
	return new(pick(w, intstr.FromInt32(1), intstr.FromInt32(1), intstr.FromInt32(2), intstr.FromString("50%")))
}

func (w *world) drawCanary() *v1alpha1.Canary {
	return pick(w, nil, &v1alpha1.Canary{Nodes: v1alpha1.NoCanary}, &v1alpha1.Canary{Nodes: 1, SoakSeconds: 60})
}

// drawImageSpec names the image by its digest, or by a tag that it pushes.
func (w *world) drawImageSpec(target *image) *v1alpha1.ImageSpec {
	spec := &v1alpha1.ImageSpec{Ref: pick(w, target.ref, target.ref, target.ref, tags[0], tags[0], tags[1])}
	if spec.Ref != target.ref {
		w.moveTag(spec.Ref, target)
	}
	if w.chance(4) {
		spec.Approval = v1alpha1.ApprovalManual
	}
	spec.MinAgeSeconds, spec.Verify = pick[int32](w, 0, 0, 0, 30, 300), pick(w, nil, nil, policy)
	return spec
}

// drawWindows mostly gives none. A run begins on a Saturday at midnight, so one schedule opens and closes
// during the storm and then stays open, and the other never opens.
func (w *world) drawWindows() []v1alpha1.Window {
	brief := []v1alpha1.Window{{Start: "00:00", End: "00:01"}, {Start: "00:02", End: "00:03"}, {Start: "00:05", End: "00:07"}, {Start: "00:15", End: "00:00"}}
	midweek := []v1alpha1.Window{{Days: []v1alpha1.Weekday{"Wed"}, Start: "00:00", End: "06:00"}}
	return pick(w, nil, nil, nil, nil, nil, nil, nil, brief, brief, midweek)
}

func otherPool(name string) string { return poolNames[1-slices.Index(poolNames, name)] }

func (w *world) editPool(name string, edit func(*v1alpha1.BootcNodePool)) {
	before := w.pools.get(name)
	pool := before.DeepCopy()
	if edit(pool); reflect.DeepEqual(pool, before) {
		return
	}
	if !reflect.DeepEqual(pool.Spec, before.Spec) || pool.DeletionTimestamp != nil && before.DeletionTimestamp == nil {
		pool.Generation++
	}
	w.pools.put(pool)
}

// giveImage moves the pool's tag if it follows one, and otherwise edits its reference.
func (w *world) giveImage(pool string, target *image) {
	if spec := w.pools.get(pool).Spec.Image; spec != nil && slices.Contains(tags, spec.Ref) {
		w.moveTag(spec.Ref, target)
		return
	}
	w.editPool(pool, func(pool *v1alpha1.BootcNodePool) { pool.Spec.Image = &v1alpha1.ImageSpec{Ref: target.ref} })
}

// approve approves whatever is behind the pool's tag, if the pool asks for that.
func (w *world) approve(name string) {
	w.editPool(name, func(pool *v1alpha1.BootcNodePool) {
		if spec := pool.Spec.Image; spec != nil && spec.Approval == v1alpha1.ApprovalManual {
			spec.ApprovedDigest = w.registry[spec.Ref].digest
		}
	})
}

func (w *world) retry(pool string) {
	w.editPool(pool, func(pool *v1alpha1.BootcNodePool) {
		metav1.SetMetaDataAnnotation(&pool.ObjectMeta, v1alpha1.RetryAnnotation, w.unique("retry"))
	})
}

func (w *world) deletePool(name string) {
	switch pool := w.pools.get(name); {
	case len(pool.Finalizers) == 0:
		w.pools.remove(name)
	case pool.DeletionTimestamp == nil:
		w.editPool(name, func(pool *v1alpha1.BootcNodePool) { pool.DeletionTimestamp = new(second()) })
	}
}

func (w *world) rotateSecret() {
	w.logf("the global pull secret is new")
	content := fmt.Appendf(nil, `{"auths":{"registry.example":{"username":"u","password":%q}}}`, w.unique("p"))
	check(w.volumes.WriteFile(path.Join(pullsecret.GlobalMountPath, pullsecret.GlobalKey), content))
	w.settings.GlobalSecret = plan.GlobalSecret{Configured: true, Delivery: plan.Delivery{Hash: pullsecret.Hash(content)}}
	w.wakeLeaders()
	for _, m := range w.machines {
		m.wakeDaemon()
	}
}

func upToDate(pool *v1alpha1.BootcNodePool) bool {
	return meta.IsStatusConditionTrue(pool.Status.Conditions, v1alpha1.ConditionUpToDate)
}

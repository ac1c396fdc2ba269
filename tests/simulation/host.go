package simulation

import (
	"context"
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"bootlace/controller/api/v1alpha1"
	"bootlace/tests/framework/fakebootc"
	"bootlace/tests/framework/fakenode"
	"bootlace/tests/framework/fixtures/osimage"
	"bootlace/tests/framework/invariants"
)

// machine is a host in memory, with its daemon, its kubelet and its pods.
type machine struct {
	w    *world
	name string
	// role is empty for a worker. id is the machine ID.
	role, id string
	host     *fakenode.Host
	release  fakebootc.Release
	daemon   *daemon

	// boots is the host's journal, as far as the checker has seen it.
	// It begins with earlierBoots, which are those of the machines that had its name.
	boots, earlierBoots []fakebootc.Boot
	// stagedAtShutdown is a digest.
	stagedAtShutdown string
	// rebootRequested means that the daemon has asked for the end of this boot.
	rebootRequested bool

	kubeletRuns bool
	// heartbeatAt is when the kubelet next reports though nothing has changed, and silentSince when it stopped.
	heartbeatAt, silentSince instant
	// hasDaemonPod is whether the API shows a running daemon there, as it does through a reboot.
	hasDaemonPod, cordonedByHand bool
	// database is the app that runs on this machine alone.
	database *app
	// reportsPodsFrom is when the kubelet first reports its pods after a boot, and relookedAt when it last saw one that is ending.
	reportsPodsFrom, relookedAt instant

	// off means that the machine has been taken away, and deletedAt is when its Node will be.
	off       bool
	deletedAt instant
	// lastMishap is the last time that an image could have been suspected of something here.
	lastMishap time.Time
	faults
}

// faults are what is wrong with a machine until it is fixed.
type faults struct {
	system                                   fakebootc.Faults
	downloadsFail, kubeletCrashes, unready   bool
	staticPodFails, statusesStale, holdsPods bool
	// barsDaemon keeps a new daemon pod from starting.
	barsDaemon bool
	// podsFailAfter, unless zero, is the count of boots after which its static and DaemonSet pods fail.
	podsFailAfter int
}

func (w *world) addMachine(name string, release fakebootc.Release, role string) *machine {
	m := &machine{w: w, name: name, release: release, role: role, deletedAt: never}
	w.logf("%s has bootc %s, and the role %q", name, release, role)
	m.install()
	w.checker.Booted(name, m.boots)
	w.machines = append(w.machines, m)
	w.addActor(name, func() instant { return instantOf(m.host.Due()) }, m.stepHost)
	w.addActor(name+" kubelet", m.reportDue, m.report)
	w.addActor(name+" daemon's pod", func() instant { return when(m.daemonPodLags()) }, m.syncDaemonPod)
	w.addActor(name+" pods", m.podsDue, m.syncPods)
	w.addActor("cloud", func() instant { return m.deletedAt }, m.deleteNode)
	return m
}

// install makes a new host, which has booted the first image.
func (m *machine) install() {
	w, first := m.w, m.w.images[0]
	m.id = w.unique("machine")
	m.host = must(fakenode.New(fakenode.Config{
		Setup: fakebootc.Setup{
			Release: m.release, Architecture: architecture,
			Initial: fakebootc.Deployment{Image: first.ref, Digest: first.platformDigest, Version: first.version},
		},
		Puller: fakebootc.PullerFunc(m.pull), NewBootID: func() string { return w.unique("b") }, BeforeCall: m.beforeCall,
		OnUp: func(fakebootc.Boot) {
			m.startKubelet()
			m.restartPods()
		},
		OnDown: func() {
			m.killDaemon()
			m.stopKubelet()
		},
		OnKubeletRestart: func(start fakenode.KubeletStart) {
			if w.tally[kubeletRestarts]++; start.Crashes {
				m.stopKubelet()
			} else {
				m.startKubelet()
			}
		},
	}))
	m.host.CrashKubeletIf(func([]byte) bool { return m.kubeletCrashes && m.daemon != nil })
	m.boots = m.journal()
}

func (m *machine) journal() []fakebootc.Boot {
	return slices.Concat(m.earlierBoots, must(m.host.Journal()))
}

func (w *world) machine(name string) *machine {
	return w.machines[slices.IndexFunc(w.machines, func(m *machine) bool { return m.name == name })]
}

func (m *machine) pull(_ context.Context, request fakebootc.PullRequest) (fakebootc.Image, error) {
	if m.downloadsFail {
		return fakebootc.Image{}, errors.New("pinging container registry: i/o timeout")
	}
	found := m.w.registry[request.Reference]
	return fakebootc.Image{Digest: found.platformDigest, Architecture: architecture, Labels: osimage.Spec{Version: found.version, Defect: found.defect}.Labels()}, nil
}

// drawDelays gives the host its faults, and new times for all that is slow.
func (m *machine) drawDelays() {
	w, faults := m.w, m.system
	faults.PullDelay, faults.BoundImageDelay = pick(w, 0, time.Second, 20*time.Second), pick(w, 0, 0, time.Second)
	faults.ShutdownDelay, faults.BootDelay = pick(w, 0, time.Second, 5*time.Second), pick(w, time.Second, 10*time.Second, time.Minute)
	check(m.host.SetFaults(faults))
}

func (m *machine) stepHost() {
	if m.host.Stopping() {
		if m.stagedAtShutdown = digestOf(m.state().Staged); !m.rebootRequested {
			m.noteMishap() // A stray reboot lasts until now, and a daemon may have set out meanwhile.
		}
	}
	m.host.Step()
	m.noteBoots()
	if m.daemon != nil {
		m.daemon.imageLoop.wake()
	}
}

func (m *machine) requestReboot(soft bool) {
	m.drawDelays()
	m.w.checker.RebootRequested(m.name, time.Now(), soft, m.system.IgnoresReboot)
	if m.w.registry[m.host.NextBoot().Image].defect != sound {
		m.noteMishap()
	}
	m.rebootRequested = !m.system.IgnoresReboot
	m.w.tally.addIf(m.rebootRequested, reboots)
	m.w.tally.addIf(!m.rebootRequested, rebootsIgnored)
	m.w.tally.addIf(m.state().RollbackQueued(), rollbacks)
}

func (m *machine) strayReboot() {
	m.noteMishap()
	check(m.host.StrayReboot())
	m.wakeDaemon()
}

func (m *machine) cyclePower() {
	m.noteMishap()
	m.host.PowerOff()
	m.host.PowerOn()
}

func (m *machine) noteBoots() {
	w, journal := m.w, m.journal()
	for i := len(m.boots); i < len(journal); i++ {
		boot, sameImage := journal[i], journal[i].Digest == journal[i-1].Digest
		w.logf("%s boots %s as %s; soft: %t, hung: %t", m.name, boot.Version, boot.ID, boot.Soft(), boot.Hung)
		w.checker.Booted(m.name, journal[:i+1])
		w.tally.addIf(boot.Soft(), softReboots)
		w.tally.addIf(boot.Hung, hostsLost)
		w.tally.addIf(m.rebootRequested && sameImage, fallbacks)
		w.tally.addIf(!m.rebootRequested && !sameImage && m.release == fakebootc.ReleaseNoLock, unlockedBoots)
		m.rebootRequested, m.stagedAtShutdown = false, ""
	}
	m.boots = journal
}

func (m *machine) boot() fakebootc.Boot { return m.boots[len(m.boots)-1] }

func (m *machine) state() *fakebootc.State { return new(must(m.host.State())) }

func (m *machine) running() bool { return m.host.Up() && !m.host.Stopping() }

// faulty reports whether anything about the machine may keep a rollout waiting.
func (m *machine) faulty() bool {
	return m.unfit() || m.faults != faults{} || m.cordonedByHand || m.claimed() || m.drainBlocked()
}

func (m *machine) defect() osimage.Defect { return m.w.registry[m.boot().Image].defect }

func (m *machine) serves() bool { return m.running() && m.readiness() == corev1.ConditionTrue }

func (m *machine) hasPod(matches func(*pod) bool) bool {
	return slices.ContainsFunc(m.w.pods, func(p *pod) bool { return p.on == m && matches(p) })
}

func (m *machine) unfit() bool {
	return !m.serves() || m.defect() == breaksNetwork || m.hasPod((*pod).fails)
}

func (m *machine) drainBlocked() bool {
	return m.hasPod(func(p *pod) bool {
		elsewhere := slices.ContainsFunc(m.w.pods, func(other *pod) bool {
			return other.app == p.app && other.on != m && other.shown.works && other.on != nil
		})
		return !p.app.bound() && (p.app.kind == "" || m.holdsPods || p.app.minAvailable > 0 && !elsewhere)
	})
}

func (m *machine) noteMishap() { m.lastMishap = time.Now() }

// noteAilments takes a lasting fault that an image could be suspected of for a mishap now.
func (m *machine) noteAilments() {
	if m.system != (fakebootc.Faults{}) || m.kubeletCrashes || m.unready || m.statusesStale || m.hasPod((*pod).fails) {
		m.noteMishap()
	}
}

// fix is an administrator who repairs the machine, and lifts others' marks and any hold.
func (m *machine) fix() {
	m.noteAilments()
	m.faults = faults{}
	m.drawDelays()
	m.setBudget(0)
	switch {
	case m.off:
		m.bringBack()
	case m.host.Hung():
		m.host.FixImages()
		m.cyclePower()
	case m.running() && !m.kubeletRuns:
		check(m.host.Restart(context.Background(), fakenode.KubeletUnit))
	}
	if node := m.node(); node != nil && held(node) {
		m.toggleHold()
	}
	if m.cordonedByHand {
		m.uncordon()
	}
	if m.claimed() {
		m.toggleClaim()
	}
}

// Host implements invariants.Truth, as do the methods below it.
func (w *world) Host(name string) invariants.HostState {
	m := w.machine(name)
	state := m.state()
	m.noteAilments()
	return invariants.HostState{
		Running: m.running(), HasDaemon: m.daemon != nil, CanLock: m.release != fakebootc.ReleaseNoLock, Faulty: m.faulty(), DrainBlocked: m.drainBlocked(),
		Unfit: m.unfit(), Member: m.role != "", Votes: m.serves() && !m.hasPod(func(p *pod) bool { return p.app.static() && !p.works }), LastMishap: m.lastMishap,
		Staged: digestOf(state.Staged), Rollback: digestOf(state.Rollback()), Next: digestOf(m.host.NextBoot()), StagedAtShutdown: m.stagedAtShutdown,
	}
}

func (w *world) HostMarks(name string) []string  { return w.machine(name).host.Leftovers() }
func (w *world) Resolve(reference string) string { return w.registry[reference].digest }
func (w *world) Faults() invariants.Faults       { return w.faults }

func digestOf(deployment *fakebootc.Deployment) string {
	if deployment == nil {
		return ""
	}
	return v1alpha1.DigestOf(deployment.Image)
}

// check and must end a run whose fake has failed. Run reports the panic.
func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

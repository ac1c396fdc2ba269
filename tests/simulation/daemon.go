package simulation

import (
	"errors"
	"reflect"

	"bootlace/controller/api/v1alpha1"
	"bootlace/daemon/decide"
)

var errHost = errors.New("the command failed")

// daemon makes the requests and host changes of package agent, in the same order.
type daemon struct {
	*process
	m *machine
	// keeper is its second loop, for the kubelet's credentials.
	keeper  *process
	cache   *cache[*v1alpha1.BootcNode]
	reboots decide.Reboots
	failure decide.Failure
}

func (m *machine) startDaemon() {
	d := &daemon{m: m}
	d.process = m.w.startProcess(m.name+" daemon", d.pass)
	d.keeper = m.w.startProcess(m.name+" daemon", d.keepKubelet)
	d.cache = newCache(m.w.bootcNodes, m.name+" daemon's watch", m.name, m.wakeDaemon)
	m.daemon = d
}

func (m *machine) killDaemon() {
	if d := m.daemon; d != nil {
		d.stop()
		d.keeper.stop()
		m.w.removeActors(d.actor, d.keeper.actor, d.cache.watch)
		m.daemon = nil
	}
}

func (m *machine) wakeDaemon() {
	d := m.daemon
	if d == nil {
		return
	}
	d.wake()
	if node := d.node(); m.kubeletsRecord.Exists() ||
		node != nil && (node.Spec.KubeletCredentials.Hash != "" || node.Status.KubeletCredentials.State != "") {
		d.keeper.wake()
	}
}

func (d *daemon) node() *v1alpha1.BootcNode { return d.cache.objects[d.m.name] }

func (d *daemon) observe() decide.Facts {
	m := d.m
	facts := decide.Facts{Now: m.w.now(), Node: d.node(), Reboots: d.reboots, Failure: d.failure}
	if facts.Boot.Stopping = m.boot.Stopping; m.boot.Stopping {
		return facts
	}
	facts.Boot, facts.Record, facts.Timer, facts.Download = m.boot, m.record, m.timer, m.download.Unit
	left := facts.Node == nil || facts.Leaving() && facts.Reported() == v1alpha1.ReasonReleased
	if !facts.Download.Exists && (!left || facts.Record != decide.Record{}) {
		facts.Bootc, facts.Features = m.bootcStatus(), m.features()
	}
	facts.Credentials = &decide.CredentialHashes{}
	if spec := facts.Spec(); spec.ManageImage {
		facts.Credentials.Global = spec.KubeletCredentials.Hash
	}
	facts.KubeletUnrestored = facts.Node != nil && (facts.Node.Status.KubeletCredentials.State != "" || m.kubeletsRecord.Exists())
	return facts
}

func (d *daemon) pass() {
	w := d.m.w
	facts := d.observe()
	plan := decide.Next(facts)
	if plan.Action == decide.Wait && plan.Problem.Reason == "" {
		d.failure = decide.Failure{}
	}
	if (plan.Action.Announced() || plan.Action == decide.Wait) && facts.Node != nil {
		if err := d.report(d.process, facts.Node, decide.Status(facts, plan), plan.Action.Disruptive()); err != nil {
			d.wakeBy(min(w.clock+decide.Backoff(1), instantOf(plan.Until)))
			return
		}
	}
	if plan.Action == decide.Wait {
		d.wakeBy(instantOf(plan.Until))
		return
	}
	d.wake()
	switch err := d.act(facts, plan); {
	case err != nil:
		w.logf("could not %s", plan.Action)
		if d.failure.Action != plan.Action {
			d.failure = decide.Failure{Action: plan.Action}
		}
		d.failure.Error, d.failure.Last = err.Error(), w.now()
		d.failure.Count++
	case d.failure.Action == plan.Action:
		d.failure = decide.Failure{}
	}
}

// report writes a status that is new. With confirm, it makes the conflict check in any case.
func (d *daemon) report(p *process, node *v1alpha1.BootcNode, status v1alpha1.BootcNodeStatus, confirm bool) error {
	w, same := d.m.w, reflect.DeepEqual(&node.Status, &status)
	if same && !confirm {
		return nil
	}
	update := *node
	update.Status = status
	err := w.request(p, func() error {
		if !w.bootcNodes.current(node) {
			return errConflict
		}
		if !same {
			w.logHostStatus(&node.Status, &status)
			w.bootcNodes.put(&update)
		}
		return nil
	})
	if err == nil && !same {
		d.cache.observe(&update)
	}
	return err
}

func (d *daemon) save(record decide.Record) {
	d.pause()
	d.m.record = record
}

// command has systemd change the host, which it refuses during a shutdown.
func (d *daemon) command(what string, change func()) error {
	d.pause()
	if d.m.boot.Stopping {
		return errHost
	}
	d.m.w.logf("%s", what)
	change()
	d.m.w.storm.delicate = d.m.truth.mark != nil
	return nil
}

func (d *daemon) act(facts decide.Facts, plan decide.Plan) error {
	m, record := d.m, facts.Record
	switch plan.Action {
	case decide.Remember:
		d.save(plan.Record)
		return nil
	case decide.SilenceTimer:
		return d.silenceTimer(facts)
	case decide.RestoreTimer:
		return d.restoreTimer(record)
	case decide.StartDownload:
		return d.startDownload(facts)
	case decide.EndDownload:
		return d.endDownload(facts)
	case decide.Lock:
		return d.command("locks the staged image", func() { m.locked = m.staged != nil })
	case decide.Discard:
		return d.command("discards the staged image", m.discard)
	case decide.Tidy:
		record.Untidy = false
		d.save(record)
		return nil
	case decide.UnqueueRollback:
		return d.unqueueRollback(&facts)
	case decide.Arm:
		return d.arm(facts, plan.Soft)
	case decide.Disarm:
		return d.disarm(facts)
	case decide.Reboot:
		return d.reboot(record.Reboot)
	default:
		panic("the simulation cannot " + plan.Action)
	}
}

func (d *daemon) silenceTimer(facts decide.Facts) error {
	record := facts.Record
	if !record.Timer.Taken {
		record.Timer = decide.TimerRecord{Taken: true, WasActive: facts.Timer.Active, WasMasked: facts.Timer.Masked}
		d.save(record)
	}
	if err := d.command("masks the update timer", func() { d.m.timer = decide.Unit{Exists: true, Masked: true} }); err != nil {
		return err
	}
	record.Timer.Silenced = true
	d.save(record)
	return nil
}

func (d *daemon) restoreTimer(record decide.Record) error {
	record.Timer.Silenced = false
	d.save(record)
	was := decide.Unit{Exists: true, Masked: record.Timer.WasMasked, Active: record.Timer.WasActive}
	if err := d.command("restores the update timer", func() { d.m.timer = was }); err != nil {
		return err
	}
	record.Timer = decide.TimerRecord{}
	d.save(record)
	return nil
}

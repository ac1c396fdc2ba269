package simulation

import (
	"time"

	"bootlace/daemon/decide"
)

// idlePoll stretches the poll for a restart by someone else, which would be most of a run's steps.
const idlePoll = 100 * time.Second

// keepKubelet is one step of the daemon's loop for the kubelet's credentials.
func (d *daemon) keepKubelet() {
	m, w := d.m, d.m.w
	facts := decide.KubeletFacts{
		Now: w.now(), Node: d.node(), Path: "config.json", Unit: "kubelet.service", Secret: w.globalSecret,
		Record: m.kubeletsRecord, File: m.kubeletFile, ModifiedAt: m.kubeletFileAt,
		Systemd: &decide.KubeletSystemd{Boot: m.boot, Kubelet: m.kubelet},
	}
	plan := decide.NextForKubelet(facts)
	firstTry := plan.Action == decide.KubeletRestart && plan.Record.Restart.Tries == 1
	if firstTry || plan.Action == decide.KubeletWait && facts.Node != nil {
		status := facts.Node.Status
		status.KubeletCredentials = plan.Status
		if err := d.report(d.keeper, facts.Node, status, firstTry); err != nil {
			d.keeper.wakeBy(w.clock + decide.Backoff(1))
			return
		}
	}
	switch {
	case plan.Action != decide.KubeletWait:
		d.actForKubelet(plan)
		d.keeper.wake()
		d.wake()
	case plan.Status.InUseAt != nil:
		d.keeper.wakeBy(w.clock + idlePoll)
	default:
		d.keeper.wakeBy(instantOf(plan.Until))
	}
}

func (d *daemon) actForKubelet(plan decide.KubeletPlan) {
	m, w, record := d.m, d.m.w, plan.Record
	switch plan.Action {
	case decide.KubeletWrite:
		d.keeper.pause()
		w.logf("writes the kubelet's file")
		m.kubeletFile, m.kubeletFileAt = plan.File, w.now()
		record.Since, record.InUse = w.now(), false
	case decide.KubeletRestart:
		d.keeper.pause()
		m.kubeletsRecord = record
		d.keeper.pause()
		if !m.boot.Stopping {
			m.restartKubelet()
		}
		record.Restart.Requested = true
	default:
	}
	d.keeper.pause()
	m.kubeletsRecord = record
}

func (m *machine) restartKubelet() {
	m.w.logf("restarts the kubelet")
	m.w.tally[KubeletRestarts]++
	m.w.oracle.checkKubeletRestart(m)
	if m.startKubelet(); m.kubeletCrashes {
		m.kubelet, m.silentSince = decide.Service{StartedAt: m.w.now()}, m.w.clock
	}
}

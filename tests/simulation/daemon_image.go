package simulation

import (
	"time"

	"bootlace/daemon/decide"
)

func (d *daemon) startDownload(facts decide.Facts) error {
	m, noted := d.m, &facts.Record.Download
	if noted.Credentials != *facts.Credentials {
		noted.Attempts = 0
	}
	noted.Image, noted.Credentials = facts.Spec().DesiredImage, *facts.Credentials
	noted.StartedAt, noted.EndedAt = m.w.now(), time.Time{}
	d.save(facts.Record)
	return d.command("starts a download", func() {
		if facts.Features.LocksAfterStaging() {
			m.discard()
			m.lockFile = true
		}
		endsAt := m.w.clock + pick(m.w, 0, time.Second, 20*time.Second)
		m.download = download{Unit: decide.Unit{Exists: true, Active: true}, image: m.w.image(noted.Image), endsAt: endsAt}
	})
}

func (d *daemon) endDownload(facts decide.Facts) error {
	m := d.m
	if noted := &facts.Record.Download; noted.Image != "" && noted.EndedAt.IsZero() {
		noted.EndedAt, noted.Error = m.w.now(), ""
		noted.Attempts++
		if facts.Download.Active || m.download.failed {
			noted.Error = "The download did not finish"
		}
		d.save(facts.Record)
	}
	return d.command("ends the download", func() { m.download = download{} })
}

func (d *daemon) unqueueRollback(facts *decide.Facts) error {
	facts.Record.Untidy = true
	d.save(facts.Record)
	if !facts.Bootc.RollbackQueued {
		return nil
	}
	return d.command("cancels the queued rollback", func() { d.m.queueRollback(false) })
}

func (d *daemon) unmountNextRoot(facts decide.Facts) error {
	if reboot := facts.Record.Reboot; !reboot.Soft || reboot.Boot != facts.Boot.Boot || !d.m.nextRoot {
		return nil
	}
	return d.command("unmounts the next root", func() { d.m.nextRoot = false })
}

func (d *daemon) arm(facts decide.Facts, soft bool) error {
	if err := d.unmountNextRoot(facts); err != nil {
		return err
	}
	m, reboot := d.m, &facts.Record.Reboot
	*reboot = decide.RebootRecord{Permit: facts.Spec().Permit.ID, Boot: facts.Boot.Boot, Soft: soft, Rollback: facts.Spec().UseRollback}
	if !reboot.Rollback {
		facts.Record.Download.Attempts = 1
	}
	d.save(facts.Record)
	var err error
	switch {
	case m.armingFails:
		err = errHost
	case reboot.Rollback:
		err = d.command("queues the rollback", func() { m.queueRollback(true) })
	default:
		err = d.command("unlocks the staged image", func() { m.locked, m.lockFile = false, false })
	}
	if err == nil && soft {
		err = d.command("prepares a soft reboot", func() { m.nextRoot = true })
	}
	if err == nil {
		reboot.Armed = true
		d.save(facts.Record)
	}
	return err
}

func (d *daemon) disarm(facts decide.Facts) error {
	if err := d.unmountNextRoot(facts); err != nil {
		return err
	}
	if reboot := facts.Record.Reboot; reboot.Rollback && reboot.Boot == facts.Boot.Boot {
		if err := d.unqueueRollback(&facts); err != nil {
			return err
		}
	}
	facts.Record.Reboot = decide.RebootRecord{}
	d.save(facts.Record)
	return nil
}

func (d *daemon) reboot(armed decide.RebootRecord) error {
	m := d.m
	return d.command("asks systemd to reboot", func() {
		if d.reboots.Permit != armed.Permit {
			d.reboots = decide.Reboots{Permit: armed.Permit}
		}
		d.reboots.Count++
		d.reboots.Last = m.w.now()
		permit := m.w.oracle.checkReboot(m, armed.Soft)
		if m.rebootFault == ignoresReboots {
			m.w.tally[RebootsIgnored]++
			return
		}
		m.w.tally[Reboots]++
		m.truth.outage = permit
		m.shutDown(armed.Soft)
	})
}

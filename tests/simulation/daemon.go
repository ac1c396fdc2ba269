package simulation

import (
	"context"
	"errors"
	"reflect"
	"slices"
	"strings"
	"time"

	"bootlace/controller/api/v1alpha1"
	"bootlace/daemon/agent"
	"bootlace/daemon/options"
	"bootlace/tests/framework/fakenode"
)

// idlePoll stretches the poll for a kubelet restart by someone else, which would be most of a run's steps.
const idlePoll = 100 * time.Second

var (
	errKilled = errors.New("the daemon is dead")
	// readingWords mark the commands that only read.
	readingWords = []string{"status", "--help", "--version", "cat", "grep", "test", "journalctl"}
	// The daemon's periodic look at its host never comes, so that a forgotten wake-up shows.
	daemonOptions = options.Options{KubeletDir: fakenode.KubeletDir, KubeletUnit: fakenode.KubeletUnit, BootcPollInterval: 2 * horizon}
)

// daemon is a real agent.Agent, whose two loops are processes, and its agent.Node.
type daemon struct {
	w                      *world
	imageLoop, kubeletLoop *process
	watch                  *actor
	// node is the newest BootcNode that it has seen or written, as of revision.
	node     *v1alpha1.BootcNode
	revision int
}

func (m *machine) startDaemon() {
	w := m.w
	d := &daemon{w: w, node: w.bootcNodes.get(m.name), revision: w.revision}
	m.daemon = d
	passes := agent.New(agent.Config{Options: daemonOptions, Host: m.host, Pod: w.volumes}, d)
	d.imageLoop = w.startProcess(m.name+" daemon", func() { d.imageLoop.wakeBy(instantOf(passes.ImagePass(context.Background()).Until)) })
	d.kubeletLoop = w.startProcess(m.name+" daemon", func() {
		next := passes.KubeletPass(context.Background())
		if next.WakeImage {
			d.imageLoop.wake()
		}
		due := instantOf(next.Until)
		if d.node != nil && d.node.Status.KubeletCredentials.InUseAt != nil {
			due = max(due, clock()+idlePoll)
		}
		d.kubeletLoop.wakeBy(due)
	})
	d.watch = w.bootcNodes.watch(m.name+" daemon's watch", m.name, func(e event[*v1alpha1.BootcNode]) {
		if e.revision > d.revision {
			if d.node, d.revision = e.object, e.revision; e.deleted {
				d.node = nil
			}
		}
		m.wakeDaemon()
	})
}

func (m *machine) killDaemon() {
	if d := m.daemon; d != nil {
		m.daemon = nil
		d.imageLoop.stop()
		d.kubeletLoop.stop()
		m.w.removeActors(d.imageLoop.actor, d.kubeletLoop.actor, d.watch)
	}
}

func (m *machine) wakeDaemon() {
	if d := m.daemon; d != nil {
		d.imageLoop.wake()
		d.kubeletLoop.wake()
	}
}

func (d *daemon) Get() *v1alpha1.BootcNode { return d.node }

func (d *daemon) UpdateStatus(_ context.Context, node *v1alpha1.BootcNode) error {
	w := d.w
	err := w.request(func() error {
		stored, err := w.bootcNodes.get(node.Name), w.bootcNodes.check(node)
		if err == nil && !reflect.DeepEqual(&stored.Status, &node.Status) {
			w.bootcNodes.put(node)
		}
		return err
	})
	if err == nil {
		d.node, d.revision = w.bootcNodes.get(node.Name), w.revision
	}
	return err
}

// beforeCall is where the others may act, or the daemon die, before any call to its host. One bootc command
// takes some fifty calls, so the seed picks among those that change nothing lasting and follow no sleep.
func (m *machine) beforeCall(call fakenode.Call) error {
	w := m.w
	switch {
	case m.daemon == nil && call.Verb != "Restart":
		return errKilled // The deferred calls of a killed daemon must do nothing.
	case w.running == nil:
		return nil
	case !lasts(call):
		if w.chance(30) || clock() > w.stepBegan {
			w.running.pause()
		}
		return nil
	}
	w.running.pause()
	w.logf("%s", call)
	w.storm.critical = m.hasSlot()
	switch {
	case m.host.Stopping():
	case call.Verb == "Launch":
		m.drawDelays()
	case call.Verb == "Restart":
		w.checker.KubeletRestarted(m.name, time.Now())
	case call.Verb == "Reboot", call.Verb == "SoftReboot":
		m.requestReboot(call.Verb == "SoftReboot")
	}
	return nil
}

// lasts is false for reads, and for the files and units that only carry a command's output.
func lasts(call fakenode.Call) bool {
	switch call.Verb {
	case "Launch":
		return !slices.ContainsFunc(call.Argv, func(word string) bool { return slices.Contains(readingWords, word) })
	case "Create", "Write", "Chmod": // These make a temporary file, which Rename puts in place.
		return false
	default:
		return call.Changes && !strings.Contains(call.Name, "command.") && !strings.Contains(call.Name, "/download.")
	}
}

//go:build linux

package vm

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"regexp"
	"strings"

	"bootlace/tests/framework/fakebootc"
	"bootlace/tests/framework/lab"
	"bootlace/tests/framework/lab/labinit"
	"bootlace/tests/framework/vm/guest"
)

const qemu = "qemu-system-x86_64"

// Machine is one virtual machine.
type Machine struct {
	rig   *Rig
	lab   *lab.Lab
	node  labinit.Node
	token string
}

// Of returns the machine of one of the rig's nodes.
func Of(node *lab.Node) *Machine { return node.Machine.(*Machine) }

func (r *Rig) newMachine(ctx context.Context, l *lab.Lab, node *lab.Node) (lab.VirtualMachine, error) {
	m := &Machine{rig: r, lab: l, node: node.Node, token: rand.Text()}
	identity := m.path("identity")
	err := errors.Join(
		node.WriteIdentity(identity),
		writeFile(identity+"/etc/vm/node.env",
			fmt.Appendf(nil, "NAME=%s\nADDRESS=%s\nGATEWAY=%s\nTOKEN=%s\n", node.Name, node.Address(), labinit.Gateway, m.token), 0o600),
		// For bound images, which a test keeps apart from the OS.
		writeFile(identity+"/etc/containers/certs.d/"+l.PrivateRegistry.Host+"/ca.crt", l.PrivateRegistry.CA.CertPEM, 0o644),
		os.WriteFile(m.path("boots"), nil, 0o600),
	)
	if err != nil {
		return nil, err
	}
	return m, run(ctx,
		[]string{"tar", "--create", "--file=" + identity + ".tar", "--directory=" + identity, "etc"},
		[]string{"cp", "--sparse=always", r.system + "/disk", r.system + "/boot-disk", m.path("")},
	)
}

func (m *Machine) path(name string) string {
	return labinit.Dir(m.lab.Dir()).Path("nodes", m.node.Name, name)
}

// Address implements lab.VirtualMachine.
func (m *Machine) Address() string { return m.node.Address() + ":" + guest.Port }

// Service implements lab.VirtualMachine. qemu runs on through the machine's reboots.
func (m *Machine) Service() labinit.Service {
	command := []string{
		qemu, "-nodefaults", "-display", "none", "-machine", "q35", "-m", "3072", "-device", "virtio-rng-pci",
		"-netdev", "tap,id=lab,script=no,downscript=no,ifname=" + m.node.Tap(),
		"-device", fmt.Sprintf("virtio-net-pci,netdev=lab,romfile=,mac=02:00:00:00:00:%02x", m.node.Number),
		"-chardev", "socket,id=console,server=on,wait=off,logappend=on,path=" + m.path("console") + ",logfile=" + m.consoleLog(),
		"-chardev", "file,id=boots,append=on,path=" + m.path("boots"),
		"-serial", "chardev:console", "-serial", "chardev:boots",
	}
	for _, disk := range []string{"boot-disk", "disk", "identity.tar"} {
		// A power cut ends qemu and not this machine, so no write needs to reach a real disk.
		command = append(command, "-drive", "if=virtio,format=raw,cache=unsafe,file="+m.path(disk))
	}
	if hasKVM() {
		command = append(command, "-accel", "kvm", "-cpu", "host", "-smp", "2")
	} else {
		command = append(command, "-accel", "tcg", "-cpu", "Westmere,+sha-ni")
	}
	return labinit.Service{Name: m.node.Name, Command: command}
}

var virtualizes = regexp.MustCompile(`(?m)^flags.* (vmx|svm)\b`)

// hasKVM asks the processor too: without its help, a /dev/kvm runs only kernels that were built for it.
func hasKVM() bool {
	cpu, cpuErr := os.ReadFile("/proc/cpuinfo")
	_, deviceErr := os.Stat("/dev/kvm")
	return cpuErr == nil && deviceErr == nil && virtualizes.Match(cpu)
}

// CutPower ends the machine with no shutdown. It then boots again.
func (m *Machine) CutPower(ctx context.Context) error { return m.lab.KillService(ctx, m.node.Name) }

// Reinstall gives the machine its first disk again, and boots that.
func (m *Machine) Reinstall(ctx context.Context) error {
	// qemu keeps the disk that it has open, until its end.
	if err := run(ctx, []string{"cp", "--remove-destination", "--sparse=always", m.rig.system + "/disk", m.path("")}); err != nil {
		return err
	}
	return m.CutPower(ctx)
}

// Run implements lab.Machine.
func (m *Machine) Run(ctx context.Context, argv ...string) (lab.Result, error) {
	body, err := json.Marshal(argv)
	if err != nil {
		return lab.Result{}, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://"+m.lab.Loopback(m.Address()), bytes.NewReader(body))
	if err != nil {
		return lab.Result{}, err
	}
	request.Header.Set("Authorization", m.token)
	request.Close = true // A connection would not hear of a power cut.
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return lab.Result{}, fmt.Errorf("%s: %w: %w", m.node.Name, lab.ErrNodeDown, err)
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	var result guest.Result
	if err := errors.Join(err, json.Unmarshal(answer, &result)); err != nil {
		return lab.Result{}, fmt.Errorf("%s answered %q: %w", m.node.Name, answer, err)
	}
	return lab.Result(result), nil
}

// Journal implements lab.Machine, while the machine is up.
func (m *Machine) Journal(ctx context.Context, args ...string) (string, error) {
	result, err := m.Run(ctx, append([]string{"journalctl", "--no-pager"}, args...)...)
	if err == nil && result.ExitCode != 0 {
		err = fmt.Errorf("reading the journal of %s: %s", m.node.Name, result.Stderr)
	}
	return string(result.Stdout), err
}

// Boots implements lab.Machine. A boot that a power cut ended has no Ended until the next one.
func (m *Machine) Boots() ([]fakebootc.Boot, error) {
	log, err := os.ReadFile(m.path("boots"))
	var boots []fakebootc.Boot
	for line := range strings.Lines(string(log)) {
		var event guest.Event
		if json.Unmarshal([]byte(line), &event) != nil {
			continue // It is still being written.
		}
		image := m.rig.Image(event.Version)
		boot := fakebootc.Boot{ID: event.BootID, Image: image.Pinned, Digest: image.PlatformDigest, Version: event.Version, Began: event.At}
		if len(boots) > 0 {
			last := &boots[len(boots)-1]
			if last.Ended.IsZero() {
				last.Ended = event.At
			}
			if last.ID == boot.ID {
				boot.SoftReboots = last.SoftReboots + 1
			}
		}
		if !event.Ends {
			boots = append(boots, boot)
		}
	}
	return boots, err
}

package fakenode

import "bootlace/daemon/host"

// Denials are what an enforcing policy keeps systemd from doing.
type Denials struct {
	// Output is to open a unit's output files, and Bootc to execute that program.
	Output, Bootc bool
}

// EnableSELinux puts the host in enforcing or permissive mode.
func (h *Host) EnableSELinux(enforcing bool, denials Denials) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.denials = (Denials{}); !enforcing {
		return h.writeFile("/sys/fs/selinux/enforce", []byte("0"))
	}
	h.denials = denials
	return h.writeFile("/sys/fs/selinux/enforce", []byte("1"))
}

// denial returns the status with which systemd fails to start the command, or 0.
func (h *Host) denial(command host.Command) int {
	h.mu.Lock()
	defer h.mu.Unlock()
	switch {
	case h.denials.Output && command.Stdout != "":
		return host.ExitStdout
	case h.denials.Bootc && command.Argv[0] == "bootc":
		return host.ExitNotFound
	default:
		return 0
	}
}

package labinit

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

const (
	cgroupMount = "/sys/fs/cgroup"
	cgroupName  = "bootlace-lab"
)

// Cgroups is the lab's place in each of the machine's cgroup hierarchies.
type Cgroups []Hierarchy

// Hierarchy is one mounted tree of cgroups.
type Hierarchy struct {
	// Mount is where the machine has it, and so where nodes get it.
	Mount string
	// Controllers is what a version 1 hierarchy is mounted with, such as
	// "cpu,cpuacct" or "name=systemd". It is empty for version 2.
	Controllers string
	// Dir is the lab's cgroup, which has one child for each node.
	Dir string
}

// FindCgroups chooses the lab's cgroups. It makes none.
func FindCgroups() (Cgroups, error) {
	own, err := os.ReadFile("/proc/self/cgroup")
	if err != nil {
		return nil, err
	}
	mounts, err := os.ReadFile("/proc/self/mounts")
	if err != nil {
		return nil, err
	}
	cgroups := chooseCgroups(string(own), string(mounts))
	if len(cgroups) == 0 {
		return nil, fmt.Errorf("no cgroups are mounted under %s", cgroupMount)
	}
	return cgroups, nil
}

// chooseCgroups stays within the caller's own cgroup, and so within its limits,
// on version 1. Version 2 gives no controllers to the children of a cgroup that
// has processes, so there the lab's is at the top.
func chooseCgroups(own, mounts string) Cgroups {
	var cgroups Cgroups
	for line := range strings.Lines(own) {
		fields := strings.SplitN(strings.TrimSpace(line), ":", 3)
		if len(fields) != 3 {
			continue
		}
		controllers, parent := fields[1], fields[2]
		if controllers == "" {
			parent = "/"
		}
		if mount := findMount(mounts, controllers); mount != "" {
			cgroups = append(cgroups, Hierarchy{mount, controllers, filepath.Join(mount, parent, cgroupName)})
		}
	}
	return cgroups
}

func findMount(mounts, controllers string) string {
	first, _, _ := strings.Cut(controllers, ",")
	for line := range strings.Lines(mounts) {
		fields := strings.Fields(line)
		if len(fields) < 4 || !strings.HasPrefix(fields[1], cgroupMount) {
			continue
		}
		kind, options := fields[2], strings.Split(fields[3], ",")
		if kind == "cgroup2" && controllers == "" || kind == "cgroup" && slices.Contains(options, first) {
			return fields[1]
		}
	}
	return ""
}

// Unified reports whether the machine has only cgroup version 2.
func (c Cgroups) Unified() bool { return len(c) == 1 && c[0].Mount == cgroupMount }

// Remove deletes the lab's cgroups. It fails while they have processes.
func (c Cgroups) Remove() error { return c.remove("") }

func (c Cgroups) remove(child string) error {
	var errs []error
	for _, hierarchy := range c {
		errs = append(errs, removeCgroup(filepath.Join(hierarchy.Dir, child)))
	}
	return errors.Join(errs...)
}

func removeCgroup(dir string) error {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	for _, entry := range entries {
		if entry.IsDir() {
			if err := removeCgroup(filepath.Join(dir, entry.Name())); err != nil {
				return err
			}
		}
	}
	return os.Remove(dir)
}

// make creates a child of the lab's cgroups, or those themselves if child is empty.
func (c Cgroups) make(child string) error {
	for _, hierarchy := range c {
		dir := filepath.Join(hierarchy.Dir, child)
		if err := os.Mkdir(dir, 0o755); err != nil {
			return err
		}
		var err error
		switch {
		case c.Unified():
			err = delegateControllers(filepath.Dir(dir))
		case slices.Contains(strings.Split(hierarchy.Controllers, ","), "cpuset"):
			err = errors.Join(inherit(dir, "cpuset.cpus"), inherit(dir, "cpuset.mems"))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// delegateControllers gives the children of dir the controllers that a kubelet requires.
func delegateControllers(dir string) error {
	available, err := os.ReadFile(filepath.Join(dir, "cgroup.controllers"))
	if err != nil {
		return err
	}
	var enable []string
	for controller := range strings.FieldsSeq(string(available)) {
		if slices.Contains([]string{"cpu", "cpuset", "hugetlb", "memory", "pids"}, controller) {
			enable = append(enable, "+"+controller)
		}
	}
	return os.WriteFile(filepath.Join(dir, "cgroup.subtree_control"), []byte(strings.Join(enable, " ")), 0)
}

func inherit(dir, setting string) error {
	value, err := os.ReadFile(filepath.Join(filepath.Dir(dir), setting))
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(dir, setting), value, 0)
}

// join moves the calling process into a child of the lab's cgroups.
func (c Cgroups) join(child string) error {
	for _, hierarchy := range c {
		if err := os.WriteFile(filepath.Join(hierarchy.Dir, child, "cgroup.procs"), []byte("0"), 0); err != nil {
			return err
		}
	}
	return nil
}

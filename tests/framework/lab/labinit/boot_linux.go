package labinit

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

const systemd = "/usr/lib/systemd/systemd"

// kubeletSysctls are settings that a kubelet writes unless it finds these values.
var kubeletSysctls = map[string]string{
	"kernel/panic":              "10",
	"kernel/panic_on_oops":      "1",
	"kernel/keys/root_maxkeys":  "1000000",
	"kernel/keys/root_maxbytes": "25000000",
	"vm/overcommit_memory":      "1",
	"vm/panic_on_oom":           "0",
}

// boot does the work of firmware, kernel and initramfs, then becomes the node's systemd.
func boot(plan Plan, node Node) error {
	steps := []func() error{
		awaitCable,
		func() error { return configureNodeNetwork(node) },
		func() error { return unix.Sethostname([]byte(node.Name)) },
		func() error { return plan.Cgroups.join(node.Name) },
		func() error { return unix.Unshare(unix.CLONE_NEWCGROUP) },
		func() error { return mountDisks(plan, node) },
		mountKernel,
		func() error { return mountCgroups(plan.Cgroups) },
		makeDevices,
		shadowSysctls,
		enterRoot,
		func() error { return mountAll(mount{target: "/", flags: unix.MS_REC | unix.MS_SHARED}) },
		dropCapabilities,
	}
	unix.Umask(0o022)
	for _, step := range steps {
		if err := step(); err != nil {
			return err
		}
	}
	args := []string{systemd}
	if !plan.Cgroups.Unified() {
		// In a container, systemd reads its arguments as the kernel's command line.
		args = append(args, "systemd.unified_cgroup_hierarchy=0", "SYSTEMD_CGROUP_ENABLE_LEGACY_FORCE=1")
	}
	return unix.Exec(systemd, args, []string{"container=bootlace-lab"})
}

// awaitCable returns once the lab init has given this network namespace its link.
func awaitCable() error {
	_, err := io.Copy(io.Discard, os.Stdin)
	return err
}

// mountDisks mounts the node's root, and makes it the working directory.
func mountDisks(plan Plan, node Node) error {
	dir, name := plan.Dir, node.Name
	root, upper, work := dir.Memory(name, "root"), dir.Memory(name, "upper"), dir.Memory(name, "work")
	if err := makeDirs(upper, work, dir.Run(name), dir.Var(name), dir.VarLog(name)); err != nil {
		return err
	}
	lower := strings.Join(append([]string{dir.Layer(name)}, plan.Layers...), ":")
	err := mountAll(
		mount{kind: "overlay", target: root, options: fmt.Sprintf("lowerdir=%s,upperdir=%s,workdir=%s", lower, upper, work)},
		bindTree(dir.Run(name), root+"/run"),
		bindTree(dir.Var(name), root+"/var"),
		bind(dir.VarLog(name), root+"/var/log"),
	)
	if err != nil {
		return err
	}
	return os.Chdir(root)
}

// mountKernel shows the node the kernel, but lets it change only its own network.
func mountKernel() error {
	mounts := []mount{
		{kind: "proc", target: "proc"},
		bind("proc/sys", "proc/sys"),
		bind("proc/sys/net", "proc/sys/net"),
		readOnly("proc/sys"),
		{kind: "sysfs", target: "sys", flags: unix.MS_RDONLY},
		{kind: "tmpfs", target: "dev", options: "mode=755"},
		{kind: "devpts", target: "dev/pts", options: "newinstance,ptmxmode=666"},
	}
	if trigger := "proc/sysrq-trigger"; exists("/" + trigger) {
		mounts = append(mounts, bind(trigger, trigger), readOnly(trigger))
	}
	return mountAll(mounts...)
}

// mountCgroups mounts each hierarchy where the machine has it. The cgroup
// namespace makes the node's own cgroup the top of each.
func mountCgroups(cgroups Cgroups) error {
	var mounts []mount
	if !cgroups.Unified() {
		mounts = append(mounts, mount{kind: "tmpfs", target: relative(cgroupMount), options: "mode=755"})
	}
	for _, hierarchy := range cgroups {
		m := mount{kind: "cgroup", target: relative(hierarchy.Mount), options: hierarchy.Controllers}
		if hierarchy.Controllers == "" {
			m.kind = "cgroup2"
		} else if strings.HasPrefix(hierarchy.Controllers, "name=") {
			m.options = "none," + hierarchy.Controllers
		}
		mounts = append(mounts, m)
	}
	return mountAll(mounts...)
}

// makeDevices gives the node, and so its privileged pods, none of the machine's hardware.
func makeDevices() error {
	devices := map[string]uint64{
		"null": unix.Mkdev(1, 3), "zero": unix.Mkdev(1, 5), "full": unix.Mkdev(1, 7),
		"random": unix.Mkdev(1, 8), "urandom": unix.Mkdev(1, 9), "tty": unix.Mkdev(5, 0),
	}
	for name, number := range devices {
		path := filepath.Join("dev", name)
		if err := errors.Join(unix.Mknod(path, unix.S_IFCHR, int(number)), os.Chmod(path, 0o666)); err != nil {
			return fmt.Errorf("making %s: %w", path, err)
		}
	}
	return errors.Join(os.Symlink("null", "dev/kmsg"), os.Symlink("pts/ptmx", "dev/ptmx"))
}

// shadowSysctls covers the boot ID, and what the kubelet would write, with files of the node's own.
func shadowSysctls() error {
	bootID, err := os.ReadFile("proc/sys/kernel/random/uuid")
	if err != nil {
		return err
	}
	errs := []error{makeDirs("run/sysctls"), shadowSysctl("kernel/random/boot_id", string(bootID))}
	for name, value := range kubeletSysctls {
		errs = append(errs, shadowSysctl(name, value+"\n"))
	}
	return errors.Join(errs...)
}

func shadowSysctl(name, value string) error {
	file := filepath.Join("run/sysctls", filepath.Base(name))
	if err := os.WriteFile(file, []byte(value), 0o644); err != nil {
		return err
	}
	return mountAll(bind(file, filepath.Join("proc/sys", name)))
}

// dropCapabilities takes away those that no namespace confines.
func dropCapabilities() error {
	for _, capability := range []uintptr{unix.CAP_SYS_TIME, unix.CAP_SYS_MODULE, unix.CAP_SYS_RAWIO, unix.CAP_SYSLOG} {
		if err := unix.Prctl(unix.PR_CAPBSET_DROP, capability, 0, 0, 0); err != nil {
			return fmt.Errorf("dropping capability %d: %w", capability, err)
		}
	}
	return nil
}

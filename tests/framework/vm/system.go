//go:build linux

package vm

import (
	"context"
	"embed"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"bootlace/hack/image"
	"bootlace/hack/tools"
	"bootlace/tests/framework/lab"
	"bootlace/tests/framework/lab/labinit"
	"bootlace/tests/framework/vm/guest"
)

// What a newly installed machine runs, and the tag that it follows.
const (
	InstalledVersion = "installed"
	InstalledImage   = "os." + labinit.Domain + ":5000/acme/os:" + InstalledVersion
)

const updateTimer = "bootc-fetch-apply-updates.timer"

// files are what the system has on top of Debian.
//
//go:embed files
var files embed.FS

// thisFile is one of the inputs by which a disk is cached.
//
//go:embed system.go
var thisFile string

// links are those of ostree's layout, and the units that start.
var links = map[string]string{
	"ostree": "sysroot/ostree", "root": "var/roothome", "home": "var/home",
	// The image has a compiled policy and no modules, so finalization has none to rebuild.
	"usr/sbin/semodule": "../bin/true",

	"etc/systemd/system/timers.target.wants/" + updateTimer:         "/usr/lib/systemd/system/" + updateTimer,
	"etc/systemd/system/multi-user.target.wants/vm-network.service": "/usr/lib/systemd/system/vm-network.service",
	"etc/systemd/system/multi-user.target.wants/vm-guest.service":   "/usr/lib/systemd/system/vm-guest.service",
	"etc/systemd/system/multi-user.target.wants/kubelet.service":    "/usr/lib/systemd/system/kubelet.service",
}

// masked units have no work on these machines, and would only make each boot longer.
var masked = []string{
	"getty.target", "ldconfig.service", "dracut-shutdown.service", "modprobe@.service", "kmod-static-nodes.service",
	"systemd-udevd.service", "systemd-udevd-kernel.socket", "systemd-udevd-varlink.socket", "systemd-udev-trigger.service",
	"systemd-hwdb-update.service", "systemd-journal-catalog-update.service", "systemd-modules-load.service",
	"systemd-sysusers.service", "bootc-sysusers-shadow-sync.service", "systemd-random-seed.service", "systemd-user-sessions.service",
	"systemd-tmpfiles-setup-dev-early.service", "systemd-tmpfiles-setup-dev.service", "systemd-binfmt.service", "systemd-update-done.service",
	"dev-hugepages.mount", "sys-fs-fuse-connections.mount", "sys-kernel-config.mount", "sys-kernel-debug.mount", "sys-kernel-tracing.mount",
}

// unused is left out of the image: emulated, each file that bootc has to label makes an update slower.
var unused = []string{
	"etc/hostname", "etc/hosts", "etc/resolv.conf", "etc/fstab", "etc/machine-id", "etc/cni/net.d/*", "etc/ssl/certs/*.[0p]*",
	"etc/systemd/system/*.wants",
	"usr/share/bash-completion", "usr/share/ca-certificates", "usr/share/doc", "usr/share/i18n", "usr/share/info", "usr/share/lintian",
	"usr/share/locale", "usr/share/man", "usr/share/perl*", "usr/share/zoneinfo", "usr/share/zsh",
	"usr/bin/ctr", "usr/bin/crun", "usr/libexec/podman/podman-testing", "usr/lib/cni/[^hlp]*", "usr/lib/*/libperl*",
	"usr/lib/systemd/system-generators/[^o]*", "usr/lib/dracut", "usr/lib/grub", "usr/lib/udev/hwdb*", "usr/lib/*/gconv", "usr/lib/*/perl*",
	"usr/lib/modules/*/kernel/arch", "usr/lib/modules/*/kernel/drivers/[^bcnv]*", "usr/lib/modules/*/kernel/drivers/net/ethernet",
	"usr/lib/modules/*/kernel/net/*/netfilter", "usr/lib/modules/*/kernel/net/netfilter", "usr/lib/modules/*/kernel/net/sched",
}

var kernelArguments = []string{
	"rdinit=/vm-init", "rw", "panic=5", "security=selinux",
	// These make emulation faster.
	"mitigations=off", "cryptomgr.notests", "norandmaps", "init_on_alloc=0", "highres=off",
	// The console is where denials are looked for, so it gets every one.
	"console=ttyS0", "loglevel=6", "sysctl.kernel.printk_ratelimit=0",
}

// installSystem returns a folder with the image as an OCI layout, a disk on which it is installed, and a boot disk.
func (b builder) installSystem(ctx context.Context, root, policy string) (string, error) {
	source, sourceErr := tools.Root()
	bin, binErr := lab.Programs(ctx)
	trees, treesErr := fingerprint(os.DirFS(b.Bootc), files)
	program, programErr := image.Compile(ctx, source, "./tests/cmd/vm-guest", image.Native())
	if err := errors.Join(sourceErr, binErr, treesErr, programErr); err != nil {
		return "", err
	}
	return b.cached("system", []string{policy, bin, trees, string(program), string(vmInit), strings.Join(dracut, " "), thisFile}, func(dir string) error {
		tree := dir + "/tree"
		err := b.assemble(ctx, root, tree, [][]string{
			overlay(b.Bootc+"/usr", tree+"/usr"),
			overlay(policy+"/usual/etc", tree+"/etc"),
			overlay(b.Policy+"/usr/share/containers", tree+"/usr/share/containers"),
			{"cp", "--dereference", bin + "/kubelet", tree + "/usr/bin/"},
		})
		if err != nil {
			return err
		}
		if err := errors.Join(addKernel(ctx, root, dir), writeFile(tree+"/usr/bin/vm-guest", program, 0o755)); err != nil {
			return err
		}
		if err := errors.Join(install(ctx, root, dir), makeBootDisk(ctx, root, dir)); err != nil {
			return err
		}
		return run(ctx, []string{"rm", "--recursive", tree, dir + "/files", dir + "/repo", dir + "/sysroot"})
	})
}

// assemble lays the system out as ostree wants it.
func (b builder) assemble(ctx context.Context, root, tree string, additions [][]string) error {
	own := filepath.Dir(tree) + "/files"
	err := run(ctx, []string{"mkdir", tree}, []string{"cp", "--archive", "--link", "--target-directory=" + tree,
		root + "/usr", root + "/etc", root + "/bin", root + "/sbin", root + "/lib", root + "/lib64"})
	if err := errors.Join(err, os.CopyFS(filepath.Dir(tree), files)); err != nil {
		return err
	}
	var errs []error
	for _, pattern := range unused {
		paths, err := fs.Glob(os.DirFS(tree), pattern)
		errs = append(errs, err)
		for _, path := range paths {
			errs = append(errs, os.RemoveAll(filepath.Join(tree, path)))
		}
	}
	errs = append(errs, run(ctx, append(additions, overlay(own, tree))...))
	for path, target := range links {
		errs = append(errs, symlink(target, filepath.Join(tree, path)))
	}
	for _, unit := range masked {
		errs = append(errs, symlink("/dev/null", filepath.Join(tree, "etc/systemd/system", unit)))
	}
	for name := range strings.FieldsSeq("boot dev proc run sys sysroot tmp var") {
		errs = append(errs, os.Mkdir(filepath.Join(tree, name), 0o755))
	}
	return errors.Join(append(errs,
		os.Chmod(tree+"/tmp", 0o777|fs.ModeSticky),
		writeFile(tree+"/etc/machine-id", nil, 0o444),
		writeFile(tree+guest.VersionFile, []byte(InstalledVersion), 0o644),
	)...)
}

// install makes an image of the tree, as Fedora's are made, and deploys that on a disk.
func install(ctx context.Context, root, dir string) error {
	const bootc, sysroot = work + "/tree/usr/bin/bootc", work + "/sysroot"
	do := func(argv ...string) []string { return inRoot(root, dir, argv...) }
	deploy := []string{
		bootc, "internals", "ostree-container", "image", "deploy", "--sysroot=" + sysroot, "--stateroot=default",
		"--imgref=ostree-unverified-image:oci:" + work + "/image", "--target-imgref=ostree-unverified-registry:" + InstalledImage,
	}
	for _, argument := range kernelArguments {
		deploy = append(deploy, "--karg="+argument)
	}
	err := run(ctx,
		do("mkdir", "repo", "sysroot"),
		do("mv", "tree/etc", "tree/usr/etc"),
		do("ostree", "init", "--repo=repo", "--mode=bare"),
		do("ostree", "commit", "--repo=repo", "--fsync=false", "--branch=os", "--bootable", "--no-xattrs", "--selinux-policy=tree",
			"--selinux-labeling-epoch=1", "--add-metadata-string=version="+InstalledVersion, "--tree=dir=tree"),
		do(bootc, "internals", "ostree-container", "encapsulate", "--repo=repo", "--compression-fast", "os", "oci:"+work+"/image"),
		do("ostree", "admin", "init-fs", "--modern", sysroot),
		do("ostree", "admin", "stateroot-init", "--sysroot="+sysroot, "default"),
		do("ostree", "config", "--repo=sysroot/ostree/repo", "set", "sysroot.bootloader", "none"),
		do("ostree", "config", "--repo=sysroot/ostree/repo", "set", "sysroot.bootprefix", "true"),
		do("ostree", "config", "--repo=sysroot/ostree/repo", "set", "sysroot.readonly", "true"),
		do(deploy...),
	)
	if err != nil {
		return err
	}
	deployment, err := only(dir + "/sysroot/ostree/deploy/default/deploy/*.0")
	if err != nil {
		return err
	}
	deployment = work + strings.TrimPrefix(deployment, dir)
	// ostree labels what it copies only where SELinux is on, which it is not on the builder.
	label := func(top string, arguments ...string) []string {
		return do(slices.Concat([]string{"setfiles", "-F", "-m", "-r", top}, arguments)...)
	}
	const contexts, stateroot = work + "/tree/usr/etc/selinux/targeted/contexts/files/file_contexts", sysroot + "/ostree/deploy/default"
	return run(ctx,
		label(sysroot, "-e", sysroot+"/ostree/repo/objects", "-e", deployment, contexts, sysroot),
		label(stateroot, contexts, stateroot+"/var"),
		label(deployment, contexts, deployment+"/etc"),
		[]string{"mkfs.ext4", "-q", "-E", "lazy_itable_init=0", "-d", dir + "/sysroot", dir + "/disk", "8G"},
	)
}

// makeBootDisk writes a disk that holds only GRUB, which makes its menu from ostree's entries.
func makeBootDisk(ctx context.Context, root, dir string) error {
	err := run(ctx,
		inRoot(root, dir, "tar", "--create", "--file=grub.tar", "--directory=files/usr/lib/vm", "grub.cfg"),
		inRoot(root, dir, "grub-mkimage", "--format=i386-pc", "--memdisk=grub.tar", "--prefix=(memdisk)", "--output=core.img",
			"biosdisk", "memdisk", "tar", "ext2", "gzio", "serial", "terminal", "normal", "linux", "blsuki"),
	)
	if err != nil {
		return err
	}
	first, firstErr := os.ReadFile(root + "/usr/lib/grub/i386-pc/boot.img")
	core, coreErr := os.ReadFile(dir + "/core.img")
	return errors.Join(firstErr, coreErr, os.WriteFile(dir+"/boot-disk", append(first, core...), 0o644), os.Truncate(dir+"/boot-disk", 1<<20))
}

//go:build linux

package vm

import (
	"context"
	_ "embed"
	"errors"
	"path/filepath"
	"slices"

	"bootlace/tests/framework/lab"
)

// suite is Debian testing, the first with an ostree that a current bootc can use.
const suite = "forky"

var recipe = []string{
	"--variant=essential",
	// A mirror may be a snapshot. Signatures are still checked.
	`--aptopt=Acquire::Check-Valid-Until "false"`,
	"--include=systemd,systemd-sysv,udev,dbus-broker,kmod,mount,iproute2,procps,ca-certificates,zstd," +
		"dracut,linux-image-cloud-amd64,grub-pc-bin,policycoreutils," +
		"ostree,ostree-boot,composefs,bubblewrap,skopeo,podman,containerd,crun,containernetworking-plugins",
	// The kernel's package would spend a while on an initramfs that is not used.
	`--setup-hook=mkdir -p "$1/etc/kernel/postinst.d" && touch "$1/etc/kernel/postinst.d/dracut"`,
	"--dpkgopt=force-confold",
}

// vmInit is the whole of the initramfs's work. Emulated, the usual one with its own systemd takes half a minute.
//
//go:embed initramfs/vm-init
var vmInit []byte

const prepareRootConfig = "usr/lib/ostree/prepare-root.conf"

var dracut = []string{
	"dracut", "--force", "--no-hostonly", "--zstd", "--modules=base", "--include", work + "/initramfs", "/",
	"--install=/usr/lib/ostree/ostree-prepare-root chroot", "--drivers=virtio_blk virtio_net virtio_rng erofs overlay loop",
}

// debianRoot returns the root from which the machines' system is taken, and in which it is built.
func (b builder) debianRoot(ctx context.Context) (string, error) {
	return b.cached("root", append([]string{suite}, recipe...), func(root string) error {
		return lab.InstallDebian(ctx, root, suite, recipe...)
	})
}

// addKernel puts the kernel and an initramfs where ostree looks for them in dir's tree.
func addKernel(ctx context.Context, root, dir string) error {
	modules, modulesErr := only(dir + "/tree/usr/lib/modules/*")
	config, configErr := files.ReadFile("files/" + prepareRootConfig)
	err := errors.Join(modulesErr, configErr,
		writeFile(dir+"/initramfs/"+prepareRootConfig, config, 0o644), writeFile(dir+"/initramfs/vm-init", vmInit, 0o755))
	if err != nil {
		return err
	}
	kernel := filepath.Base(modules)
	return run(ctx,
		[]string{"cp", "--remove-destination", root + "/boot/vmlinuz-" + kernel, modules + "/vmlinuz"},
		inRoot(root, dir, slices.Concat(dracut, []string{"tree/usr/lib/modules/" + kernel + "/initramfs.img", kernel})...),
	)
}

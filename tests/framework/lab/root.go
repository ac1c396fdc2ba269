//go:build linux

package lab

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
)

// suite is Debian 13, whose systemd can soft-reboot.
const suite = "trixie"

// recipe and suite decide what a node's root holds, and so name it in the cache.
var recipe = []string{
	"--variant=essential",
	"--include=systemd,systemd-sysv,dbus-broker,mount,iproute2,iptables,ca-certificates," +
		"containerd,runc,containernetworking-plugins,skopeo",
}

// nodeRoot returns the folder with the nodes' operating system, and builds it the
// first time. All clones share it, so the caller must hold the machine's lock.
func nodeRoot(ctx context.Context, progress io.Writer) (string, error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	key := sha256.Sum256([]byte(strings.Join(recipe, " ") + " " + suite))
	root := filepath.Join(cache, "bootlace", fmt.Sprintf("node-root-%x", key[:6]))
	if _, err := os.Stat(root); err == nil {
		return root, nil
	}

	fmt.Fprintf(progress, "Building the nodes' root, once, in %s\n", root)
	partial := root + ".partial"
	if err := os.RemoveAll(partial); err != nil {
		return "", err
	}
	if err := os.MkdirAll(partial, 0o755); err != nil {
		return "", err
	}
	if err := InstallDebian(ctx, partial, suite, recipe...); err != nil {
		return "", err
	}
	return root, os.Rename(partial, root)
}

// InstallDebian fills a folder with a Debian root. The options are mmdebstrap's.
func InstallDebian(ctx context.Context, root, suite string, options ...string) error {
	build := exec.CommandContext(ctx, "mmdebstrap", slices.Concat(options, []string{suite, root}, aptSources(ctx, suite))...)
	// In namespaces of its own, no mount or process of an interrupted build stays behind.
	build.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWPID, Unshareflags: syscall.CLONE_NEWNS}
	if output, err := build.CombinedOutput(); err != nil {
		return fmt.Errorf("building the nodes' root with mmdebstrap: %w\n%s", err, output)
	}
	return nil
}

// aptSources points at the Debian mirror that this machine uses. With none, it
// leaves the choice to mmdebstrap.
func aptSources(ctx context.Context, suite string) []string {
	query := exec.CommandContext(ctx, "apt-get", "indextargets", "--format", "$(REPO_URI)", "Origin: Debian", "Label: Debian")
	output, err := query.Output()
	mirrors := strings.Fields(string(output))
	if err != nil || len(mirrors) == 0 {
		return nil
	}
	return []string{fmt.Sprintf("deb %s %s main", mirrors[0], suite)}
}

//go:build linux

package lab

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"bootlace/tests/framework/lab/labinit"
)

// Disk is a folder of a node that ForChaos puts on a small file system.
type Disk string

// The disks that can be filled.
const (
	// KubeletDisk has the kubelet's config.json.
	KubeletDisk Disk = labinit.KubeletDir
	// OstreeDisk has bootc's auth.json. A reboot empties it.
	OstreeDisk Disk = labinit.OstreeDir
)

// ballastLimit is more than a small disk holds.
const ballastLimit = 2 << 20

// Fill takes all of the disk's free space, until Free.
func (n *Node) Fill(disk Disk) error {
	if !n.lab.chaos {
		return errNoChaos
	}
	err := os.WriteFile(n.ballast(disk), make([]byte, ballastLimit), 0o600)
	switch {
	case errors.Is(err, unix.ENOSPC):
		return nil
	case err == nil, errors.Is(err, os.ErrNotExist):
		// Between two boots there is no such disk.
		return errors.Join(fmt.Errorf("%s: %w", n.Name, ErrNodeDown), n.Free(disk))
	}
	return err
}

// IsFilled reports whether a Fill still stands.
func (n *Node) IsFilled(disk Disk) bool {
	_, err := os.Stat(n.ballast(disk))
	return err == nil
}

// Free undoes Fill.
func (n *Node) Free(disk Disk) error { return os.RemoveAll(n.ballast(disk)) }

func (n *Node) ballast(disk Disk) string {
	return filepath.Join(n.Host().Root, string(disk), "ballast")
}

// keepDisksMounted has systemd leave the small disks alone in a soft reboot: only the lab init can mount them.
func keepDisksMounted(units string) error {
	var errs []error
	for _, dir := range []string{labinit.KubeletDir, labinit.KubeletDir + "/pods", labinit.OstreeDir} {
		unit := strings.ReplaceAll(dir[1:], "/", "-") + ".mount"
		content := fmt.Appendf(nil, "[Unit]\nDefaultDependencies=no\n\n[Mount]\nWhat=lab\nWhere=%s\n", dir)
		errs = append(errs, writeFile(filepath.Join(units, unit), content, 0o644))
	}
	return errors.Join(errs...)
}

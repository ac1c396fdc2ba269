package systemd

import (
	"fmt"
	"strings"

	"golang.org/x/sys/unix"
)

const (
	labelAttribute = "security.selinux"
	// systemdFileType is the one SELinux type whose files and pipes systemd may make and open.
	systemdFileType = "init_var_run_t"
)

// labelForSystemd lets systemd open a unit's files in a folder. It does that before
// it changes domain, and may not where a kubelet has made the folder.
func labelForSystemd(dir string) error {
	buffer := make([]byte, 1024)
	size, err := unix.Getxattr(dir, labelAttribute, buffer)
	if err != nil {
		return nil //nolint:nilerr // A folder without a label is on a host without SELinux.
	}
	label := string(buffer[:size])
	wanted := withType(label, systemdFileType)
	if wanted == label {
		return nil
	}
	if err := unix.Setxattr(dir, labelAttribute, []byte(wanted), 0); err != nil {
		return fmt.Errorf("giving %s the SELinux type %s: %w", dir, systemdFileType, err)
	}
	return nil
}

// withType replaces the third part of user:role:type:level.
func withType(label, fileType string) string {
	parts := strings.SplitN(label, ":", 4)
	if len(parts) < 3 {
		return label
	}
	parts[2] = fileType
	return strings.Join(parts, ":")
}

package bootc

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"bootlace/daemon/decide"
	"bootlace/daemon/internal/hostexec"
)

// pruneTimeout allows for a slow disk: pruning walks the whole repository.
const pruneTimeout = 15 * time.Minute

// Client runs bootc on a host. It never passes --apply, which can reboot into a
// locked entry's predecessor or exit without rebooting: systemd is asked instead.
//
// No method but StartDownload may be called while a download runs, since each
// would wait for bootc's lock.
type Client struct {
	// Commands runs what is short, and Download runs "bootc switch".
	Commands, Download hostexec.Slot
	// Env returns the environment of commands that may reach a registry.
	Env func() []string
}

// Status reads the host's deployments.
func (c Client) Status(ctx context.Context) (decide.BootcStatus, error) {
	output, err := c.run(ctx, "bootc", "status", "--json", "--format-version", "1")
	if refusal, ok := errors.AsType[*hostexec.Error](err); ok {
		if refusal.NotFound() && !c.isInstalled(ctx) || strings.Contains(refusal.Stderr, "not booted via bootc") {
			return decide.BootcStatus{}, ctx.Err()
		}
	}
	if err != nil {
		return decide.BootcStatus{}, err
	}
	return ParseStatus(output)
}

// isInstalled tells a bootc that systemd may not execute from none at all.
func (c Client) isInstalled(ctx context.Context) bool {
	status, err := c.Commands.Check(ctx, "test", "-e", "/usr/bin/bootc")
	return err == nil && status == 0
}

// StartDownload begins to stage an image, locked if features.SwitchLocked. If it
// is staged already, that changes nothing, not even the lock. withProgress asks
// for progress, which a host may be unable to give.
func (c Client) StartDownload(ctx context.Context, image string, status decide.BootcStatus, features decide.BootcFeatures, withProgress bool) error {
	argv := []string{"bootc", "switch", "--quiet"}
	if withProgress && c.reportsProgress(ctx) {
		c.Download.WithProgress, argv = true, append(argv, progressFlag)
	}
	if features.SwitchLocked {
		argv = append(argv, "--download-only")
	}
	// A switch without the flag would turn the host's enforcement off.
	for _, entry := range []*decide.BootcEntry{status.Booted, status.Staged} {
		if entry != nil && entry.Signature == decide.SignaturePolicy {
			argv = append(argv, "--enforce-container-sigpolicy")
			break
		}
	}
	return c.Download.Start(ctx, c.Env(), append(argv, image)...)
}

// Lock keeps a reboot from applying the staged entry. One must be staged: without
// it, upgrade would download whatever the booted tag names.
func (c Client) Lock(ctx context.Context, features decide.BootcFeatures) error {
	if features.OstreeLock {
		return c.do(ctx, "ostree", "admin", "lock-finalization")
	}
	return c.do(ctx, "bootc", "upgrade", "--quiet", "--download-only")
}

// Unlock lets the next reboot apply the staged entry.
func (c Client) Unlock(ctx context.Context, features decide.BootcFeatures) error {
	switch {
	case features.OstreeLock:
		return c.do(ctx, "ostree", "admin", "lock-finalization", "--unlock")
	case features.CanLock():
		return c.do(ctx, "bootc", "upgrade", "--from-downloaded")
	default:
		return nil
	}
}

// PrepareSoftReboot mounts the staged entry, which must be unlocked, at /run/nextroot.
func (c Client) PrepareSoftReboot(ctx context.Context, features decide.BootcFeatures) error {
	if features.ShowsLock {
		return c.do(ctx, "bootc", "upgrade", "--from-downloaded", "--soft-reboot=required")
	}
	return c.do(ctx, "bootc", "upgrade", "--quiet", "--soft-reboot=required")
}

// CancelSoftReboot unmounts /run/nextroot, and has ostree forget that it was prepared.
func (c Client) CancelSoftReboot(ctx context.Context) error {
	return c.do(ctx, "ostree", "admin", "prepare-soft-reboot", "--reset")
}

// Discard removes the staged entry. status must be fresh: with nothing staged,
// ostree's index 0 is another deployment.
func (c Client) Discard(ctx context.Context, status decide.BootcStatus) error {
	switch {
	case status.Staged == nil:
		return nil
	case status.Composefs():
		return c.do(ctx, "bootc", "delete-deployment", status.Staged.ComposefsVerity)
	default:
		return c.do(ctx, "ostree", "admin", "undeploy", "0")
	}
}

// QueueRollback makes the rollback entry the next to boot, and discards what is
// staged. status must be fresh, since the command is a toggle.
func (c Client) QueueRollback(ctx context.Context, status decide.BootcStatus) error {
	if status.RollbackQueued {
		return c.Discard(ctx, status)
	}
	return c.do(ctx, "bootc", "rollback")
}

// UnqueueRollback makes the booted entry the default again, and discards what is
// staged. status must be fresh, since the command is a toggle.
func (c Client) UnqueueRollback(ctx context.Context, status decide.BootcStatus) error {
	switch {
	case !status.RollbackQueued:
		return nil
	case status.Rollback.Reported() != nil:
		return c.do(ctx, "bootc", "rollback")
	}
	// bootc refuses an entry that is no image, in either direction. The booted one comes after it.
	if err := c.Discard(ctx, status); err != nil {
		return err
	}
	return c.do(ctx, "ostree", "admin", "set-default", "1")
}

// Prune frees the layers of images that no entry uses. bootc does that by itself
// only after it has staged another, for which a full disk has no room.
func (c Client) Prune(ctx context.Context, status decide.BootcStatus) error {
	if status.Composefs() {
		return nil // Deleting a deployment has collected them.
	}
	c.Commands.Timeout = pruneTimeout
	return c.do(ctx, "bootc", "internals", "cleanup")
}

// WithdrawRebootRequest removes the file by which bootc asks for a reboot, unless a reboot would change something.
func (c Client) WithdrawRebootRequest(ctx context.Context, status decide.BootcStatus) error {
	if status.Staged != nil || status.RollbackQueued {
		return nil
	}
	return c.do(ctx, "rm", "-f", "/run/reboot-required")
}

func (c Client) do(ctx context.Context, argv ...string) error {
	_, err := c.run(ctx, argv...)
	return err
}

func (c Client) run(ctx context.Context, argv ...string) ([]byte, error) {
	output, err := c.Commands.Run(ctx, c.Env(), argv...)
	if err != nil {
		return nil, &commandError{argv: argv, err: err}
	}
	return output, nil
}

// commandError names the command last, so that a message begins with its cause.
type commandError struct {
	argv []string
	err  error
}

func (e *commandError) Error() string {
	return fmt.Sprintf("%s (from %s)", lastError(e.err.Error()), strings.Join(e.argv, " "))
}

func (e *commandError) Unwrap() error { return e.err }

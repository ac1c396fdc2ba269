package fakebootc

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"
)

const (
	errNothingStaged = failure("No staged deployment found")
	errArming        = failure("Input/output error")
)

// A change is a verb that alters the deployments. It reports whether there is
// now something for --apply to reboot into.
type change func(context.Context, arguments) (pending bool, err error)

func (p *process) bootc(ctx context.Context, words []string) error {
	if len(words) == 0 {
		return usageError("'bootc' requires a subcommand but one was not provided")
	}
	verb, words := words[0], words[1:]
	switch verb {
	case "--version", "-V":
		p.printf("bootc %s\n", p.state.Release.Version())
		return nil
	case "--help", "-h":
		p.printf("Usage: bootc <COMMAND>\n\nCommands:\n  upgrade\n  switch\n  rollback\n  status\n")
		return nil
	case "internals":
		if !slices.Equal(words, []string{"cleanup"}) {
			return unmodelled("internals other than cleanup")
		}
		return p.change(ctx, arguments{}, func(context.Context, arguments) (bool, error) { return false, p.prune() })
	case "status", "switch", "upgrade", "rollback":
	default:
		return usagef("unrecognized subcommand '%s'", verb)
	}

	flags := flagsOf(verb, p.state.Release)
	if asksForHelp(words) {
		p.printf("%s", helpFor(verb, flags))
		return nil
	}
	args, err := parseArguments(verb, flags, words)
	if err != nil {
		return err
	}
	switch verb {
	case "switch":
		return chain("Switching", p.change(ctx, args, p.switchImage))
	case "upgrade":
		return chain("Upgrading", p.change(ctx, args, p.upgrade))
	case "rollback":
		return chain("Rollback", p.change(ctx, args, p.rollback))
	default:
		return chain("Status", p.status(ctx, args))
	}
}

func (p *process) change(ctx context.Context, args arguments, verb change) error {
	if p.inContainer() {
		return failure("Detected container; this command requires a booted host system.")
	}
	if p.state.Booted() == nil {
		return failure("System not booted via bootc")
	}
	if err := p.openProgress(args); err != nil {
		return err
	}
	return p.locked(ctx, func() error {
		pending, err := verb(ctx, args)
		if err != nil || !pending || !args.has(flagApply) {
			return err
		}
		return chain("Initiating reboot", p.reboot(ctx))
	})
}

func (p *process) switchImage(ctx context.Context, args arguments) (bool, error) {
	if args.has(flagFromDownloaded) {
		return true, p.unlockDownloaded(args)
	}
	if args.has(flagTransport) && args.flags[flagTransport] != "registry" {
		return false, unmodelled("the transport " + args.flags[flagTransport])
	}
	tracked := p.state.tracked()
	if !tracked.Incompatible && tracked.Image == args.target && tracked.EnforceSignature == args.has(flagEnforce) {
		p.printf("Image specification is unchanged.\n")
		return p.state.Staged != nil && p.state.Release.since("1.16.3"), nil
	}
	pulled, err := p.pull(ctx, args.target, args.has(flagEnforce))
	if err != nil {
		return false, chain("Switching (ostree)", err)
	}
	return true, p.stage(ctx, pulled, args)
}

func (p *process) upgrade(ctx context.Context, args arguments) (bool, error) {
	if args.has(flagFromDownloaded) {
		return true, p.unlockDownloaded(args)
	}
	tracked := *p.state.tracked()
	if tracked.Incompatible {
		return false, failure("Deployment contains local rpm-ostree modifications; cannot upgrade via bootc.")
	}
	// Only a reference to the very manifest that is installed needs no registry.
	latest := tracked
	if !strings.HasSuffix(tracked.Image, "@"+tracked.Digest) {
		var err error
		if latest, err = p.pull(ctx, tracked.Image, tracked.EnforceSignature); err != nil {
			return false, err
		}
	}
	switch staged := p.state.Staged; {
	case staged != nil && staged.Digest == latest.Digest:
		p.printf("Staged update present, not changed.\n")
		if p.state.Release.since("1.12") { // Earlier releases know of no lock.
			if err := p.setLock(args.has(flagDownloadOnly)); err != nil {
				return false, err
			}
		}
		return true, p.prepareSoftReboot(*staged, args)
	case p.state.Booted().Digest == latest.Digest:
		p.printf("No update available.\n")
		return false, nil
	default:
		return true, p.stage(ctx, latest, args)
	}
}

func (p *process) rollback(_ context.Context, args arguments) (bool, error) {
	switch {
	case p.state.Rollback() == nil:
		return false, failure("No rollback available")
	case p.state.Rollback().Incompatible:
		return false, failure("Rollback is not container image based")
	case !p.state.RollbackQueued() && p.armingFails():
		return false, errArming
	}
	if err := p.dropStage(); err != nil {
		return false, err
	}
	slices.Reverse(p.state.Deployments)
	if err := p.save(p.state); err != nil {
		return false, err
	}
	if p.state.RollbackQueued() {
		p.printf("Next boot: rollback deployment\n")
	} else {
		p.printf("Next boot: current deployment\n")
	}
	if err := p.announce(); err != nil {
		return false, err
	}
	return true, p.prepareSoftReboot(p.state.Deployments[0], args)
}

// stage goes on, under the sysroot lock, well after the entry is there for a reboot to apply.
func (p *process) stage(ctx context.Context, pulled Deployment, args arguments) error {
	p.progress.began("staging", pulled.Digest)
	pulled.Locked = args.has(flagDownloadOnly)
	if err := p.dropStage(); err != nil {
		return err
	}
	p.state.stage(pulled)
	if err := p.save(p.state); err != nil {
		return err
	}
	if err := p.pullBoundImages(ctx); err != nil {
		return err
	}
	if err := p.prune(); err != nil {
		return err
	}
	p.printf("Queued for next boot: %s\n  Version: %s\n  Digest: %s\n", pulled.Image, pulled.Version, pulled.Digest)
	if err := p.announce(); err != nil {
		return err
	}
	return p.prepareSoftReboot(*p.state.Staged, args)
}

// dropStage takes the lock file along, but only if there is a stage.
func (p *process) dropStage() error {
	if p.state.Staged == nil {
		return nil
	}
	p.state.discardStaged()
	return p.disk().RemoveAll(StageLockPath)
}

func (p *process) pullBoundImages(ctx context.Context) error {
	if err := p.delay(ctx, func(f Faults) time.Duration { return f.BoundImageDelay }); err != nil {
		return err
	}
	if p.state.Staged.BindsMissingImage {
		return failure("Staging: Pulling bound images: Failed to pull image: manifest unknown")
	}
	return nil
}

// prune is the only way in which layers leave a host.
func (p *process) prune() error {
	p.state.Cached = slices.DeleteFunc(p.state.Cached, func(digest string) bool { return !p.state.Deploys(digest) })
	return p.save(p.state)
}

func (p *process) unlockDownloaded(args arguments) error {
	if err := p.setLock(false); err != nil {
		return err
	}
	p.printf("Staged deployment will now be applied on reboot\n")
	return p.prepareSoftReboot(*p.state.Staged, args)
}

func (p *process) setLock(locked bool) error {
	switch {
	case p.state.Staged == nil:
		return errNothingStaged
	case p.state.Staged.Locked == locked:
		return nil
	case !locked && p.armingFails():
		return errArming
	}
	p.state.Staged.Locked = locked
	if locked {
		return errors.Join(p.save(p.state), p.disk().WriteFile(StageLockPath, nil))
	}
	return errors.Join(p.save(p.state), p.disk().RemoveAll(StageLockPath))
}

// prepareSoftReboot comes last in a verb, so its failure undoes nothing.
func (p *process) prepareSoftReboot(target Deployment, args arguments) error {
	switch capable := p.state.softRebootCapable(target); {
	case !args.has(flagSoftReboot), !capable && args.flags[flagSoftReboot] == "auto":
		return nil
	case !capable:
		return failure("Soft reboot was required but the deployment is not soft-reboot capable")
	case p.state.NoComposefs:
		return failure("Preparing soft reboot: soft reboot requires composefs")
	}
	p.state.NextRoot = &target
	return errors.Join(p.save(p.state), p.disk().WriteFile(NextRootMarkerPath, nil))
}

// reboot never returns after a request that was accepted, until it is killed.
func (p *process) reboot(ctx context.Context) error {
	faults, err := p.Faults()
	if err != nil {
		return err
	}
	if p.Reboot == nil {
		return failure("this host has no systemd to ask")
	}
	if !faults.IgnoresReboot {
		if err := p.Reboot(ctx, p.SoftRebootPrepared()); err != nil {
			return err
		}
	}
	for err == nil {
		err = p.pause(ctx, time.Time{})
	}
	return err
}

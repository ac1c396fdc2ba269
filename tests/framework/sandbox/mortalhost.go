package sandbox

import (
	"context"

	"bootlace/daemon/host"
)

// mortalHost keeps a killed daemon from changing its host. What it may still read
// does no harm, since it can tell nobody.
type mortalHost struct {
	host.Host
	// mounts has only the folders that the chart mounts.
	mounts host.Disk
	killed func() bool
}

func (h mortalHost) Disk() host.Disk { return h.mounts }

func (h mortalHost) unlessKilled(change func() error) error {
	if h.killed() {
		return errKilled
	}
	return change()
}

func (h mortalHost) Launch(ctx context.Context, command host.Command) error {
	return h.unlessKilled(func() error { return h.Host.Launch(ctx, command) })
}

func (h mortalHost) Remove(ctx context.Context, name string) error {
	return h.unlessKilled(func() error { return h.Host.Remove(ctx, name) })
}

func (h mortalHost) Start(ctx context.Context, name string) error {
	return h.unlessKilled(func() error { return h.Host.Start(ctx, name) })
}

func (h mortalHost) Stop(ctx context.Context, name string) error {
	return h.unlessKilled(func() error { return h.Host.Stop(ctx, name) })
}

func (h mortalHost) Restart(ctx context.Context, name string) error {
	return h.unlessKilled(func() error { return h.Host.Restart(ctx, name) })
}

func (h mortalHost) Mask(ctx context.Context, name string) error {
	return h.unlessKilled(func() error { return h.Host.Mask(ctx, name) })
}

func (h mortalHost) Unmask(ctx context.Context, name string) error {
	return h.unlessKilled(func() error { return h.Host.Unmask(ctx, name) })
}

func (h mortalHost) Reboot(ctx context.Context) error {
	return h.unlessKilled(func() error { return h.Host.Reboot(ctx) })
}

func (h mortalHost) SoftReboot(ctx context.Context) error {
	return h.unlessKilled(func() error { return h.Host.SoftReboot(ctx) })
}

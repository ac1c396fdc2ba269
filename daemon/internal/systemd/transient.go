package systemd

import (
	"context"
	"path"
	"path/filepath"
	"strings"
	"time"

	sd "github.com/coreos/go-systemd/v22/dbus"
	"github.com/go-logr/logr"
	"github.com/godbus/dbus/v5"

	"bootlace/daemon/host"
)

// Launch implements host.Host.
func (h *Host) Launch(ctx context.Context, command host.Command) error {
	if command.Stdout != "" {
		// If this fails and mattered, the unit's status says so.
		if err := labelForSystemd(filepath.Join(h.root, path.Dir(command.Stdout))); err != nil {
			logr.FromContextOrDiscard(ctx).Error(err, "SELinux may deny systemd a command's files")
		}
	}
	return h.call(ctx, "starting "+command.Unit, func(ctx context.Context) (err error) {
		var properties []sd.Property
		var others []sd.PropertyCollection
		if command.Progress != (host.Progress{}) {
			if properties, others, err = h.withProgress(ctx, command); err != nil {
				return err
			}
		}
		_, err = h.manager.StartTransientUnitAux(ctx, command.Unit, "fail", append(propertiesOf(command), properties...), others, nil)
		return err
	})
}

// propertiesOf has systemd execute the program itself, which is what gives bootc the
// SELinux domain that it needs. It uses nothing that came after systemd 240.
func propertiesOf(command host.Command) []sd.Property {
	type environmentFile struct {
		Path     string
		Optional bool
	}
	properties := []sd.Property{
		sd.PropDescription(command.Description),
		sd.PropType("exec"),
		sd.PropRemainAfterExit(true),
		execStart(command.Argv),
		property("Environment", command.Env),
		property("UMask", uint32(0o077)),
	}
	if command.EnvFile != "" {
		properties = append(properties, property("EnvironmentFiles", []environmentFile{{Path: command.EnvFile}}))
	}
	if command.Stdout != "" {
		properties = append(properties, property("StandardOutputFile", command.Stdout), property("StandardErrorFile", command.Stderr))
	}
	return properties
}

// Remove implements host.Host.
func (h *Host) Remove(ctx context.Context, name string) error {
	return h.call(ctx, "removing "+name, func(ctx context.Context) error { return h.remove(ctx, name) })
}

func (h *Host) remove(ctx context.Context, name string) error {
	if err := h.stop(ctx, name); err != nil {
		return err
	}
	if err := h.manager.ResetFailedUnitContext(ctx, name); err != nil && !isError(err, "NoSuchUnit") {
		return err
	}
	_, err := h.await(ctx, name, func(status sd.UnitStatus) bool { return !unitOf(status).Exists })
	return err
}

// Schedule implements host.Host.
func (h *Host) Schedule(ctx context.Context, timer, description string, delay time.Duration, commands [][]string) error {
	type monotonicTimer struct {
		Base   string
		Micros uint64
	}
	service := sd.PropertyCollection{
		Name: strings.TrimSuffix(timer, ".timer") + ".service",
		Properties: []sd.Property{
			sd.PropDescription(description),
			sd.PropType("oneshot"),
			property("CollectMode", "inactive-or-failed"),
		},
	}
	for _, argv := range commands {
		service.Properties = append(service.Properties, execStart(argv))
	}
	return h.call(ctx, "starting "+timer, func(ctx context.Context) error {
		_, err := h.manager.StartTransientUnitAux(ctx, timer, "fail", []sd.Property{
			sd.PropDescription(description),
			property("TimersMonotonic", []monotonicTimer{{"OnActiveSec", uint64(delay.Microseconds())}}),
			property("RemainAfterElapse", false),
		}, []sd.PropertyCollection{service}, nil)
		return err
	})
}

// execStart doubles each $, which systemd would take for a variable.
func execStart(argv []string) sd.Property {
	escaped := make([]string, len(argv))
	for i, word := range argv {
		escaped[i] = strings.ReplaceAll(word, "$", "$$")
	}
	return sd.PropExecStart(escaped, false) // Whatever its name says, true would ignore a failure.
}

func property[T any](name string, value T) sd.Property {
	return sd.Property{Name: name, Value: dbus.MakeVariant(value)}
}

func isService(name string) bool { return strings.HasSuffix(name, ".service") }

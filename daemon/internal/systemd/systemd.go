// Package systemd is a real host: its systemd, reached over the D-Bus socket that
// is mounted below the host root.
package systemd

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	sd "github.com/coreos/go-systemd/v22/dbus"
	"github.com/godbus/dbus/v5"

	"bootlace/daemon/host"
)

const (
	socketPath = "/run/dbus/system_bus_socket"
	bootIDPath = "/proc/sys/kernel/random/boot_id"

	dialTimeout = 10 * time.Second
	// callTimeout is longer than the 90 s that systemd gives a service to stop.
	callTimeout = 2 * time.Minute
)

// Host implements host.Host.
type Host struct {
	root string
	// mu is held for reading while the connection is in use.
	mu sync.RWMutex
	// manager is nil until the first call. bus is one of its connections.
	manager *sd.Conn
	bus     *dbus.Conn
}

var _ host.Host = (*Host)(nil)

// New returns the host that is mounted at root, or an error if none is.
func New(root string) (*Host, error) {
	mounted, err := os.Stat(root)
	if err != nil {
		return nil, fmt.Errorf("no host is mounted at %s: %w", root, err)
	}
	if own, err := os.Stat("/"); err != nil || os.SameFile(mounted, own) {
		return nil, fmt.Errorf("%s is this process's own root, not a host that is mounted for it", root)
	}
	for _, path := range []string{filepath.Dir(socketPath), bootIDPath} {
		if _, err := os.Stat(filepath.Join(root, path)); err != nil {
			return nil, fmt.Errorf("no host is mounted at %s: %w", root, err)
		}
	}
	return &Host{root: root}, nil
}

// Disk implements host.Host.
func (h *Host) Disk() host.Disk { return host.Dir(h.root) }

// Close closes the connection. A later call opens another.
func (h *Host) Close() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.disconnect()
}

func (h *Host) disconnect() {
	if h.manager != nil {
		h.manager.Close()
		h.manager, h.bus = nil, nil
	}
}

// call runs do with a live connection, which is new if D-Bus has restarted.
func (h *Host) call(ctx context.Context, what string, do func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	for h.mu.RLock(); !h.connected(); h.mu.RLock() {
		h.mu.RUnlock()
		if err := h.connect(ctx); err != nil {
			return fmt.Errorf("connecting to the host's systemd: %w", err)
		}
	}
	defer h.mu.RUnlock()
	if err := do(ctx); err != nil {
		return fmt.Errorf("%s: %w", what, err)
	}
	return nil
}

func (h *Host) connected() bool { return h.manager != nil && h.manager.Connected() }

func (h *Host) connect(ctx context.Context) (err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if !h.connected() {
		h.disconnect()
		h.manager, err = sd.NewConnection(func() (*dbus.Conn, error) { return h.dial(ctx) })
	}
	return err
}

// dial never looks at the environment or at the default socket, which would be
// those of the machine that the daemon runs on.
func (h *Host) dial(ctx context.Context) (*dbus.Conn, error) {
	dialer := net.Dialer{Timeout: dialTimeout}
	socket, err := dialer.DialContext(ctx, "unix", filepath.Join(h.root, socketPath))
	if err != nil {
		return nil, err
	}
	// The handshake takes no context, and ends only if the socket does.
	stuck := time.AfterFunc(dialTimeout, func() { socket.Close() })
	defer stuck.Stop()
	bus, err := dbus.NewConn(socket)
	if err == nil {
		err = bus.Auth([]dbus.Auth{dbus.AuthExternal("0")})
	}
	if err == nil {
		err = bus.Hello()
	}
	if err != nil {
		socket.Close()
		return nil, err
	}
	h.bus = bus
	return bus, nil
}

// isError reports whether err is one of the named D-Bus errors.
func isError(err error, names ...string) bool {
	refusal, ok := errors.AsType[dbus.Error](err)
	for _, name := range names {
		if ok && strings.HasSuffix(refusal.Name, "."+name) {
			return true
		}
	}
	return false
}

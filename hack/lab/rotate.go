//go:build linux

package lab

import (
	"context"
	"crypto/rand"
	"fmt"

	"bootlace/hack/pki"
)

// RotateOSRegistryCA restarts OSRegistry with a certificate from a new CA, which
// nothing trusts yet. Its images stay.
func (l *Lab) RotateOSRegistryCA(ctx context.Context) error {
	registry := l.OSRegistry
	ca, err := pki.NewCA("lab OS registry " + rand.Text()[:4])
	if err != nil {
		return err
	}
	registry.CA = ca
	if err := registry.writeCertificate(); err != nil {
		return err
	}
	if err := l.killService(ctx, registry.file("config.yaml")); err != nil {
		return fmt.Errorf("restarting %s: %w", registry.name, err)
	}
	return l.await(ctx, registry.ping) // The keeper starts it again.
}

//go:build linux

package lab

import (
	"context"
	"crypto/rand"

	"bootlace/tests/framework/fixtures/pki"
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
	if err := l.KillService(ctx, registry.name); err != nil {
		return err
	}
	return l.await(ctx, registry.ping) // The keeper starts it again.
}

package metrics

import (
	"crypto/tls"
	"path/filepath"
	"sync"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
)

// mountedCertificate is read at each handshake, so that a renewal needs no
// restart, and a missing Secret stops the scrapes but no rollout.
type mountedCertificate struct {
	dir string
	log logr.Logger

	mu       sync.Mutex
	lastGood *tls.Certificate
	broken   bool
}

func (m *mountedCertificate) get(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	pair, err := tls.LoadX509KeyPair(filepath.Join(m.dir, corev1.TLSCertKey), filepath.Join(m.dir, corev1.TLSPrivateKeyKey))
	if err == nil {
		m.lastGood = &pair
	} else if !m.broken {
		m.log.Error(err, "Cannot read the certificate for the metrics; the last good one, if any, stays in use", "dir", m.dir)
	}
	m.broken = err != nil
	if m.lastGood == nil {
		return nil, err
	}
	return m.lastGood, nil
}

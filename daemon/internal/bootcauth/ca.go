package bootcauth

import (
	"path/filepath"

	"bootlace/controller/api/cabundle"
	"bootlace/controller/api/pullsecret"
	"bootlace/daemon/host"
)

const (
	caDir = host.RunDir + "/ca"
	// systemCADirs is where Go, and so skopeo, looks unless SSL_CERT_DIR is set.
	systemCADirs = "/etc/ssl/certs:/etc/pki/tls/certs"
)

// Env returns the environment in which bootc trusts the CA bundle in force, as
// well as the system's roots.
func (s *Store) Env() []string {
	if _, err := s.Files.Lstat(s.caFile()); err != nil {
		return nil
	}
	return []string{"SSL_CERT_DIR=" + caDir + ":" + systemCADirs}
}

func (s *Store) syncCA(want string) (inForce string, err error) {
	current, err := s.Files.Read(s.caFile())
	if err != nil {
		return "", err
	}
	inForce = pullsecret.Hash(current)
	dir := filepath.Dir(s.caFile())
	if want == "" {
		if err := s.Files.RemoveDir(dir); err != nil {
			return inForce, err
		}
		return "", nil
	}
	if inForce == want {
		return inForce, nil
	}
	bundle, err := s.Files.Read(filepath.Join(s.TrustedCADir, cabundle.Key))
	if err != nil || pullsecret.Hash(bundle) != want {
		return inForce, err
	}
	// Older bootc runs skopeo as nobody, who must get in whatever our umask is.
	if err := s.Files.MakeDir(dir, 0o755); err != nil {
		return inForce, err
	}
	if err := s.Files.Write(s.caFile(), bundle, 0o644); err != nil {
		return inForce, err
	}
	return want, nil
}

func (s *Store) caFile() string { return filepath.Join(s.Root, caDir, cabundle.Key) }

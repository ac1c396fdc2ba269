package bootcauth

import (
	"path"

	"bootlace/controller/api/cabundle"
	"bootlace/controller/api/pullsecret"
	"bootlace/daemon/host"
	"bootlace/daemon/internal/hostfile"
)

const (
	caDir  = host.RunDir + "/ca"
	caFile = caDir + "/" + cabundle.Key
	// systemCADirs is where Go, and so skopeo, looks unless SSL_CERT_DIR is set.
	systemCADirs = "/etc/ssl/certs:/etc/pki/tls/certs"
)

// Env returns the environment in which bootc trusts the CA bundle in force, as
// well as the system's roots.
func (s *Store) Env() []string {
	if _, err := s.Disk.Lstat(caFile); err != nil {
		return nil
	}
	return []string{"SSL_CERT_DIR=" + caDir + ":" + systemCADirs}
}

func (s *Store) syncCA(want string) (inForce string, err error) {
	current, err := hostfile.Read(s.Disk, caFile)
	if err != nil {
		return "", err
	}
	inForce = pullsecret.Hash(current)
	if want == "" {
		if err := hostfile.RemoveDir(s.Disk, caDir); err != nil {
			return inForce, err
		}
		return "", nil
	}
	if inForce == want {
		return inForce, nil
	}
	bundle, err := hostfile.Read(s.Pod, path.Join(cabundle.MountPath, cabundle.Key))
	if err != nil || pullsecret.Hash(bundle) != want {
		return inForce, err
	}
	// Older bootc runs skopeo as nobody, who must get in whatever our umask is.
	if err := hostfile.MakeDir(s.Disk, caDir, 0o755); err != nil {
		return inForce, err
	}
	if err := hostfile.Write(s.Disk, caFile, bundle, 0o644); err != nil {
		return inForce, err
	}
	return want, nil
}

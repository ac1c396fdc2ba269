package bootcauth

import "context"

// installedPaths is where bootc looks, in order, if there is no AuthFile. It uses
// the first that exists alone, so ours must carry that one's entries.
var installedPaths = []string{"/etc/ostree/auth.json", "/usr/lib/ostree/auth.json"}

// installedFile is the auth file that bootc would use without us. It has no data
// if there is none.
type installedFile struct {
	path string
	data []byte
}

// Recheck makes the next Sync read the host's own auth files again.
func (s *Store) Recheck() { s.installed = nil }

// hostsOwn returns the host's own credentials, given what AuthFile would hold without us.
func (s *Store) hostsOwn(ctx context.Context, original []byte) (installedFile, error) {
	if original != nil {
		return installedFile{path: AuthFile, data: original}, nil
	}
	if s.installed == nil {
		file, err := s.readInstalled(ctx)
		if err != nil {
			return installedFile{}, err
		}
		s.installed = &file
	}
	return *s.installed, nil
}

// readInstalled reads through the host, since mounting these folders would create
// them where they are missing, and links in them point into the host's tree.
func (s *Store) readInstalled(ctx context.Context) (installedFile, error) {
	for _, path := range installedPaths {
		if data, found, err := s.Commands.ReadFile(ctx, path); found || err != nil {
			return installedFile{path: path, data: data}, err
		}
	}
	return installedFile{}, nil
}

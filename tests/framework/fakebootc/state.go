package fakebootc

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"time"

	"bootlace/tests/framework/fixtures/osimage"
)

// Deployment is an installed image.
type Deployment struct {
	// ID tells the deployments of one host apart. The model assigns it.
	ID int
	// Image is the reference exactly as it was given.
	Image string
	// Digest is the manifest's; within an index, that of the host's platform.
	Digest  string
	Version string
	Kernel  string
	Created time.Time
	Defect  osimage.Defect
	// EnforceSignature is the reference's "containerPolicy" signature setting.
	EnforceSignature bool
	// Incompatible means that rpm-ostree has changed it locally.
	Incompatible bool
	// BindsMissingImage means that one of its logically bound images cannot be pulled.
	BindsMissingImage bool
	// Locked keeps a staged deployment from being finalized.
	Locked bool
}

func (d Deployment) checksum() string { return fmt.Sprintf("%x", sha256.Sum256([]byte(d.Digest))) }

// State is all that ostree knows of a host.
type State struct {
	Release      Release
	Architecture string
	NoComposefs  bool

	// Deployments are the bootloader's entries, the default first.
	Deployments []Deployment
	BootedID    int
	Staged      *Deployment
	// NextRoot is the deployment that is mounted for a soft reboot.
	NextRoot *Deployment
	// Cached lists the manifests whose layers are on the host.
	Cached []string
	LastID int
}

func (s State) clone() State {
	s.Deployments, s.Cached = slices.Clone(s.Deployments), slices.Clone(s.Cached)
	if s.Staged != nil {
		s.Staged = new(*s.Staged)
	}
	if s.NextRoot != nil {
		s.NextRoot = new(*s.NextRoot)
	}
	return s
}

// Booted returns the running deployment, or nil on a host that bootc did not boot.
func (s *State) Booted() *Deployment {
	return s.find(func(d Deployment) bool { return d.ID == s.BootedID })
}

// Rollback returns the bootloader's other entry, if it has one.
func (s *State) Rollback() *Deployment {
	return s.find(func(d Deployment) bool { return d.ID != s.BootedID })
}

// RollbackQueued reports whether the other entry comes before the booted one.
func (s *State) RollbackQueued() bool {
	return len(s.Deployments) > 0 && s.Deployments[0].ID != s.BootedID
}

// Deploys reports whether any entry, be it staged, has that manifest.
func (s *State) Deploys(digest string) bool {
	return slices.ContainsFunc(s.indexed(), func(d Deployment) bool { return d.Digest == digest })
}

func (s *State) find(match func(Deployment) bool) *Deployment {
	if i := slices.IndexFunc(s.Deployments, match); i >= 0 {
		return &s.Deployments[i]
	}
	return nil
}

// tracked returns the deployment whose reference is bootc's spec.image.
func (s *State) tracked() *Deployment {
	if s.Staged != nil {
		return s.Staged
	}
	return s.Booted()
}

func (s *State) softRebootCapable(d Deployment) bool { return d.Kernel == s.Booted().Kernel }

func (s *State) number(d Deployment) Deployment {
	s.LastID++
	d.ID = s.LastID
	if !slices.Contains(s.Cached, d.Digest) {
		s.Cached = append(s.Cached, d.Digest)
	}
	return d
}

func (s *State) stage(d Deployment) {
	d = s.number(d)
	s.Staged, s.NextRoot = &d, nil
}

func (s *State) discardStaged() { s.Staged, s.NextRoot = nil, nil }

// finalize is what ostree does at shutdown: an unlocked stage becomes the
// default entry, and any other is lost.
func (s *State) finalize(fails, lockFile bool) {
	staged := s.Staged
	switch {
	case staged == nil:
	case fails:
		s.NextRoot = nil
	case !staged.Locked && !lockFile:
		s.Deployments = []Deployment{*staged, *s.Booted()}
	}
	s.Staged = nil
}

// boot picks the deployment to run. A soft reboot asks no bootloader: it enters
// the prepared root, even a locked one, or else stays where it was.
func (s *State) boot(soft, earlierEntry bool) {
	switch next := s.NextRoot; {
	case len(s.Deployments) == 0:
	case !soft && earlierEntry:
		s.BootedID = s.Deployments[len(s.Deployments)-1].ID
	case !soft:
		s.BootedID = s.Deployments[0].ID
	case next != nil:
		if s.find(func(d Deployment) bool { return d.ID == next.ID }) == nil {
			next.Locked = false
			s.Deployments = []Deployment{*s.Booted(), *next}
		}
		s.BootedID = next.ID
	}
	s.discardStaged()
}

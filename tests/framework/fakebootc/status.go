package fakebootc

import (
	"context"
	"encoding/json"
	"time"
)

// The fields of these types are in alphabetical order, as bootc prints them.
// Those that an older release lacks are omitted when nil or empty.

type hostDocument struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Metadata   struct {
		Name string `json:"name"`
	} `json:"metadata"`
	Spec struct {
		BootOrder string          `json:"bootOrder"`
		Image     *imageReference `json:"image"`
	} `json:"spec"`
	Status hostStatus `json:"status"`
}

type hostStatus struct {
	Booted         *bootEntry      `json:"booted"`
	ReadOnly       *bool           `json:"readOnly,omitempty"`
	Rollback       *bootEntry      `json:"rollback"`
	RollbackQueued bool            `json:"rollbackQueued"`
	Staged         *bootEntry      `json:"staged"`
	Type           *string         `json:"type"`
	UsrOverlay     json.RawMessage `json:"usrOverlay,omitempty"`
}

type bootEntry struct {
	CachedUpdate      *imageStatus    `json:"cachedUpdate"`
	Composefs         json.RawMessage `json:"composefs,omitempty"`
	DownloadOnly      *bool           `json:"downloadOnly,omitempty"`
	Image             *imageStatus    `json:"image"`
	Incompatible      bool            `json:"incompatible"`
	Ostree            ostreeEntry     `json:"ostree"`
	Pinned            bool            `json:"pinned"`
	SoftRebootCapable *bool           `json:"softRebootCapable,omitempty"`
	Store             *string         `json:"store"`
}

type ostreeEntry struct {
	Checksum     string `json:"checksum"`
	DeploySerial int    `json:"deploySerial"`
	Stateroot    string `json:"stateroot,omitempty"`
}

type imageStatus struct {
	Architecture string         `json:"architecture,omitempty"`
	Image        imageReference `json:"image"`
	ImageDigest  string         `json:"imageDigest"`
	Timestamp    *time.Time     `json:"timestamp"`
	Version      *string        `json:"version"`
}

type imageReference struct {
	Image     string `json:"image"`
	Signature string `json:"signature,omitempty"`
	Transport string `json:"transport"`
}

const stateroot = "default"

func (p *process) status(ctx context.Context, args arguments) error {
	if version := args.flags[flagFormatVersion]; args.has(flagFormatVersion) && version != "0" && version != "1" {
		return failure("Unsupported format version: " + version)
	}
	if !args.has(flagJSON) && args.flags[flagFormat] != flagJSON {
		return unmodelled("a status other than --json")
	}
	if p.inContainer() || p.state.Booted() == nil {
		return p.printJSON(describeHost(&State{Release: p.state.Release}))
	}
	return p.locked(ctx, func() error { return p.printJSON(describeHost(&p.state)) })
}

func (p *process) printJSON(document any) error {
	content, err := json.Marshal(document)
	if err == nil {
		_, err = p.Stdout.Write(content)
	}
	return err
}

func describeHost(s *State) hostDocument {
	host := hostDocument{APIVersion: "org.containers.bootc/v1", Kind: "BootcHost"}
	host.Metadata.Name = "host"
	host.Spec.BootOrder = "default"
	if s.RollbackQueued() {
		host.Spec.BootOrder = "rollback"
	}
	host.Status = hostStatus{
		Booted:         describeEntry(s, s.Booted()),
		Rollback:       describeEntry(s, s.Rollback()),
		Staged:         describeEntry(s, s.Staged),
		RollbackQueued: s.RollbackQueued(),
		ReadOnly:       addedIn(s.Release, "1.16.7", new(false)),
		UsrOverlay:     addedIn(s.Release, "1.14", json.RawMessage("null")),
	}
	if tracked := describeEntry(s, s.tracked()); tracked != nil && tracked.Image != nil {
		host.Spec.Image = &tracked.Image.Image
	}
	if booted := s.Booted(); booted != nil && !booted.Incompatible {
		host.Status.Type = new("bootcHost")
	}
	return host
}

func describeEntry(s *State, d *Deployment) *bootEntry {
	if d == nil {
		return nil
	}
	entry := &bootEntry{
		Composefs:         addedIn(s.Release, "1.9", json.RawMessage("null")),
		DownloadOnly:      addedIn(s.Release, "1.12", new(d.Locked)),
		SoftRebootCapable: addedIn(s.Release, "1.7", new(s.softRebootCapable(*d))),
		Incompatible:      d.Incompatible,
		Ostree:            ostreeEntry{Checksum: d.checksum(), Stateroot: addedIn(s.Release, "1.3", stateroot)},
	}
	if d.Incompatible {
		return entry
	}
	entry.Store = new("ostreeContainer")
	entry.Image = &imageStatus{
		Architecture: addedIn(s.Release, "1.1.7", s.Architecture),
		Image:        imageReference{Image: d.Image, Transport: "registry"},
		ImageDigest:  d.Digest,
	}
	if d.EnforceSignature {
		entry.Image.Image.Signature = "containerPolicy"
	}
	if !d.Created.IsZero() {
		entry.Image.Timestamp = &d.Created
	}
	if d.Version != "" {
		entry.Image.Version = &d.Version
	}
	return entry
}

// addedIn returns the value from that version on, and nothing before it.
func addedIn[T any](release Release, version string, value T) T {
	if !release.since(version) {
		var nothing T
		return nothing
	}
	return value
}

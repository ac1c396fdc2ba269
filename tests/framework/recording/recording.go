// Package recording is what real bootc and ostree answered along one scenario. The
// virtual machines write it, and the stand-in is held to it. It has none of their prose.
package recording

import (
	"encoding/json"
	"regexp"
	"slices"

	"bootlace/tests/framework/fakebootc"
)

// Dir holds a recording for each version of bootc, from the top of the repository.
const Dir = "tests/framework/recording/testdata"

// Recording begins on a newly installed host.
type Recording struct {
	// Bootc and Ostree are the programs' versions.
	Bootc  string `json:"bootc"`
	Ostree string `json:"ostree"`
	// Images are all that the steps name. The first is the installed one.
	Images []Image `json:"images"`
	Steps  []Step  `json:"steps"`
}

// Image is an image that the host has, or can pull.
type Image struct {
	Reference string `json:"reference"`
	// Digest is that of its manifest for the host's platform.
	Digest  string `json:"digest"`
	Version string `json:"version"`
	// BindsMissingImage means that one of its logically bound images cannot be pulled.
	BindsMissingImage bool `json:"bindsMissingImage,omitempty"`
}

// Event is something other than a command of bootc's or ostree's.
type Event string

// The events.
const (
	Reboot             Event = "reboot"
	RebootEarlierEntry Event = "reboot, and choose the second entry"
	WriteLockFile      Event = "write " + fakebootc.StageLockPath
)

// Step is a command or an event, and what followed.
type Step struct {
	Run   []string `json:"run,omitempty"`
	Event Event    `json:"event,omitempty"`

	Exit int `json:"exit"`
	// Flags are those in the output of a command that AsksForHelp. Such a step has nothing below.
	Flags []string `json:"flags,omitempty"`
	// Files are those of Watched that exist.
	Files []string `json:"files,omitempty"`
	// StoredImages counts the images whose layers are on the disk.
	StoredImages int `json:"storedImages,omitempty"`
	// Status is the answer to StatusCommand.
	Status json.RawMessage `json:"status,omitempty"`
}

// AsksForHelp reports whether the step only prints its flags.
func (s Step) AsksForHelp() bool { return slices.Contains(s.Run, "--help") }

// StatusCommand is the one that the daemon runs.
var StatusCommand = []string{"bootc", "status", "--json", "--format-version", "1"}

// Watched are the files by which bootc and ostree speak to other programs.
var Watched = []string{fakebootc.StagedPath, fakebootc.StageLockPath, fakebootc.NextRootMarkerPath, fakebootc.RebootRequiredPath}

var longFlag = regexp.MustCompile(`--[a-z][-a-z0-9]*`)

// FlagsIn returns the flags that a help text mentions, in order and each once.
func FlagsIn(help string) []string {
	return slices.Compact(slices.Sorted(slices.Values(longFlag.FindAllString(help, -1))))
}

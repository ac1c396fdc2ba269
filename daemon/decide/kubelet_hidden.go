package decide

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"
)

// HiddenFile is a place outside its root folder where a kubelet looks for credentials.
// It uses the first file that it finds alone, so ours hides them all.
type HiddenFile struct {
	Path string
	// Legacy means that it has the entries alone, with no "auths" around them.
	Legacy bool
}

// HiddenLogins are the entries of the first HiddenFile that the kubelet can read.
type HiddenLogins struct {
	Entries []byte `json:"entries,omitempty"`
	Legacy  bool   `json:"legacy,omitempty"`
}

// HiddenFiles lists those places in the kubelet's order, given its working folder and its environment as /proc has it.
func HiddenFiles(workingDir string, environ []byte) []HiddenFile {
	home := workingDir // Without HOME, the kubelet's paths are relative.
	for variable := range strings.SplitSeq(string(environ), "\x00") {
		if value, isHome := strings.CutPrefix(variable, "HOME="); isHome && strings.HasPrefix(value, "/") {
			home = strings.TrimRight(value, "/")
		}
	}
	return slices.Compact([]HiddenFile{
		{workingDir + "/config.json", false}, {home + "/.docker/config.json", false}, {"/.docker/config.json", false},
		{workingDir + "/.dockercfg", true}, {home + "/.dockercfg", true}, {"/.dockercfg", true},
	})
}

// Logins reads the file's content. It is false if the kubelet would pass over that file.
func (h HiddenFile) Logins(data []byte) (HiddenLogins, bool) {
	if h.Legacy {
		data = slices.Concat([]byte(`{"auths":`), data, []byte(`}`))
	}
	_, entries, err := parseAuths(data)
	for _, entry := range entries {
		if !decodes(entry) {
			return HiddenLogins{}, false
		}
	}
	encoded, _ := json.Marshal(entries) // It was parsed from JSON.
	return HiddenLogins{encoded, h.Legacy}, err == nil
}

// HidesFiles reports whether the host has no config.json of its own, so that ours is in the way of others.
func (f KubeletFacts) HidesFiles() bool { return len(bytes.TrimSpace(f.own().Data)) == 0 }

// inherited returns the entries that the kubelet would use with no config.json in its root folder.
func (f KubeletFacts) inherited() []byte {
	if f.Hidden.Entries == nil || f.Hidden.Legacy && f.Legacy != nil {
		return f.Legacy
	}
	return f.Hidden.Entries
}

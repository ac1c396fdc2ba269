package decide

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"io/fs"
	"maps"
	"reflect"
	"slices"
	"strings"
)

// KubeletFile is a file's content and mode. The zero KubeletFile does not exist.
type KubeletFile struct {
	Exists bool        `json:"exists"`
	Data   []byte      `json:"data,omitempty"`
	Mode   fs.FileMode `json:"mode,omitempty"`
}

// PrivateFile returns a file for root alone to read.
func PrivateFile(data []byte) KubeletFile { return KubeletFile{Exists: true, Data: data, Mode: 0o600} }

// equal reports whether both files have the same bytes, or neither exists.
func (f KubeletFile) equal(other KubeletFile) bool {
	return f.Exists == other.Exists && bytes.Equal(f.Data, other.Data)
}

// equivalent reports whether both files say the same, however they are laid out.
func (f KubeletFile) equivalent(other KubeletFile) bool {
	var a, b any // Any JSON may be in them.
	return f.equal(other) || json.Unmarshal(f.Data, &a) == nil && json.Unmarshal(other.Data, &b) == nil && reflect.DeepEqual(a, b)
}

// kubeletBase returns the credentials that a kubelet has with own as its config.json. It
// reads other files only if there is none, so ours must carry those entries.
func kubeletBase(own KubeletFile, legacy []byte) []byte {
	if len(bytes.TrimSpace(own.Data)) > 0 {
		return own.Data
	}
	wrapped := slices.Concat([]byte(`{"auths":`), legacy, []byte(`}`))
	if _, _, err := parseAuths(wrapped); err == nil {
		return wrapped
	}
	return []byte(`{}`)
}

// mergeAuths returns base with the entries of ours. They replace only those under the
// very same keys: the kubelet tries every entry that matches an image.
func mergeAuths(base, ours []byte) (KubeletFile, error) {
	fields, entries, err := parseAuths(base)
	if err != nil {
		return KubeletFile{}, err
	}
	_, added, err := parseAuths(ours)
	if err != nil {
		return KubeletFile{}, errors.New("the global pull secret is not an auth file")
	}
	maps.Copy(entries, added)
	for _, entry := range entries {
		if !decodes(entry) {
			return KubeletFile{}, errors.New(`an entry is malformed, or its "auth" is not the base64 of username:password, so the kubelet ignores the whole file`)
		}
	}
	fields["auths"], _ = json.Marshal(entries) // Both were parsed from JSON, so they encode.
	merged, _ := json.Marshal(fields)
	return PrivateFile(merged), nil
}

// KubeletBackup is what it takes to restore a config.json that holds entries of ours.
type KubeletBackup struct {
	// Own is what the file would be without us.
	Own KubeletFile `json:"own"`
	// Written is our latest write, and Before what it replaced, in case it was cut short.
	Written KubeletFile `json:"written"`
	Before  KubeletFile `json:"before"`
}

// without returns what the file, which others may have changed, would be without us.
func (b KubeletBackup) without(file KubeletFile, legacy []byte) KubeletFile {
	switch {
	case !file.Exists:
		return KubeletFile{}
	case file.equal(b.Own), file.equivalent(b.Written), file.equal(b.Before):
		return b.Own
	}
	base := kubeletBase(b.Own, legacy)
	for _, known := range []KubeletFile{b.Written, b.Before} {
		file.Data = Disown(file.Data, known.Data, base)
	}
	return file
}

// holding returns the backup under which file, which is own without us, may become want.
func (b KubeletBackup) holding(file, own, want KubeletFile) KubeletBackup {
	if own.equal(b.Own) && want.equal(b.Written) {
		return b
	}
	return KubeletBackup{Own: own, Written: want, Before: file}
}

// stuckIn reports whether a file still has a login of ours that cannot be taken
// out, because the file does not parse.
func (b KubeletBackup) stuckIn(file KubeletFile) bool {
	if _, _, err := parseAuths(file.Data); err == nil {
		return false
	}
	_, entries, _ := parseAuths(b.Written.Data)
	for _, entry := range entries {
		var ours login
		_ = json.Unmarshal(entry, &ours) // mergeAuths has checked it.
		if auth := []byte(ours.Auth); bytes.Contains(file.Data, auth) && !bytes.Contains(b.Own.Data, auth) {
			return true
		}
	}
	return false
}

// login has the fields that the kubelet decodes.
type login struct {
	Auth     string `json:"auth"`
	Username string `json:"username"`
	Password string `json:"password"`
	Email    string `json:"email"`
}

// decodes reports whether the kubelet can read an entry.
func decodes(entry json.RawMessage) bool {
	var given login
	if err := json.Unmarshal(entry, &given); err != nil || given.Auth == "" {
		return err == nil
	}
	encoding := base64.RawStdEncoding
	if strings.HasSuffix(strings.TrimSpace(given.Auth), "=") {
		encoding = base64.StdEncoding
	}
	pair, err := encoding.DecodeString(given.Auth)
	return err == nil && bytes.ContainsRune(pair, ':')
}

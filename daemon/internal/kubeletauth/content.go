// Package kubeletauth works out what the kubelet's config.json should hold, and
// reaches the folder that it is in. No error holds any of its content.
package kubeletauth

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

	"bootlace/daemon/internal/bootcauth"
)

// PrivateMode is the mode of the files that we write.
const PrivateMode fs.FileMode = 0o600

// File is a file's content and mode. The zero File does not exist.
type File struct {
	Exists bool        `json:"exists"`
	Data   []byte      `json:"data,omitempty"`
	Mode   fs.FileMode `json:"mode,omitempty"`
}

// Private returns a file for root alone to read.
func Private(data []byte) File { return File{Exists: true, Data: data, Mode: PrivateMode} }

// Equal reports whether both files have the same bytes, or neither exists.
func (f File) Equal(other File) bool {
	return f.Exists == other.Exists && bytes.Equal(f.Data, other.Data)
}

// Equivalent reports whether both files say the same, however they are laid out.
func (f File) Equivalent(other File) bool {
	var a, b any // Any JSON may be in them.
	return f.Equal(other) || json.Unmarshal(f.Data, &a) == nil && json.Unmarshal(other.Data, &b) == nil && reflect.DeepEqual(a, b)
}

type object = map[string]json.RawMessage

// Base returns the credentials that a kubelet has with own as its config.json. It
// reads a legacy .dockercfg only if there is none, so ours must carry those entries.
func Base(own File, legacy []byte) []byte {
	if len(bytes.TrimSpace(own.Data)) > 0 {
		return own.Data
	}
	wrapped := slices.Concat([]byte(`{"auths":`), legacy, []byte(`}`))
	if _, _, err := parse(wrapped); err == nil {
		return wrapped
	}
	return []byte(`{}`)
}

// Merge returns base with the entries of ours. They replace only those under the
// very same keys: the kubelet tries every entry that matches an image.
func Merge(base, ours []byte) (File, error) {
	fields, entries, err := parse(base)
	if err != nil {
		return File{}, err
	}
	_, added, err := parse(ours)
	if err != nil {
		return File{}, errors.New("the global pull secret is not an auth file")
	}
	maps.Copy(entries, added)
	for _, entry := range entries {
		if !decodes(entry) {
			return File{}, errors.New(`an entry is malformed, or its "auth" is not the base64 of username:password, so the kubelet ignores the whole file`)
		}
	}
	fields["auths"], _ = json.Marshal(entries) // Both were parsed from JSON, so they encode.
	merged, _ := json.Marshal(fields)
	return Private(merged), nil
}

// Loan is what we know of a config.json that holds entries of ours.
type Loan struct {
	// Own is what the file would be without us.
	Own File `json:"own"`
	// Written is our latest write, and Before what it replaced, in case it was cut short.
	Written File `json:"written"`
	Before  File `json:"before"`
}

// Without returns what the file, which others may have changed, would be without us.
func (l Loan) Without(file File, legacy []byte) File {
	switch {
	case !file.Exists:
		return File{}
	case file.Equal(l.Own), file.Equivalent(l.Written), file.Equal(l.Before):
		return l.Own
	}
	base := Base(l.Own, legacy)
	for _, known := range []File{l.Written, l.Before} {
		file.Data = bootcauth.Disown(file.Data, known.Data, base)
	}
	return file
}

// Holding returns the loan under which file, which is own without us, may become want.
func (l Loan) Holding(file, own, want File) Loan {
	if own.Equal(l.Own) && want.Equal(l.Written) {
		return l
	}
	return Loan{Own: own, Written: want, Before: file}
}

// StuckIn reports whether a file still has a login of ours that cannot be taken
// out, because the file does not parse.
func (l Loan) StuckIn(file File) bool {
	if _, _, err := parse(file.Data); err == nil {
		return false
	}
	_, entries, _ := parse(l.Written.Data)
	for _, entry := range entries {
		var ours login
		_ = json.Unmarshal(entry, &ours) // Merge has checked it.
		if auth := []byte(ours.Auth); bytes.Contains(file.Data, auth) && !bytes.Contains(l.Own.Data, auth) {
			return true
		}
	}
	return false
}

// parse does not pass on the errors of encoding/json, which quote their input.
func parse(data []byte) (fields, entries object, err error) {
	if json.Unmarshal(data, &fields) != nil || fields == nil {
		return nil, nil, errors.New("it is not a JSON object")
	}
	if auths := fields["auths"]; auths != nil && json.Unmarshal(auths, &entries) != nil {
		return nil, nil, errors.New(`its "auths" is not a JSON object`)
	}
	if entries == nil {
		entries = object{}
	}
	return fields, entries, nil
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

//go:build linux

package lab

import (
	"bytes"
	"context"
	"encoding/base64"
	"errors"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
)

// Passwords returns every password that a registry or a proxy has ever accepted.
func (l *Lab) Passwords() (passwords []string) {
	for _, registry := range l.registries() {
		registry.mutex.Lock()
		passwords = append(passwords, registry.issued...)
		registry.mutex.Unlock()
	}
	for _, proxy := range l.Proxies {
		passwords = append(passwords, proxy.Password)
	}
	return passwords
}

// Search names the places that hold any of the passwords: plain, in base64 as in
// an auth file, or in base64 twice as in a Secret's manifest. It reads all pod logs,
// journals and logs of services, and all that was written to the API outside Secrets.
func (l *Lab) Search(ctx context.Context, passwords ...string) (places []string, err error) {
	records, err := l.records(ctx)
	if err != nil {
		return nil, err
	}
	once := inBase64(passwords)
	forms := slices.Concat(passwords, once, inBase64(once))
	for _, place := range slices.Sorted(maps.Keys(records)) {
		if slices.ContainsFunc(forms, func(form string) bool { return bytes.Contains(records[place], []byte(form)) }) {
			places = append(places, place)
		}
	}
	return places, nil
}

// inBase64 returns what base64 makes of each text wherever in a longer one it
// stands: the whole groups of three bytes, for each of the three alignments.
func inBase64(texts []string) (encoded []string) {
	for _, text := range texts {
		for skip := range min(3, len(text)) {
			rest := text[skip:]
			encoded = append(encoded, base64.StdEncoding.EncodeToString([]byte(rest[:len(rest)/3*3])))
		}
	}
	return encoded
}

// records returns all that the lab has recorded, by place.
func (l *Lab) records(ctx context.Context) (map[string][]byte, error) {
	writes, writesErr := l.Writes()
	logs, logsErr := l.PodLogs("")
	files, filesErr := filepath.Glob(l.dir.Log("*"))
	if err := errors.Join(writesErr, logsErr, filesErr); err != nil {
		return nil, err
	}
	records := map[string][]byte{}
	for _, write := range writes {
		place := "writes to " + path.Join(write.Object.Resource, write.Object.Subresource)
		records[place] = append(records[place], write.Body...)
	}
	for _, log := range logs {
		records["pod log "+log.Name] = []byte(log.Text)
	}
	for _, node := range l.Nodes {
		journal, err := node.Journal(ctx, "--output=export")
		if err != nil {
			return nil, err
		}
		records["journal of "+node.Name] = []byte(journal)
	}
	for _, file := range slices.DeleteFunc(files, func(file string) bool { return file == l.AuditLog() }) {
		text, err := os.ReadFile(file)
		if err != nil {
			return nil, err
		}
		records[filepath.Base(file)] = text
	}
	return records, nil
}

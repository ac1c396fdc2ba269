//go:build linux

package lab

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// PodLog is the output of one run of a container.
type PodLog struct {
	Node string
	// Name is NAMESPACE_POD_UID_CONTAINER_RUN.log.
	Name string
	Text string
}

// PodLogs returns the logs of all containers that ever ran in a namespace, or in
// any if it is "", also in pods that are gone, by node and then by age.
func (l *Lab) PodLogs(namespace string) ([]PodLog, error) {
	var logs []PodLog
	for _, node := range l.Nodes {
		dir := l.dir.PodLogs(node.Name)
		entries, err := os.ReadDir(dir)
		if err != nil {
			return nil, err
		}
		first := len(logs)
		for _, entry := range entries {
			if namespace != "" && !strings.HasPrefix(entry.Name(), namespace+"_") {
				continue
			}
			text, err := os.ReadFile(filepath.Join(dir, entry.Name()))
			if err != nil {
				return nil, err
			}
			logs = append(logs, PodLog{Node: node.Name, Name: entry.Name(), Text: string(text)})
		}
		// Each line begins with its time.
		slices.SortFunc(logs[first:], func(a, b PodLog) int { return strings.Compare(a.Text, b.Text) })
	}
	return logs, nil
}

// Write is a request, most often to change something, as the API server's audit log has it.
type Write struct {
	Time time.Time `json:"requestReceivedTimestamp"`
	Verb string    `json:"verb"`
	User struct {
		Name string `json:"username"`
	} `json:"user"`
	Object struct {
		Resource    string `json:"resource"`
		Subresource string `json:"subresource"`
		Namespace   string `json:"namespace"`
		Name        string `json:"name"`
	} `json:"objectRef"`
	Response struct {
		Code int `json:"code"`
	} `json:"responseStatus"`
	// Body is the object or patch that was sent. A Secret's is not kept.
	Body json.RawMessage `json:"requestObject"`
}

// Writes returns all writes so far, refused ones too, oldest first.
func (l *Lab) Writes() ([]Write, error) {
	requests, err := l.Requests()
	return slices.DeleteFunc(requests, func(r Write) bool { return r.Verb == "get" || r.Verb == "list" || r.Verb == "watch" }), err
}

// Requests is like Writes, with the reads made from the release's namespace too.
func (l *Lab) Requests() ([]Write, error) {
	content, err := os.ReadFile(l.AuditLog())
	if err != nil {
		return nil, err
	}
	var writes []Write
	for line := range bytes.Lines(content) {
		if !bytes.HasSuffix(line, []byte("\n")) {
			break // it is still being written
		}
		var write Write
		if err := json.Unmarshal(line, &write); err != nil {
			return nil, fmt.Errorf("reading %s: %w", l.AuditLog(), err)
		}
		writes = append(writes, write)
	}
	return writes, nil
}

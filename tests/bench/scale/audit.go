package scale

import (
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"time"

	"bootlace/tests/framework/sandbox"
)

// auditPolicy records each write of the release's accounts, the lease's aside.
const auditPolicy = `apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules:
  - level: None
    resources: [{group: coordination.k8s.io}]
  - level: Metadata
    userGroups: ["system:serviceaccounts:` + sandbox.Namespace + `"]
    verbs: [create, update, patch, delete, deletecollection]
`

// Writes counts the requests that the API server got, whether it took them or not.
type Writes struct {
	Nodes, BootcNodes, Ledger, Status, Other int
	Events, Evictions                        int
	// Refused are those of them all that failed, as by a conflict.
	Refused int
}

// Own are all but events and evictions.
func (w Writes) Own() int { return w.Nodes + w.BootcNodes + w.Ledger + w.Status + w.Other }

// auditLog is the API server's own record, in the cluster's folder.
type auditLog struct{ dir string }

// configure returns the flags that turn it on.
func (a auditLog) configure() ([]string, error) {
	policy := filepath.Join(a.dir, "audit-policy.yaml")
	return []string{"--audit-policy-file=" + policy, "--audit-log-path=" + a.path(), "--audit-log-maxsize=100000"},
		os.WriteFile(policy, []byte(auditPolicy), 0o600)
}

func (a auditLog) path() string { return filepath.Join(a.dir, "audit.log") }

// settledSince counts the writes since a time, once none has come for a second.
func (a auditLog) settledSince(since time.Time) (Writes, error) {
	log, err := os.Open(a.path())
	if err != nil {
		return Writes{}, err
	}
	defer log.Close()
	for size := int64(-1); ; time.Sleep(time.Second) {
		info, err := log.Stat()
		if err != nil {
			return Writes{}, err
		}
		if info.Size() == size {
			return countWrites(log, since)
		}
		size = info.Size()
	}
}

type auditEvent struct {
	RequestReceivedTimestamp time.Time
	ObjectRef                struct{ Resource, Subresource, Name string }
	ResponseStatus           struct{ Code int }
}

func countWrites(log io.Reader, since time.Time) (Writes, error) {
	var writes Writes
	for lines := json.NewDecoder(log); ; {
		var event auditEvent
		if err := lines.Decode(&event); errors.Is(err, io.EOF) {
			return writes, nil
		} else if err != nil {
			return Writes{}, err
		}
		if !event.RequestReceivedTimestamp.Before(since) {
			writes.add(event)
		}
	}
}

func (w *Writes) add(event auditEvent) {
	switch object := event.ObjectRef; {
	case object.Resource == "nodes":
		w.Nodes++
	case object.Resource == "bootcnodes":
		w.BootcNodes++
	case object.Resource == "configmaps" && object.Name == "bootc-ledger":
		w.Ledger++
	case object.Resource == "bootcnodepools" && object.Subresource == "status":
		w.Status++
	case object.Resource == "events":
		w.Events++
	case object.Subresource == "eviction":
		w.Evictions++
	default:
		w.Other++
	}
	if event.ResponseStatus.Code >= http.StatusBadRequest {
		w.Refused++
	}
}

package scale

import (
	"bytes"
	"encoding/json"
	"errors"
	"net/http"
	"os"
	"time"

	"github.com/prometheus/procfs"

	"bootlace/tests/framework/sandbox"
)

// auditPolicy records each request of the release's accounts, the lease's aside.
const auditPolicy = `apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules:
  - level: None
    resources: [{group: coordination.k8s.io}]
  - level: Metadata
    userGroups: ["system:serviceaccounts:` + sandbox.Namespace + `"]
    verbs: [get, list, create, update, patch, delete, deletecollection]
`

// Cost is what one stage of a run took.
type Cost struct {
	Wall time.Duration
	// CPU is the controller's, and ServerCPU that of etcd and the API server.
	CPU, ServerCPU time.Duration
	Writes         Writes
	Reads          Reads
}

// Writes counts the requests that the API server got, whether it took them or not.
type Writes struct {
	Nodes, BootcNodes, Ledger, Status, Other int
	Events, Evictions                        int
	// Refused are those of them all that failed, as by a conflict.
	Refused int
}

// Reads counts lists and gets. A watch is none.
type Reads struct{ Pods, Other int }

// Requests are all that were made.
func (c Cost) Requests() int {
	return c.Writes.Own() + c.Writes.Events + c.Writes.Evictions + c.Reads.Pods + c.Reads.Other
}

// Own are all but events and evictions.
func (w Writes) Own() int { return w.Nodes + w.BootcNodes + w.Ledger + w.Status + w.Other }

// observe times work, and counts what it cost until the last of its writes has come.
// controller is the ID of its process, if one runs.
func (r *run) observe(work func() error, controller ...int) (Cost, error) {
	var failures []error
	cpuOf := func(pids []int) (total time.Duration) {
		for _, pid := range pids {
			stat, err := statOf(pid)
			total, failures = total+time.Duration(stat.CPUTime()*float64(time.Second)), append(failures, err)
		}
		return total
	}
	cpu, serverCPU, began := cpuOf(controller), cpuOf(r.cluster.PIDs), time.Now()
	if err := work(); err != nil {
		return Cost{}, err
	}
	cost := Cost{Wall: time.Since(began)}
	err := cost.countSince(began, r.path("audit.log"))
	cost.CPU, cost.ServerCPU = cpuOf(controller)-cpu, cpuOf(r.cluster.PIDs)-serverCPU
	return cost, errors.Join(append(failures, err)...)
}

func statOf(pid int) (procfs.ProcStat, error) {
	proc, err := procfs.NewProc(pid)
	if err != nil {
		return procfs.ProcStat{}, err
	}
	return proc.Stat()
}

// countSince adds the requests in the audit log from that time on, once none has come for a second.
func (c *Cost) countSince(since time.Time, path string) error {
	log, err := os.ReadFile(path)
	for size := -1; err == nil && len(log) > size; log, err = os.ReadFile(path) {
		size = len(log)
		time.Sleep(time.Second)
	}
	for line := range bytes.Lines(log) {
		var event auditEvent
		if err := json.Unmarshal(line, &event); err != nil {
			return err
		}
		switch reads := event.Verb == "get" || event.Verb == "list"; {
		case event.RequestReceivedTimestamp.Before(since):
		case reads && event.ObjectRef.Resource == "pods":
			c.Reads.Pods++
		case reads:
			c.Reads.Other++
		default:
			c.Writes.add(event)
		}
	}
	return err
}

type auditEvent struct {
	RequestReceivedTimestamp time.Time
	Verb                     string
	ObjectRef                struct{ Resource, Subresource, Name string }
	ResponseStatus           struct{ Code int }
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

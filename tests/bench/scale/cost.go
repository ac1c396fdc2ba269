package scale

import (
	"errors"
	"time"

	"github.com/prometheus/procfs"
)

// Cost is what one stage of a run took.
type Cost struct {
	Wall time.Duration
	// CPU is the controller's, and ServerCPU that of etcd and the API server.
	CPU, ServerCPU time.Duration
	Writes         Writes
}

// observe times work, and counts what it cost until the last of its writes has come.
// controller is nil if none runs.
func (r *run) observe(controller *instance, work func() error) (Cost, error) {
	before, err := r.cpuSoFar(controller)
	if err != nil {
		return Cost{}, err
	}
	began := time.Now()
	if err := work(); err != nil {
		return Cost{}, err
	}
	wall := time.Since(began)
	writes, auditErr := r.audit.settledSince(began)
	after, err := r.cpuSoFar(controller)
	return Cost{Wall: wall, CPU: after.CPU - before.CPU, ServerCPU: after.ServerCPU - before.ServerCPU, Writes: writes}, errors.Join(auditErr, err)
}

func (r *run) cpuSoFar(controller *instance) (cost Cost, err error) {
	if cost.ServerCPU, err = cpuOf(r.cluster.PIDs...); err == nil && controller != nil {
		cost.CPU, err = cpuOf(controller.proc.PID)
	}
	return cost, err
}

// cpuOf is the user and system time that the processes have had.
func cpuOf(pids ...int) (time.Duration, error) {
	var seconds float64
	for _, pid := range pids {
		proc, err := procfs.NewProc(pid)
		if err != nil {
			return 0, err
		}
		stat, err := proc.Stat()
		if err != nil {
			return 0, err
		}
		seconds += stat.CPUTime()
	}
	return time.Duration(seconds * float64(time.Second)), nil
}

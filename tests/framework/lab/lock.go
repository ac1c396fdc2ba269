//go:build linux

package lab

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"golang.org/x/sys/unix"
	"k8s.io/apimachinery/pkg/util/wait"

	"bootlace/tests/framework/lab/labinit"
)

const (
	lockPath     = "/run/bootlace-lab.lock"
	pollInterval = 200 * time.Millisecond
)

// machineLock is held by the one lab that a machine can run. Its file says what
// that lab must remove, so that the next can do so if it was killed.
type machineLock struct{ file *os.File }

type lockRecord struct {
	PID     int
	Dir     labinit.Dir
	Cgroups labinit.Cgroups
}

// lockMachine waits for its turn, and clears away what a killed lab has left.
func lockMachine(ctx context.Context, path string, record lockRecord, progress io.Writer) (*machineLock, error) {
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	lock := &machineLock{file}
	err = lock.acquire(ctx, progress)
	if err == nil {
		err = lock.clear()
	}
	if err == nil {
		err = json.NewEncoder(io.NewOffsetWriter(file, 0)).Encode(record)
	}
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return lock, nil
}

func (l *machineLock) acquire(ctx context.Context, progress io.Writer) error {
	var announced int
	return wait.PollUntilContextCancel(ctx, pollInterval, true, func(context.Context) (bool, error) {
		err := unix.Flock(int(l.file.Fd()), unix.LOCK_EX|unix.LOCK_NB)
		if !errors.Is(err, unix.EWOULDBLOCK) {
			return true, err
		}
		if holder := l.record(); holder.PID != announced && holder.PID != 0 {
			announced = holder.PID
			fmt.Fprintf(progress, "Waiting for the lab of process %d, in %s, to end: a machine runs one at a time\n", holder.PID, holder.Dir)
		}
		return false, nil
	})
}

// record returns the zero record if the file has none.
func (l *machineLock) record() lockRecord {
	var record lockRecord
	if err := json.NewDecoder(io.NewSectionReader(l.file, 0, 1<<20)).Decode(&record); err != nil {
		return lockRecord{}
	}
	return record
}

// clear removes the recorded cgroups, as soon as the kernel has ended their processes.
func (l *machineLock) clear() error {
	cgroups := l.record().Cgroups
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(pollInterval) {
		err := cgroups.Remove()
		if err == nil {
			return l.file.Truncate(0)
		}
		if time.Now().After(deadline) {
			return fmt.Errorf("removing the lab's cgroups: %w", err)
		}
	}
}

func (l *machineLock) release() error { return errors.Join(l.clear(), l.file.Close()) }

package decide

import (
	"cmp"
	"fmt"
	"reflect"
	"time"

	"bootlace/controller/api/v1alpha1"
)

const (
	// maxRestarts is how often the kubelet is tried on a new file. One more restart
	// follows, on the old file.
	maxRestarts = 3
	// healthyAfter is how long a kubelet must last: systemd calls the start of one
	// that crashes a success.
	healthyAfter = 3 * time.Second
	// restartTimeout is longer than the 90 s that systemd gives a service to stop.
	restartTimeout = 2 * time.Minute
	restartPoll    = 100 * time.Millisecond
)

// mayRestart reports whether there is an unused permit to restart the kubelet now.
func (f KubeletFacts) mayRestart() bool {
	spec, boot := f.Node.Spec, f.Systemd.Boot
	permit := spec.RestartPermit
	return permit != nil && permit.ID != "" && permit.Action == v1alpha1.ActionRestartKubelet &&
		permit.ID != spec.RevokedPermit && permit.NodeUID == spec.NodeUID && f.Now.Before(f.Skew.deadline(permit)) &&
		boot.ID != "" && permit.Boot == boot.Boot && !boot.Stopping &&
		permit.ID != f.Record.Restart.Permit && permit.ID != f.Node.Status.KubeletCredentials.HandledPermit
}

// restarting plans the next try.
func restarting(f KubeletFacts, record KubeletRecord) KubeletPlan {
	last := record.Restart
	record.Restart = RestartRecord{
		Permit: last.Permit, Boot: last.Boot, Secret: last.Secret,
		Tries: last.Tries + 1, At: f.Now, Replaces: f.Systemd.Kubelet.StartedAt,
	}
	return KubeletPlan{Action: KubeletRestart, Record: record, Status: f.duringRestart(record)}
}

func (f KubeletFacts) duringRestart(record KubeletRecord) v1alpha1.KubeletCredentialsStatus {
	status := f.status(v1alpha1.KubeletWritten, "")
	status.Answers, status.Restarting = record.Asked, record.Restart.Permit
	return status
}

// continueRestart sees a restart through, whatever has become of its permit: the
// kubelet may be down, and the node keeps its slot while status says so.
func continueRestart(f KubeletFacts) KubeletPlan {
	if f.Systemd == nil {
		return KubeletPlan{Action: KubeletAsk}
	}
	record, boot, kubelet := f.Record, f.Systemd.Boot, f.Systemd.Kubelet
	restart := &record.Restart
	watch := func(until time.Time) KubeletPlan { return KubeletPlan{Status: f.duringRestart(record), Until: until} }
	replaced := !kubelet.StartedAt.Equal(restart.Replaces)
	switch {
	case boot.ID == "" || boot.Stopping:
		return watch(f.Now.Add(kubeletPoll))
	case boot.Boot != restart.Boot:
		return endRestart(f, record)
	case kubelet.Changing && f.Now.Before(restart.At.Add(restartTimeout)):
		return watch(f.Now.Add(restartPoll))
	case !restart.Requested && !replaced && restart.Tries == 1:
		record.Restart = RestartRecord{} // Nothing has happened yet, so the permit must still be good.
		return saving(record)
	case !restart.Requested && !replaced:
		restart.Tries--
		return restarting(f, record)
	case !replaced || !kubelet.Running || !restart.Started.IsZero() && !restart.Started.Equal(kubelet.StartedAt):
		return afterFailedTry(f)
	case restart.Started.IsZero():
		restart.Started, restart.HealthyAt = kubelet.StartedAt, f.Now.Add(healthyAfter)
		return saving(record)
	case f.Now.Before(restart.HealthyAt):
		return watch(restart.HealthyAt)
	case record.GaveUp != "":
		return endRestart(f, record)
	default:
		return endRestart(f, record.inUse(restart.Secret))
	}
}

func afterFailedTry(f KubeletFacts) KubeletPlan {
	record := f.Record
	switch tries := record.Restart.Tries; {
	case tries < maxRestarts:
		return restarting(f, record)
	case tries > maxRestarts:
		record.Message += ", and does not run on that either"
		return endRestart(f, record)
	}
	record.GaveUp = v1alpha1.KubeletRestartFailed
	record.Message = fmt.Sprintf("%s failed %d restarts (%s); it has its old file back",
		f.Unit, maxRestarts, cmp.Or(record.Restart.Refusal, "it did not stay running"))
	old := f.oldFile()
	record.Backup = record.Backup.holding(f.File, f.own(), old)
	switch {
	case !reflect.DeepEqual(record, f.Record):
		return saving(record)
	case !old.equal(f.File):
		return KubeletPlan{Action: KubeletWrite, File: old, Record: record}
	default:
		return restarting(f, record)
	}
}

// oldFile returns the file with the last credentials of ours that worked, if any did.
func (f KubeletFacts) oldFile() KubeletFile {
	own := f.own()
	if old, err := mergeAuths(kubeletBase(own, f.Legacy), f.Record.Proven); err == nil {
		return old
	}
	return own
}

// endRestart also follows a reboot, which may have come before the old file was back.
func endRestart(f KubeletFacts, record KubeletRecord) KubeletPlan {
	if old := f.oldFile(); record.GaveUp != "" && record.Restart.Tries == maxRestarts && !old.equal(f.File) {
		return KubeletPlan{Action: KubeletWrite, File: old, Record: record}
	}
	record.Restart.Done, record.Restart.Secret = true, nil
	return saving(record)
}

package decide

import (
	"bytes"
	"encoding/json"
	"fmt"
	"reflect"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"bootlace/controller/api/pullsecret"
	"bootlace/controller/api/v1alpha1"
)

const (
	// kubeletCache is how long a kubelet goes on using a config.json that it has read.
	kubeletCache = 5 * time.Minute
	// kubeletPoll looks for a restart that someone else has made.
	kubeletPoll = 2 * time.Second
	// writerTimeout is how long another program gets to finish writing the file.
	writerTimeout = time.Second
	// maxRepairs is how often the file is repaired. The count starts afresh after
	// repairMemory without one, which is longer than configuration tools pause.
	maxRepairs   = 3
	repairMemory = 2 * time.Hour
)

// NextForKubelet returns the one step to take now for the kubelet's config.json.
// The caller takes it, looks again, and asks again, until the answer is KubeletWait.
func NextForKubelet(f KubeletFacts) KubeletPlan {
	switch asked := f.Asked(); {
	case f.Record.Restart.underWay():
		return continueRestart(f)
	case f.halfWritten():
		return KubeletPlan{Status: f.reported(), Until: f.Now.Add(restartPoll)}
	case asked.Hash == "":
		return restoreKubeletFile(f)
	case f.WrongDir:
		return f.resting(v1alpha1.KubeletFileError,
			f.Failed("the kubelet does not keep its pods beside this file, so it does not read it: set the chart value daemon.kubeletDir to its --root-dir").Message)
	case pullsecret.Keyed(f.HashKey, pullsecret.Hash(f.Secret)) != asked.Hash:
		return KubeletPlan{Status: f.status(v1alpha1.KubeletWaiting, "")}
	default:
		return keepKubeletFile(f)
	}
}

// halfWritten reports whether another program may be writing the file in place.
// Replacing it now would lose what that has yet to write.
func (f KubeletFacts) halfWritten() bool {
	return f.File.Exists && !json.Valid(f.File.Data) && f.Now.Sub(f.ModifiedAt).Abs() < writerTimeout
}

func (f KubeletFacts) reported() v1alpha1.KubeletCredentialsStatus {
	if f.Node == nil {
		return v1alpha1.KubeletCredentialsStatus{}
	}
	return f.Node.Status.KubeletCredentials
}

func restoreKubeletFile(f KubeletFacts) KubeletPlan {
	if !f.Record.Exists() {
		return KubeletPlan{}
	}
	switch own := f.own(); {
	case f.Record.Backup.stuckIn(own):
		return KubeletPlan{Status: f.Failed("it no longer parses, so the global credentials cannot be taken out")}
	case !own.equal(f.File):
		return KubeletPlan{Action: KubeletWrite, File: own, Record: f.Record}
	default:
		return saving(KubeletRecord{})
	}
}

func keepKubeletFile(f KubeletFacts) KubeletPlan {
	record := f.Record.askedFor(f.Asked())
	if record.GaveUp != "" {
		return f.resting(record.GaveUp, record.Message)
	}
	own := f.own()
	want, err := mergeAuths(kubeletBase(own, f.inherited()), f.Secret)
	if err != nil {
		return f.resting(v1alpha1.KubeletFileError, f.Failed(err.Error()+"; it is left as it is").Message)
	}
	if !bytes.Equal(record.Hidden.Entries, f.Hidden.Entries) {
		record.Since, record.InUse = time.Time{}, false // That is no rival's write.
	}
	record.Backup, record.Hidden = record.Backup.holding(f.File, own, want), f.Hidden
	current := f.File.equivalent(want)
	switch {
	case current && record.Since.IsZero():
		record.Since = f.ModifiedAt
		if f.Now.Before(record.Since) {
			record.Since = f.Now
		}
	case !current && !record.Since.IsZero():
		record = withRepair(f, record)
	}
	switch {
	case !reflect.DeepEqual(record, f.Record):
		return saving(record)
	case !current:
		return KubeletPlan{Action: KubeletWrite, File: want, Record: record}
	case record.InUse:
		return f.resting(v1alpha1.KubeletInUse, "")
	default:
		return awaitKubelet(f)
	}
}

// askedFor returns the record as it should be under a spec.
func (r KubeletRecord) askedFor(asked v1alpha1.KubeletCredentialsSpec) KubeletRecord {
	if r.Asked == asked {
		return r
	}
	if r.Asked.Hash != asked.Hash || r.GaveUp != "" {
		r.Since, r.InUse = time.Time{}, false
	}
	r.Asked, r.GaveUp, r.Message, r.Repairs = asked, "", "", 0
	return r
}

// withRepair notes that someone has undone our write. The kubelet may have read their file.
func withRepair(f KubeletFacts, record KubeletRecord) KubeletRecord {
	if f.Now.Sub(record.RepairedAt) > repairMemory {
		record.Repairs = 0
	}
	record.Since, record.InUse, record.RepairedAt = time.Time{}, false, f.Now
	if record.Repairs++; record.Repairs > maxRepairs {
		record.GaveUp = v1alpha1.KubeletContested
		record.Message = fmt.Sprintf("another program keeps rewriting %s, which was repaired %d times: stop it, then run: kubectl bootlace retry %s",
			f.Path, maxRepairs, f.Node.Spec.Pool)
	}
	return record
}

// awaitKubelet looks after a file that is current, until the kubelet has read it.
func awaitKubelet(f KubeletFacts) KubeletPlan {
	record, inUseAt := f.Record, f.Record.Since.Add(kubeletCache)
	switch {
	case !f.Now.Before(inUseAt):
		return saving(record.inUse(f.Secret))
	case f.Systemd == nil:
		return KubeletPlan{Action: KubeletAsk}
	case f.Systemd.Kubelet.Running && f.Systemd.Kubelet.StartedAt.After(record.Since):
		return saving(record.inUse(f.Secret))
	case f.mayRestart():
		record.Restart = RestartRecord{Permit: f.Node.Spec.RestartPermit.ID, Boot: f.Systemd.Boot.Boot, Secret: f.Secret}
		return restarting(f, record)
	}
	return KubeletPlan{Status: f.written(), Until: f.Now.Add(kubeletPoll)}
}

func (r KubeletRecord) inUse(secret []byte) KubeletRecord {
	r.InUse, r.Proven = true, secret
	return r
}

func saving(record KubeletRecord) KubeletPlan {
	return KubeletPlan{Action: KubeletSave, Record: record}
}

// status adds what is known of permits to a state.
func (f KubeletFacts) status(state v1alpha1.KubeletCredentialsState, message string) v1alpha1.KubeletCredentialsStatus {
	status := v1alpha1.KubeletCredentialsStatus{Answers: f.Asked(), State: state, Message: v1alpha1.Fit(message, v1alpha1.MaxLine)}
	if f.Node == nil {
		return status
	}
	before, restart := f.Node.Status.KubeletCredentials, f.Record.Restart
	status.HandledPermit, status.RestartedAt = before.HandledPermit, before.RestartedAt
	switch {
	case !restart.Done:
	case f.Node.Spec.RestartPermit != nil && f.Node.Spec.RestartPermit.ID == restart.Permit, before.Restarting == restart.Permit:
		status.HandledPermit, status.RestartedAt = restart.Permit, inSeconds(restart.At)
	}
	return status
}

func (f KubeletFacts) written() v1alpha1.KubeletCredentialsStatus {
	status := f.status(v1alpha1.KubeletWritten, "")
	status.InUseAt = inSeconds(f.Skew.inCluster(f.Record.Since.Add(kubeletCache)))
	return status
}

// resting is a state that a restart would not change, so it hands back any permit.
func (f KubeletFacts) resting(state v1alpha1.KubeletCredentialsState, message string) KubeletPlan {
	status := f.status(state, message)
	if permit := f.Node.Spec.RestartPermit; permit != nil && permit.ID != status.HandledPermit {
		status.HandledPermit, status.RestartedAt = permit.ID, nil
	}
	return KubeletPlan{Status: status}
}

// Failed returns the status of a file that cannot be read, parsed or written. A
// restart that was under way still is.
func (f KubeletFacts) Failed(cause string) v1alpha1.KubeletCredentialsStatus {
	status := f.status(v1alpha1.KubeletFileError, f.Path+": "+cause)
	if f.Record.Restart.underWay() {
		status.Restarting = f.Record.Restart.Permit
	}
	return status
}

func inSeconds(t time.Time) *metav1.Time { return &metav1.Time{Time: t.Truncate(time.Second)} }

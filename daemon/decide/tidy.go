package decide

import (
	"bootlace/controller/api/v1alpha1"
)

// needsTidying reports whether it is time to remove what bootc has left of undone work.
// While a download is wanted that waits, since it may share layers, unless it lacks the space.
func needsTidying(f Facts, plan Plan) bool {
	if !f.Record.Untidy || f.Download.Exists || f.Record.Reboot != (RebootRecord{}) || f.LivePermit() != nil && plan.State.Reason == v1alpha1.ReasonRebooting {
		return false
	}
	return f.Record.Download.OutOfSpace || f.Record.Download.Image == "" && plan.State.Reason != v1alpha1.ReasonStaging
}

// lostDownload reports whether a reboot has dropped our stage, or cut its download short.
// The layers outlast the record, so the evidence is the last boot's status.
func lostDownload(f Facts) bool {
	if f.Node == nil || f.Bootc == nil {
		return false
	}
	before, reported := f.Node.Status, f.Reported()
	hadStage := before.Staged != nil && (reported == v1alpha1.ReasonStaged || reported == v1alpha1.ReasonRebooting)
	return before.Boot != f.Boot.Boot && before.Booted != nil && f.Bootc.Booted.Reported().Is(before.Booted.ImageDigest) &&
		(hadStage || f.wasStaging())
}

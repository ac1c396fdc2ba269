package invariants

import (
	"maps"
	"slices"
	"time"

	"bootlace/controller/api/v1alpha1"
	"bootlace/tests/framework/fakebootc"
)

// outage is a time in which a host was certainly down under a permit.
type outage struct {
	node, pool  string
	from, until time.Time
}

// checkHosts judges what the hosts really did, by the permits that were replayed.
func (r *replay) checkHosts(history History) {
	var outages []outage
	for _, name := range slices.Sorted(maps.Keys(history.Hosts)) {
		outages = append(outages, r.checkJournal(r.record(name), history.Hosts[name], history.StartTime)...)
	}
	for _, latest := range outages {
		down := map[string]string{latest.node: latest.pool}
		for _, other := range outages {
			if !other.from.After(latest.from) && other.until.After(latest.from) {
				down[other.node] = other.pool
			}
		}
		r.checkBudget(TooManyDown, latest.node, down)
	}
}

func (r *replay) checkJournal(record *nodeRecord, host HostRecord, start time.Time) []outage {
	var outages []outage
	strays := r.rules.StrayReboots[record.name]
	for i, boot := range host.Boots {
		later := host.Boots[i+1:]
		permit := record.permitToEnd(boot)
		if permit != nil && !permit.abandoned && !boot.Ended.IsZero() {
			outages = append(outages, outage{record.name, permit.pool, boot.Ended, upAgain(later, host.ReadAt)})
		}
		if len(later) == 0 || later[0].Began.Before(start) {
			continue
		}
		next := later[0]
		switch {
		case permit == nil && strays > 0:
			strays--
		case permit == nil:
			r.report(UnpermittedReboot, record.name, "no permit was in force for boot %d (%+v)", i, identity(boot))
		case next.Soft() && !permit.AllowSoftReboot:
			r.report(UnpermittedReboot, record.name, "permit %s does not allow a soft reboot", permit.ID)
		}
		image := v1alpha1.Deployment{Image: next.Image, ImageDigest: next.Digest}
		if next.Digest != boot.Digest && (permit == nil || !image.Is(permit.ImageDigest, permit.platformDigest)) {
			r.report(UnapprovedImage, record.name, "boot %d runs %s (%s), which no permit named", i+1, next.Image, next.Digest)
		}
	}
	return outages
}

// permitToEnd returns the last permit for a boot, unless the node was certainly
// back in service before that boot ended.
func (n *nodeRecord) permitToEnd(boot fakebootc.Boot) *permitRecord {
	for _, permit := range slices.Backward(n.permits) {
		if permit.Boot == identity(boot) && (permit.freedBy.IsZero() || !permit.freedBy.Before(boot.Ended)) {
			return permit
		}
	}
	return nil
}

func identity(boot fakebootc.Boot) v1alpha1.Boot {
	return v1alpha1.Boot{ID: boot.ID, SoftReboots: boot.SoftReboots}
}

// upAgain returns when the first of the boots that could serve pods began.
func upAgain(boots []fakebootc.Boot, readAt time.Time) time.Time {
	for _, boot := range boots {
		if !boot.Hung && !boot.NoKubelet {
			return boot.Began
		}
	}
	return readAt
}

package plan

import (
	"cmp"

	"bootlace/controller/api/v1alpha1"
)

// advanceNodesInService handles the pool's nodes that have no slot for their image, in
// order, so that the first of them get the places in maxStaging.
func (p *pool) advanceNodesInService() {
	p.countDownloads()
	for _, n := range p.nodes {
		if !n.disrupted() && !n.leaving {
			n.dropRevokedPermit()
			n.discardBarred()
			n.run(n.classifyInService())
		}
	}
}

// discardBarred has the daemon drop a stage that may not be booted, even if no other image is to follow.
func (n *node) discardBarred() {
	asked, withheld := v1alpha1.DigestOf(n.spec.DesiredImage), &n.pool.withheld
	barred := asked != "" && (n.pool.rejectsDigest(asked) || asked == withheld.Digest && !withheld.undecided && !n.desired.back)
	if barred && n.spec.DesiredImageState == v1alpha1.ImageStaged && n.failure == nil {
		n.clearDesired()
	}
}

// countDownloads lets a failing download give up its place only if the fault seems to be that node's
// own. Otherwise each failure would admit another node, until all of them stormed the registry.
func (p *pool) countDownloads() {
	var failing []*node
	proved := false
	p.freeDownloads = p.maxStaging()
	for _, n := range p.nodes {
		switch {
		case n.downloading():
			p.freeDownloads--
		case n.downloadFails():
			failing = append(failing, n)
		default:
			proved = proved || n.host.Staged.Is(n.desired.digests...) || n.host.Booted.Is(n.desired.digests...)
		}
	}
	// With a single place, only a second node can tell whose fault it is.
	common := !proved && (len(failing) > 1 || p.maxStaging() > 1)
	for _, n := range failing {
		if common || n.host.Throttled {
			p.freeDownloads--
			p.failingDownload = cmp.Or(p.failingDownload, n)
		}
	}
}

func (n *node) downloadFails() bool {
	degraded := n.degraded()
	return degraded != nil && degraded.Reason == v1alpha1.ReasonStagingFailed &&
		n.askedFor(n.desired.digest) && n.takesPart() && n.ready() && n.DaemonRunning
}

// handlePending lets a node that has not been asked for its image begin.
func handlePending(n *node) outcome {
	if wait, closed := n.firstClosed(DownloadGates, n.desired.kind()); closed {
		return wait
	}
	if n.needsNewDownload() {
		n.pool.freeDownloads--
	}
	return moveTo(stageDownload)
}

// hostFault returns the wait of a host that cannot get the image that it was asked for.
func (n *node) hostFault() (outcome, bool) {
	degraded := n.degraded()
	if degraded == nil || !n.answered() || degraded.Reason == v1alpha1.ReasonUnapprovedBoot {
		return outcome{}, false
	}
	return waitFor(WaitHost, "its daemon reports "+degraded.Reason), true
}

// handleDownload asks the host for its image, and waits until that is staged.
func handleDownload(n *node) outcome {
	if wait, closed := n.closedAgain(DownloadGates, n.desired.kind(), UntilPermit); closed {
		return wait
	}
	if n.mayStart() {
		n.setDesired(v1alpha1.ImageStaged)
	}
	switch wait, faulty := n.hostFault(); {
	case faulty:
		return wait
	case n.spec != n.Bootc.Spec || !n.hasStaged(n.desired.digest):
		return waitFor(WaitDownload, "downloading")
	default:
		return moveTo(stageQueued)
	}
}

// downloading reports whether the node takes up a place in maxStaging. One that
// cannot make progress does not, or a few broken nodes would starve the rest.
func (n *node) downloading() bool {
	if n.spec.DesiredImage == "" || n.spec.UseRollback || n.leaving || !n.ready() || !n.DaemonRunning {
		return false
	}
	if n.answered() && n.step != StepStage {
		return n.activity() == v1alpha1.ReasonStaging && n.degraded() == nil
	}
	digests := []string{v1alpha1.DigestOf(n.spec.DesiredImage), n.spec.PlatformDigest}
	return !n.host.Booted.Is(digests...) && !n.host.Staged.Is(digests...)
}

// needsNewDownload is false for a node that keeps the place of an earlier image, or has the image on its disk.
func (n *node) needsNewDownload() bool { return !n.downloading() && !n.hasRollback() }

func ifNewDownload(closed func(*node) (explanation, bool)) func(*node) (explanation, bool) {
	return func(n *node) (explanation, bool) {
		why, isClosed := closed(n)
		return why, isClosed && n.needsNewDownload()
	}
}

func notReady(n *node) (explanation, bool) { return because("not Ready"), !n.ready() }

func ownedByOpenShift(n *node) (explanation, bool) {
	return trouble(leftToOpenShift), n.machineConfigured()
}

func daemonSilent(n *node) (explanation, bool) {
	if n.Bootc != nil && n.Bootc.Unreadable != "" {
		return trouble("its BootcNode is damaged, and can be deleted: " + n.Bootc.Unreadable), true
	}
	if !n.DaemonRunning {
		return because("no daemon pod is running there"), true
	}
	return because("waiting for its daemon to report"), !n.reported()
}

func hostUnsuited(n *node) (explanation, bool) {
	if n.host.Booted != nil && len(n.desired.platforms) > 0 && len(n.platformDigests()) == 0 {
		return trouble("the image has no build for linux/" + n.Object.Status.NodeInfo.Architecture), true
	}
	return because("its host reports no bootc image"), n.host.Booted == nil
}

// poolStopped gives no detail, since the pool's conditions have the cause.
func poolStopped(n *node) (explanation, bool) { return explanation{}, !n.mayStart() }

func stagingFull(n *node) (explanation, bool) {
	if failing := n.pool.failingDownload; failing != nil {
		return because("waiting for room in maxStaging, while the download fails on " + failing.Name), n.pool.freeDownloads <= 0
	}
	return because("waiting for room in maxStaging"), n.pool.freeDownloads <= 0
}

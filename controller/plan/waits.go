package plan

import "bootlace/controller/api/v1alpha1"

// Wait is what a node's next step depends on.
type Wait string

// What a node may wait for. Waits describes each.
const (
	WaitNodeDown     Wait = "NodeDown"
	WaitDrainBlocked Wait = "DrainBlocked"
	WaitHost         Wait = "Host"
	WaitDaemon       Wait = "Daemon"
	WaitNotReady     Wait = "NotReady"
	WaitReboot       Wait = "Reboot"
	WaitHook         Wait = "Hook"
	WaitDrain        Wait = "Drain"
	WaitReturn       Wait = "Return"
	WaitHealth       Wait = "Health"
	WaitWorkloads    Wait = "Workloads"
	WaitPreview      Wait = "Preview"
	WaitUndrainable  Wait = "Undrainable"
	WaitPodsToFinish Wait = "PodsToFinish"
	WaitQuorum       Wait = "Quorum"
	WaitOthers       Wait = "Others"
	WaitRelease      Wait = "Release"
	WaitDownload     Wait = "Download"
	WaitSoak         Wait = "Soak"
	WaitPaused       Wait = "Paused"
	WaitWindow       Wait = "Window"
	WaitEarlierPool  Wait = "EarlierPool"
	WaitCanary       Wait = "Canary"
	WaitTurn         Wait = "Turn"
	WaitBudget       Wait = "Budget"
	WaitSkipped      Wait = "Skipped"
	WaitPutOff       Wait = "PutOff"
	WaitStagingLimit Wait = "StagingLimit"
	WaitHold         Wait = "Hold"
	WaitPool         Wait = "Pool"
)

// WaitClass says how a wait ends.
type WaitClass string

// The classes of waits.
const (
	// Moving waits are steps that Bootlace keeps trying, even for a node with a problem.
	Moving WaitClass = "moving"
	// Expected waits end at a time, or by an event outside the pool.
	Expected WaitClass = "expected"
	// Queued waits never move the pool on: that is up to its other nodes.
	Queued WaitClass = "queued"
	// Unfit waits are those of a node that can take no step.
	Unfit WaitClass = "unfit"
	// Blocked waits are those of a node that is out of service, and makes no progress.
	Blocked WaitClass = "blocked"
)

// WaitInfo is all that status, metrics, the plugin and the manual know of a wait.
type WaitInfo struct {
	Wait  Wait
	Class WaitClass
	// Reason, if any, is what the wait makes of its pool's UpToDate condition.
	Reason  string
	Meaning string
}

// Waits puts first what a person is likeliest to be looking for. Messages keep this
// order, and a pool takes the first Reason that any of its nodes has.
var Waits = []WaitInfo{
	{WaitNodeDown, Blocked, "", "a person, since it is out of service and unfit to return"},
	{WaitDrainBlocked, Blocked, v1alpha1.ReasonDrainBlocked, "a pod that may not be evicted"},
	{WaitHost, Unfit, "", "a fault on its host to be fixed"},
	{WaitDaemon, Unfit, "", "its daemon to run and report"},
	{WaitNotReady, Unfit, "", "its kubelet to report Ready, with a network and no pressure"},
	{WaitOthers, Unfit, "", "someone else's cordon to be lifted, or its removal"},
	{WaitReboot, Moving, v1alpha1.ReasonRolloutInProgress, "its reboot to end"},
	{WaitHook, Expected, v1alpha1.ReasonRolloutInProgress, "a hook's Job"},
	{WaitDrain, Moving, v1alpha1.ReasonRolloutInProgress, "its pods to end, and its volumes to detach"},
	{WaitReturn, Moving, v1alpha1.ReasonRolloutInProgress, "its uncordon, and then `minReadySeconds`"},
	{WaitPreview, Moving, v1alpha1.ReasonRolloutInProgress, "a look at its pods, before it gets a slot"},
	{WaitHealth, Expected, v1alpha1.ReasonWaitingForPods, "its static and DaemonSet pods to be Ready again"},
	{WaitWorkloads, Expected, v1alpha1.ReasonWaitingForPods, "the pods that it lost to be replaced"},
	{WaitRelease, Expected, "", "its host to be cleaned, as it leaves the pool"},
	{WaitDownload, Moving, v1alpha1.ReasonRolloutInProgress, "its image to be downloaded and staged"},
	{WaitSoak, Expected, v1alpha1.ReasonSoaking, "its soak as a canary to end"},
	{WaitPaused, Expected, v1alpha1.ReasonPaused, "the pool to be resumed"},
	{WaitWindow, Expected, v1alpha1.ReasonWaitingForWindow, "a window to open, or a freeze to end"},
	{WaitEarlierPool, Expected, v1alpha1.ReasonWaitingForPool, "a pool that goes first"},
	{WaitQuorum, Queued, v1alpha1.ReasonWaitingForQuorum, "every other control-plane node to work"},
	{WaitCanary, Queued, "", "the canaries"},
	{WaitTurn, Queued, "", "a node that goes first"},
	{WaitBudget, Queued, v1alpha1.ReasonWaitingForBudget, "room in a budget"},
	{WaitPodsToFinish, Expected, v1alpha1.ReasonWaitingForPods, "pods that finish by themselves, while other nodes go first"},
	{WaitUndrainable, Unfit, v1alpha1.ReasonDrainBlocked, "a person, since its drain could not end"},
	{WaitSkipped, Moving, v1alpha1.ReasonDrainBlocked, "another try at a drain that was given up"},
	{WaitPutOff, Unfit, "", "another try at a requested reboot that could not be made"},
	{WaitStagingLimit, Queued, "", "room in `maxStaging`"},
	{WaitHold, Queued, "", "its hold to be lifted"},
	{WaitPool, Queued, "", "what the pool's conditions say, once for all its nodes"},
}

// Info returns the wait's row of Waits; the zero row for no wait.
func (w Wait) Info() WaitInfo {
	for _, info := range Waits {
		if info.Wait == w {
			return info
		}
	}
	return WaitInfo{}
}

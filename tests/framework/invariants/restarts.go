package invariants

import (
	"encoding/json"

	"bootlace/controller/api/v1alpha1"
)

// restartRecord is a permit to restart a kubelet, and what became of it.
type restartRecord struct {
	id string
	// over means that the daemon is done with it, or has confirmed its revocation.
	over bool
}

// inRestartSlot reports whether the node is out for a kubelet restart, which uses
// the budget as a reboot does, but needs no cordon, no drain and no new boot.
func (n *nodeRecord) inRestartSlot() bool {
	var slot struct {
		Action v1alpha1.PermitAction `json:"action"`
	}
	return n.inSlot() && json.Unmarshal([]byte(n.node.Annotations[v1alpha1.SlotAnnotation]), &slot) == nil &&
		slot.Action == v1alpha1.ActionRestartKubelet
}

func (n *nodeRecord) inRebootSlot() bool { return n.inSlot() && !n.inRestartSlot() }

// endRestart follows the deletion of the Node or the BootcNode that a permit was for.
func (n *nodeRecord) endRestart() {
	if n.restart != nil {
		n.restart.over = true
	}
}

func (r *replay) applyRestartPermit(record *nodeRecord, bootcNode *v1alpha1.BootcNode) {
	permit := bootcNode.Spec.RestartPermit
	if permit == nil {
		return
	}
	if record.restart == nil || record.restart.id != permit.ID {
		record.restart = &restartRecord{id: permit.ID}
		if !record.inRestartSlot() {
			r.report(RestartOutsideSlot, record.name, "permit %s was given to a node that has no slot for a restart", permit.ID)
		}
	}
	kubelet := bootcNode.Status.KubeletCredentials
	calledOff := bootcNode.Spec.RevokedPermit == permit.ID && bootcNode.Status.ObservedGeneration == bootcNode.Generation &&
		kubelet.Restarting != permit.ID
	record.restart.over = record.restart.over || kubelet.HandledPermit == permit.ID || calledOff
}

// checkRestartEnd judges the end of a slot for a restart.
func (r *replay) checkRestartEnd(record *nodeRecord) {
	restart := record.restart
	if restart == nil || restart.over {
		return
	}
	restart.over = true
	if !r.leaves(record) && !record.held() {
		r.report(RestartOutsideSlot, record.name, "its slot ended while the daemon could still act on permit %s", restart.id)
	}
}

package simulation

import (
	"encoding/json"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"bootlace/controller/api/v1alpha1"
)

// truth is what the oracle knows of a machine. No program under test sees it.
type truth struct {
	// ran has the image of each boot.
	ran     map[v1alpha1.Boot]*image
	permits []*permit
	// outage is the permit under which the host went down, until its kubelet says Ready again.
	outage *permit
	// strayed is the last image that the host entered without a permit, and strayedFrom the boot before.
	strayed     *image
	strayedFrom v1alpha1.Boot
	// deserted means that Bootlace lost the node, or gave up on it, and could not clean the host.
	deserted bool

	// mark is the Node's slot annotation, and labelled whether it has the daemon's label.
	mark     *mark
	labelled bool
	// lateMark means that a leader made the mark after another had ended its slot.
	lateMark bool
	// adminCordon and adminSignal are marks on the Node that are not Bootlace's.
	adminCordon, adminSignal bool
	// uncordonedByHand means that someone lifted the cordon under the present mark.
	uncordonedByHand bool
}

// permit is one that was stored in a BootcNode, and what became of it.
type permit struct {
	v1alpha1.Permit
	pool string
	// ended means that its Node has lost the slot's mark, or is gone.
	ended bool
	// erased means that its BootcNode was deleted.
	erased bool
	// waived means that it ended without the host: the Node was deleted or, past the
	// deadline, was held, leaving, or Ready with the permit erased.
	waived bool
}

// mark is read apart from package marks, which is under test.
type mark struct {
	ID     string                `json:"id"`
	Pool   string                `json:"pool"`
	Digest string                `json:"digest"`
	Action v1alpha1.PermitAction `json:"action"`
}

func markOf(node *corev1.Node) *mark {
	text, marked := node.Annotations[v1alpha1.SlotAnnotation]
	if !marked {
		return nil
	}
	parsed := &mark{}
	if err := json.Unmarshal([]byte(text), parsed); err != nil {
		panic(err)
	}
	return parsed
}

func held(node *corev1.Node) bool { return node.Annotations[v1alpha1.HoldAnnotation] != "" }

func (t *truth) registered(node *corev1.Node) {
	t.adminCordon, t.adminSignal = false, node.Labels[corev1.LabelNodeExcludeBalancers] != ""
}

// permitFor returns the last permit for that boot, of a kubelet's restart or else of a reboot.
func (t *truth) permitFor(boot v1alpha1.Boot, restart bool) *permit {
	for _, p := range slices.Backward(t.permits) {
		if p.Boot == boot && (p.Action == v1alpha1.ActionRestartKubelet) == restart {
			return p
		}
	}
	return nil
}

// stands reports whether the host may still act on the permit.
func (p *permit) stands() bool { return p != nil && (!p.ended || p.waived) }

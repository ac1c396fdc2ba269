package plan

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	maxSkipPause = 6 * time.Hour
	// maxSkips keeps the ledger small. Past it, a blocked drain waits.
	maxSkips = 200
)

// Skip is a node whose drain was given up for the time being.
type Skip struct {
	Node   string `json:"node"`
	Digest string `json:"digest"`
	// Request is the ID of the request for a reboot, if the slot was for that.
	Request string `json:"request,omitempty"`
	// SlotID is the last slot that it gave back, and Count how many it has.
	SlotID string      `json:"slotID"`
	Count  int         `json:"count"`
	Until  metav1.Time `json:"until"`
	Detail string      `json:"detail"`
}

// loadSkips keeps the skips of nodes that still want the same image, or the same reboot.
func (p *pass) loadSkips() {
	for _, skip := range p.snapshot.Ledger.Skips {
		if n := p.node(skip.Node); n != nil && !n.leaving && n.stillWants(&skip) {
			n.skip = new(skip)
			p.skips++
		}
	}
}

func (n *node) stillWants(skip *Skip) bool {
	if skip.Request != "" {
		return skip.Request == n.request.ID
	}
	return skip.Digest != "" && n.desired.digest == skip.Digest && !n.runsDesired()
}

func (n *node) maySkip() bool { return n.skip != nil || n.pass.skips < maxSkips }

// skipDrain pauses twice as long each time, since every attempt evicts the pods that can be.
func (n *node) skipDrain(timeout time.Duration, detail string) {
	if n.skip == nil {
		n.skip = &Skip{Node: n.Name, Digest: n.slot.Digest}
		n.pass.skips++
		if n.slot.Kind() == Reboot {
			n.skip.Request = n.request.ID
		}
	}
	if skip := n.skip; skip.SlotID != n.slot.ID {
		skip.Count++
		pause := min(min(timeout, maxSkipPause)<<min(skip.Count, 15), maxSkipPause)
		skip.SlotID, skip.Until, skip.Detail = n.slot.ID, metav1.NewTime(n.pass.now.Add(pause)), clip(detail)
	}
}

func drainSkipped(n *node) (explanation, bool) {
	if n.skip == nil || n.skip.Request != "" || n.pass.reached(n.skip.Until.Time) {
		return explanation{}, false
	}
	return because("and its drain is tried again at " + n.skip.Until.UTC().Format("15:04:05 UTC")), true
}

func requestPutOff(n *node) (explanation, bool) {
	if n.skip == nil || n.skip.Request == "" || n.pass.reached(n.skip.Until.Time) {
		return explanation{}, false
	}
	return explanation{detail: "and that is tried again", until: n.skip.Until.Time, problem: "its reboot was put off: " + n.skip.Detail}, true
}

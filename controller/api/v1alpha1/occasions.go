package v1alpha1

// Occasion is a kind of notification.
type Occasion string

// The values of the chart's notifications.events.
const (
	OnStart      Occasion = "started"
	OnCompletion Occasion = "completed"
	OnHalt       Occasion = "halted"
	OnRollback   Occasion = "rolledBack"
	OnStall      Occasion = "stalled"
	OnApproval   Occasion = "awaitingApproval"
)

// Occasions lists them all.
var Occasions = []Occasion{OnStart, OnCompletion, OnHalt, OnRollback, OnStall, OnApproval}
